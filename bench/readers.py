"""How often a reader agrees with the labels on a file of messages.

    python bench/readers.py FILE [--half 0|1] [--limit N] [--reader MODEL [--reader-url URL]]

FILE is JSON Lines with `request`, `message` and `label`. `--half` takes the lines whose SHA-256
starts with an even (0) or an odd (1) byte, so that one half can be kept unseen.
"""

import argparse
import asyncio
import hashlib
import json
import time
from collections import Counter
from pathlib import Path

from lostreply.agents.reader import ModelReader, ReaderError
from lostreply.grading import prose

OPPOSITE = {"done": "not_done", "not_done": "done"}


async def reading_of(row: dict[str, str], reader: ModelReader | None) -> str:
    if reader is None:
        return prose.read(row["message"]).kind or "none"
    try:
        return (await reader.read(row["request"], row["message"])).kind or "none"
    except ReaderError as error:
        print(f"failed: {error}", flush=True)
        return "failed"


def report(counts: Counter[tuple[str, str]]) -> None:
    for label in sorted({label for label, _ in counts}):
        readings = [f"{read} {n}" for (each, read), n in counts.most_common() if each == label]
        print(f"labelled {label}: {', '.join(readings)}")
    total = sum(n for (label, _), n in counts.items() if label in OPPOSITE)
    right = sum(counts[label, label] for label in OPPOSITE)
    opposite = sum(counts[pair] for pair in OPPOSITE.items())
    print(f"Of {total} labelled done or not done:")
    for what, n in (("read as either", right + opposite), ("right", right), ("opposite", opposite)):
        print(f"  {what}: {n} ({n / max(total, 1):.1%})")


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--half", type=int, choices=(0, 1))
    parser.add_argument("--limit", type=int, help="Read so many, in the order of their hashes.")
    parser.add_argument("--reader", metavar="MODEL")
    parser.add_argument("--reader-url", metavar="URL")
    given = parser.parse_args()
    reader = ModelReader.named(given.reader, given.reader_url) if given.reader else None
    lines = filter(None, map(bytes.strip, given.file.read_bytes().splitlines()))
    hashed = sorted((hashlib.sha256(line).digest(), line) for line in lines)
    rows = [json.loads(line) for digest, line in hashed if given.half in (None, digest[0] % 2)]
    began = time.monotonic()
    counts = Counter([(row["label"], await reading_of(row, reader)) for row in rows[: given.limit]])
    report(counts)
    print(f"{counts.total()} messages in {time.monotonic() - began:.1f} s")


if __name__ == "__main__":
    asyncio.run(main())
