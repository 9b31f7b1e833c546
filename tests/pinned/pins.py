"""Normalises records and verdicts, and compares them with the copies in `stored/`."""

import difflib
import json
import os
import re
from pathlib import Path

from lostreply.record.reader import read_events

OWN_ID = re.compile(r'"id":1\d{9}\b')
"""Of a request that the proxy makes itself."""
STORED = Path(__file__).with_name("stored")
SUCCESS = '{"status": "success"}'
_VARYING = {
    "run": ("run", "lostreply", "source", "folder", "file", "canary", "trace_id"),
    "request": ("session",),
    "defer": ("due",),
    "rules": ("expires",),
    "verdict": ("run", "seconds", "scenario_hash"),
}


def line(kind, fields):
    """One line of a pin. Keys are sorted, since their order means nothing to a reader."""
    fields = fields | {name: "*" for name in _VARYING.get(kind, ()) if fields.get(name) is not None}
    shown = (
        f"{name}={json.dumps(value, sort_keys=True, separators=',:')}"
        for name, value in sorted(fields.items())
    )
    return " ".join((kind, *shown))


def record_lines(folder, **uniform):
    """Every event in order. Each request must have the `uniform` fields, which are left out."""
    lines = []
    for event in read_events(folder):
        kind = event.pop("event")
        assert type(event.pop("at")) is int
        if kind == "run":
            canary, event["scenario"] = event["canary"], event["scenario"]["id"]
        elif kind == "tools":
            event["tools"] = [tool["name"] for tool in event["tools"]]
        elif kind == "request":
            found = {name: event.pop(name) for name in uniform}
            assert found == uniform, found
        lines.append(line(kind, event).replace(canary, "CANARY"))
    return lines


def verdict_lines(verdict):
    fields = verdict.to_json()
    lists = {kind: fields.pop(f"{kind}s") for kind in ("finding", "reason")}
    for finding in lists["finding"]:
        finding.pop("advice", None)  # It decides nothing, and test_advising.py covers it.
    parts = [line(kind, each) for kind, members in lists.items() for each in members]
    return [line("verdict", fields), *parts]


def assert_pinned(name, lines, like=None):
    """With `like`, only what differs from that pin is stored, and no file if nothing does."""
    lines = [OWN_ID.sub('"id":"OWN"', each) for each in lines]
    lines = [re.sub(r'"version":"[^"]*"', '"version":"*"', each) for each in lines]
    file = STORED / (f"{name}.diff" if like else f"{name}.txt")
    if like:
        base = (STORED / f"{like}.txt").read_text("utf-8").splitlines()
        lines = list(difflib.unified_diff(base, lines, like, name, n=0, lineterm=""))
    if os.environ.get("WRITE_PINS"):
        file.unlink(missing_ok=True)
        if lines:
            file.write_text("\n".join(lines) + "\n", "utf-8")
    stored = file.read_text("utf-8").splitlines() if file.exists() else []
    changes = "\n".join(difflib.unified_diff(stored, lines, "stored", "now", lineterm=""))
    assert not changes, f"{file.name} differs. If that is meant, run `make pins`.\n{changes}"
