import re
import subprocess
import sys
from pathlib import Path

import pytest

from lostreply.faults import reference
from lostreply.faults.base import Fault
from lostreply.faults.registry import FAULTS, register
from lostreply.faults.settings import settings_of
from lostreply.record.errors import InputError

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "reference/faults.md").read_text(encoding="utf-8")

USE_THE_NEW_FAULT = """
import asyncio, sys, types
from lostreply.faults import bundled
bundled.__path__.append(sys.argv[1])
from lostreply.faults import reference, rules
from lostreply.record.calls import Call

async def forward(arguments=None):
    print("backend got", arguments)

rule = rules.parse_rule(*rules.parse_spec("Rounded,argument=sum"))
context = types.SimpleNamespace(fire=dict)
asyncio.run(rule.fault.apply(Call(1, "pay", {"sum": 9.9}), forward, context))
print(reference.updated("<!-- generated: faults -->\\n<!-- end -->"))
"""


def python(*arguments):
    command = [sys.executable, "-c", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout


def test_the_docs_are_in_step_with_the_code():
    assert reference.updated(PAGE) == PAGE, "run: make reference"
    for name, fault in FAULTS.all().items():
        if fault.__module__.startswith("lostreply."):
            assert f"\n### {name}\n" in PAGE
            assert reference.paragraphs(fault)[0]
            assert all(setting.help for setting in settings_of(fault))


def test_the_settings_that_failures_share_are_described_once():
    assert "It takes [`as` and `message`](#shapes)." in PAGE
    assert "one of error, rpc_error" not in PAGE


def test_adding_a_fault_takes_one_file(tmp_path):
    page = (DOCS / "how-to/plug-ins.md").read_text(encoding="utf-8")
    source = re.search(r"## Writing a fault\n.*?```python\n(.*?)```", page, re.DOTALL)[1]
    (tmp_path / "rounded.py").write_text(source, encoding="utf-8")
    output = python(USE_THE_NEW_FAULT, tmp_path)
    assert "backend got {'sum': 10}" in output
    assert "### rounded\n\nThe backend gets an amount without its cents." in output
    assert "| `argument` | text | `amount` | The argument to round. |" in output


def test_rules_load_no_heavy_library():
    code = (
        "import sys, lostreply.faults.schedule, lostreply.faults.rules as r; r.parse_spec('inject')"
    )
    loaded = set(python(code + "; print(*sys.modules)").split())
    assert not loaded & {"pydantic", "jsonschema", "jmespath", "mcp", "importlib.metadata"}


@pytest.mark.parametrize(
    ("annotations", "words"), [({"nth": int}, "Rename"), ({"where_to": Path}, "cannot give")]
)
def test_a_setting_that_no_rule_could_give_is_refused(annotations, words):
    async def apply(self, call, forward, context): ...

    body = {"name": "unusable", "apply": apply, "__annotations__": annotations}
    with pytest.raises(InputError, match=words):
        register(type("Unusable", (Fault,), body))
    assert FAULTS.find("unusable") is None
