"""Each kind of mistake in a scenario file, with its whole message.

A line of errors.jsonl is a file's text and the error that it gets.
"""

import json
import os
from pathlib import Path

import pytest

from lostreply.record.errors import InputError
from lostreply.scenario.checks import check
from lostreply.scenario.loading import load

LINES = Path(__file__).with_name("errors.jsonl").read_text(encoding="utf-8").splitlines()

check("pinned")(lambda record, options: True)


@pytest.mark.parametrize(
    ("text", "message"), [*map(json.loads, LINES)], ids=lambda text: text[-30:]
)
def test_an_error_names_the_file_the_line_and_the_remedy(text, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("s.yaml").write_text(text, encoding="utf-8")
    with pytest.raises(InputError) as caught:
        load("s.yaml")
    assert str(caught.value).replace(f"{Path.cwd()}{os.sep}", "") == message
