import subprocess
import sys

import pytest

from lostreply.record.errors import InputError
from lostreply.scenario.document import from_document, to_document
from lostreply.scenario.loading import load
from lostreply.scenario.model import Backend, Step
from lostreply.scenario.tool_facts import ToolFacts, facts_of
from lostreply.worlds.kit import World
from lostreply.worlds.registry import WORLDS

READ_ONLY = {"annotations": {"readOnlyHint": True}}


@pytest.fixture
def backend(tmp_path):
    def loaded(keys):
        path = tmp_path / "s.yaml"
        path.write_text(f"backend: {{command: [x], {keys}}}")
        return from_document(to_document(load(str(path)))).backends[""]

    return loaded


def test_reading_is_decided_for_each_call(backend):
    facts = facts_of("sql", None, backend("""tools: {sql: {reads: "starts_with(q, 'SELECT')"}}"""))
    calls = [{"q": "SELECT 1"}, {"q": "DELETE FROM t"}, {"q": 1}, {}]
    assert [facts.call_reads(each) for each in calls] == [True, False, False, False]


@pytest.mark.parametrize("spelt", ["false", "'false'", "no"])
def test_the_scenario_outranks_annotations(backend, spelt):
    facts = facts_of("a", READ_ONLY, backend(f"tools: {{a: {{reads: {spelt}}}}}"))
    assert (facts.reads, facts.sources) == (False, {"reads": "scenario"})
    assert facts_of("a", READ_ONLY, Backend()).sources == {"reads": "annotations"}


def test_a_partial_list_of_reads_says_nothing_of_other_tools(backend):
    assert facts_of("get_b", None, backend("reads: [get_a]")) == ToolFacts()


def test_each_fact_comes_from_the_closest_entry(backend):
    entries = "'*': {reads: true, key: k, escalates: true}, 'a*': {key: j}, ab: {reads: false}"
    facts = facts_of("ab", None, backend(f"tools: {{{entries}}}"), [Step(tool="ab", key="i")])
    assert (facts.reads, facts.key, facts.escalates) == (False, "j", True)
    assert facts_of("ab", None, Backend(), [Step(tool="ab", key="i")]).key == "i"


@pytest.mark.parametrize(
    ("entry", "said"),
    [("{reads: 'a =='}", "JMESPath"), ("{reads: [a]}", "true or false"), ("{undo: a}", "undoes")],
)
def test_a_mistaken_entry_is_refused(backend, entry, said):
    with pytest.raises(InputError, match=said):
        backend(f"tools: {{a: {entry}}}")


def test_a_world_declares_through_its_tool_list(backend):
    world = World("w", schema="CREATE TABLE t (id TEXT PRIMARY KEY);")

    @world.write(key="k")
    def make(db): ...

    @world.write(undoes="make", escalates=True)
    def unmake(db): ...

    made, unmade = (facts_of(each["name"], each, Backend()) for each in world.definitions)
    assert (made.key, made.sources["key"]) == ("k", "world")
    assert (unmade.undoes, unmade.escalates) == (("make",), True)
    overruled = backend("tools: {unmake: {escalates: false, undoes: []}}")
    unmade = facts_of("unmake", world.definitions[1], overruled)
    assert (unmade.undoes, unmade.escalates) == ((), False)


def test_a_world_cannot_undo_a_tool_that_it_lacks():
    world = World("w", schema="")

    @world.write(undoes="make")
    def unmake(db): ...

    with pytest.raises(InputError, match="make"):
        _ = world.definitions


@pytest.mark.parametrize("name", ["booking", "backoffice", "ops"])
def test_a_record_from_before_worlds_declared_gives_the_same_facts(name):
    backend = Backend(world=name)
    for tool in WORLDS.get(name).definitions:
        older = {key: value for key, value in tool.items() if key != "_meta"}
        assert facts_of(tool["name"], older, backend) == facts_of(tool["name"], tool, backend)


@pytest.mark.parametrize("meta", [1, {"tool-facts": []}, {"tool-facts": {"key": [1]}}])
def test_nonsense_from_a_server_declares_nothing(meta):
    assert facts_of("a", {"_meta": meta, "annotations": meta}, Backend()) == ToolFacts()


def test_the_relay_can_import_it():
    code = "import sys, lostreply.scenario.tool_facts; print({'pydantic', 'mcp'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
