"""`python -m lostreply.worlds NAME`: a world as a stdio server of its own."""

from __future__ import annotations

import argparse
import sys
from contextlib import closing, redirect_stdout, suppress
from pathlib import Path

import anyio
import anyio.to_thread

from lostreply.record.errors import InputError
from lostreply.record.jsonio import JsonObject, loads
from lostreply.worlds.registry import WORLDS
from lostreply.worlds.server import serve


def _options(text: str) -> JsonObject:
    with suppress(ValueError):
        if isinstance(options := loads(text), dict):
            return options
    raise InputError('give a JSON object, such as {"name": "value"}', "--options")


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m lostreply.worlds", description="Serve a world over stdio, with no faults."
    )
    parser.add_argument("name", help="the world")
    parser.add_argument("--db", type=Path, metavar="FILE", help="keep the state in this file")
    parser.add_argument("--options", default="{}", metavar="JSON", help="for the world's seed")
    parser.add_argument("--task", default="", metavar="TEXT", help="offer this as a prompt")
    given = parser.parse_args()
    output = sys.stdout.buffer

    async def receive() -> bytes | None:
        return await anyio.to_thread.run_sync(sys.stdin.buffer.readline) or None

    def send(message: bytes) -> None:
        with suppress(BrokenPipeError):
            output.write(message + b"\n")
            output.flush()

    # A world's own `print` must not land among the messages.
    with redirect_stdout(sys.stderr):
        try:
            world = WORLDS.get(given.name)
            instance = world.open(_options(given.options), path=given.db, task=given.task)
        except InputError as error:
            print(f"error: {error}", file=sys.stderr)
            return 2
        with closing(instance), suppress(KeyboardInterrupt):
            anyio.run(serve, instance, receive, send)
    return 0


if __name__ == "__main__":
    sys.exit(main())
