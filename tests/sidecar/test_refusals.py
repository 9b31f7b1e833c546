"""Each kind of bad body, with its whole refusal.

A line of refusals.jsonl is a method, a path, a body, and the code and message that it gets.
"""

import json
from pathlib import Path


def test_a_bad_body_is_refused_with_what_is_wrong(serve):
    ports = serve("booking/control")
    lines = Path(__file__).with_name("refusals.jsonl").read_text(encoding="utf-8").splitlines()
    for method, path, body, code, message in map(json.loads, lines):
        response = ports.request(method, path, content=body)
        assert (response.status_code, response.json()) == (400, {"error": message, "code": code})
