"""What the pages name exists: files, headings, commands, options, targets and extras."""

import re
import tomllib
from urllib.parse import urlsplit

import click
import pytest
from ruamel.yaml import YAML

from lostreply.cli import cli
from lostreply.cli.reference import SECTIONS
from lostreply.faults.reference import updated
from lostreply.faults.rules import parse_spec
from lostreply.scenario.loading import load
from tests.docs.pages import PAGES, ROOT, Line, Page

each_page = pytest.mark.parametrize("page", PAGES, ids=repr)
CONTEXT = click.Context(cli)
COMMANDS = {name: cli.get_command(CONTEXT, name) for name in cli.list_commands(CONTEXT)}
OF_OTHER_PROGRAMS = {"--api-key", "--db", "--lostreply-out", "--quick", "--retries", "--stdio"}


def options_of(command):
    options = command.get_params(click.Context(command))
    return {flag: each for each in options for flag in (*each.opts, *each.secondary_opts)}


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text.split(" -- ")[0]))


@each_page
def test_links_lead_somewhere(page):
    for link in page.links():
        url = urlsplit(link)
        if url.scheme:
            continue
        target = (page.file.parent / url.path).resolve() if url.path else page.file
        assert target.exists(), link
        assert not url.fragment or url.fragment in Page(target).anchors(), link


def test_the_index_lists_every_page_and_images_are_kept_together():
    index = Page(ROOT / "docs" / "index.md")
    paths = {page.file.relative_to(ROOT / "docs").as_posix() for page in PAGES[1:]}
    assert paths - set(index.links()) == {"index.md"}, "list each page in docs/index.md"
    shown = {(page.file.parent / link).resolve() for page in PAGES for link in page.links()}
    images = set(ROOT.glob("docs/**/*.png"))
    assert images <= shown
    assert {image.parent for image in images} == {ROOT / "docs" / "images"}


def test_the_command_line_reference_is_in_step_with_the_parser():
    page = (ROOT / "docs/reference/cli.md").read_text("utf-8")
    assert page == updated(page, SECTIONS), "run: make reference"


def test_every_command_and_option_is_in_the_docs():
    text = "".join(page.file.read_text("utf-8") for page in PAGES)
    assert [name for name in COMMANDS if f"lostreply {name}" not in text] == []
    flags = {flag for each in COMMANDS.values() for flag in options_of(each) if flag[:2] == "--"}
    assert flags - flags_in(text.replace(" -- ", " ")) - {"--help"} == set(), "run: make reference"


@each_page
def test_commands_parse(page):
    examples = list(page.commands())
    for line in (*examples, *page.mentions()):
        if line.words[:1] != ["lostreply"]:
            continue
        _, name, *arguments = line.words
        options = options_of(COMMANDS[name])
        if line in examples and not line.is_synopsis:
            given = COMMANDS[name].make_context(name, arguments).params
            for spec in given.get("faults", ()) if "--fault" in options else ():
                assert parse_spec(spec), line.text
        else:
            assert flags_in(line.text) <= options.keys(), line.text
            for flag, choices in re.findall(r"(--[a-z-]+) (\w+(?:\|\w+)+)", line.text):
                assert set(choices.split("|")) == set(options[flag].type.choices), line.text


@each_page
def test_options_in_the_text_exist(page):
    known = {flag for command in COMMANDS.values() for flag in options_of(command)}
    for span in page.spans():
        first = span.split(" ")[0]
        if first in COMMANDS:
            assert flags_in(span) <= options_of(COMMANDS[first]).keys(), span
        elif first.startswith("--"):
            assert flags_in(span) <= known | OF_OTHER_PROGRAMS, span


@each_page
def test_targets_extras_and_scripts_exist(page):
    targets = re.findall(r"(?m)^([a-z-]+):", (ROOT / "Makefile").read_text("utf-8"))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    for line in (*page.commands(), *page.mentions()):
        if line.words[:1] == ["make"]:
            assert line.words[1] in targets, line.text
    code = [*page.spans(), *(line.text for line in page.commands())]
    for extra in re.findall(r"""(?:lostreply|["']\.)\[(\w+)\]""", " ".join(code)):
        assert extra in project["optional-dependencies"]
    folders = "app|bench|deploy|docs|examples|faults|otel|proxy|record|runner|tests"
    for path in re.findall(rf"(?<![\w/.])(?:{folders})/[\w/.-]*", " ".join(code)):
        assert (ROOT / path).exists(), path
    for module in re.findall(r"-m ((?:bench|tests)\.[\w.]+)", " ".join(code)):
        assert (ROOT / f"{module.replace('.', '/')}.py").exists(), module


SCENARIOS = [
    pytest.param(block.text, id=f"{page}-{number}")
    for page in PAGES
    for number, block in enumerate(page.blocks("yaml"), 1)
    # One with plug-ins is run by test_examples, in a process of its own.
    if not block.text.startswith(("- uses:", "on:")) and "plugins:" not in block.text
]


@pytest.mark.parametrize("text", SCENARIOS)
def test_scenarios_load(text, tmp_path):
    document = YAML(typ="safe").load(text)
    rest = "" if "backend" in document else "backend: {command: [server], state: {tool: dump}}\n"
    (tmp_path / "shown.yaml").write_text(text + rest, "utf-8")
    scenario = load(str(tmp_path / "shown.yaml"))
    assert [key for key in ("faults", "expect", "checks") if getattr(scenario, key)] == [
        key for key in ("faults", "expect", "checks") if key in document
    ]


def test_the_workflow_gives_only_inputs_that_the_action_has():
    [steps] = (b.text for p in PAGES for b in p.blocks("yaml") if b.text.startswith("- uses:"))
    action = YAML(typ="safe").load(ROOT / "action.yml")
    assert YAML(typ="safe").load(steps)[0]["with"].keys() <= action["inputs"].keys()
    assert set(re.findall(r"outputs\.(\w+)", steps)) <= action["outputs"].keys()


def test_a_line_is_read_as_a_shell_would_read_it():
    line = Line("A_B=1 lostreply run x --agent 'python a.py {task}'  # why")
    assert line.variables == {"A_B": "1"}
    assert line.words == ["lostreply", "run", "x", "--agent", "python a.py {task}"]
