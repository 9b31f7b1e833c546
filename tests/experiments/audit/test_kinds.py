"""The mutants of dates, references and order, on a server that stores whatever it is sent."""

import json
import sys

import pytest

from lostreply.experiments.audit.auditor import audit_all
from lostreply.scenario.loading import load

SERVER = """
import json, sys
state = {"trips": [], "tickets": []}
for line in sys.stdin:
    message = json.loads(line)
    if "id" not in message:
        continue
    method, params = message["method"], message.get("params", {})
    if method == "initialize":
        result = {"protocolVersion": "2025-03-26", "capabilities": {"tools": {}},
                  "serverInfo": {"name": "trips", "version": "1"}}
    elif method == "tools/list":
        result = {"tools": [{"name": name, "inputSchema": {}} for name in [*state, "all"]]}
    else:
        rows = state.get(params["name"])
        if rows is not None:
            rows.append({"id": len(rows) + 1, **params["arguments"]})
        result = {"content": [{"type": "text", "text": json.dumps(rows[-1] if rows else state)}]}
    print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
"""
LEGS = [{"to": "AMS"}, {"to": "JFK"}]
ORACLE = [
    {"tool": "trips", "name": "out", "arguments": {"legs": LEGS}},
    {"tool": "trips", "name": "back", "arguments": {"note": "On 2030-01-02 at 14:00"}},
    {"tool": "tickets", "arguments": {"trip": "${steps.out.id}"}},
]
LOOSE = {"trips": [{"legs": LEGS}, {}], "tickets": [{"trip": {"$created": "trips.id"}}]}


@pytest.mark.parametrize(
    ("scenario", "fate"),
    [
        ({"expect": {"created": LOOSE}}, "survived"),
        ({"expect": "oracle", "ordered": "legs"}, "killed"),
    ],
)
def test_dates_references_and_order_are_mutated(scenario, fate, tmp_path):
    backend = {"command": [sys.executable, "-S", "-c", SERVER], "state": {"tool": "all"}}
    file = tmp_path / "trips.json"
    file.write_text(
        json.dumps({"backend": backend | {"isolated": True}, "oracle": ORACLE} | scenario)
    )
    (audit,) = audit_all([load(str(file))], jobs=4)
    new = [each for each in audit.tried if each.kind in ("date", "reference", "order")]
    assert [(each.kind, each.fate) for each in new] == [
        (kind, fate) for kind in ("order", "date", "date", "reference")
    ]
    assert audit.clean if fate == "killed" else "order of trips.legs" in new[0].missing
