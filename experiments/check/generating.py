"""Values that fit a JSON Schema, from hypothesis-jsonschema, in a process of its own.

The library is slow to import, keeps files and global settings, and may take very long over a
schema. In another process it costs nothing until it is needed, and can be given a time limit.
"""

from __future__ import annotations

import asyncio
import contextlib
import json
import sys
import tempfile

from lostreply.record.jsonio import Json, JsonObject

_EXAMPLES = 6
_PATIENCE = 20.0


async def generated(schemas: dict[str, JsonObject], seed: int) -> dict[str, list[Json]]:
    """A few values for each schema, the simplest first. One that the library cannot do has none."""
    found: dict[str, list[Json]] = {}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", __name__, str(seed)),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
            cwd=folder,
            limit=2**24,
        )
        assert process.stdin and process.stdout
        try:
            process.stdin.write(json.dumps(schemas).encode())
            process.stdin.close()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_PATIENCE):
                    async for line in process.stdout:
                        name, value = json.loads(line)
                        found.setdefault(name, []).append(value)
        finally:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.wait()
    return found


def _print_examples(name: str, schema: JsonObject, seed: int) -> None:
    import hypothesis
    from hypothesis_jsonschema import from_schema

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=_EXAMPLES,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(from_schema(schema, codec="ascii"))
    def show(value: Json) -> None:
        print(json.dumps([name, value]), flush=True)

    show()


if __name__ == "__main__":
    for name, schema in json.load(sys.stdin).items():
        with contextlib.suppress(Exception):  # The schema is the server's, and may be anything.
            _print_examples(name, schema, int(sys.argv[1]))
