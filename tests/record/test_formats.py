"""Files that lostreply wrote in each format version still open, and newer ones are refused."""

import json
import re
import shutil
from pathlib import Path

import pytest

from lostreply.record import exploration
from lostreply.record.verdict import Verdict
from lostreply.record.versions import CURRENT

KEPT = Path(__file__).parent / "formats"
FILES = {
    "record": "record.jsonl",
    "verdict": "verdict.json",
    "scenario": "scenario.yaml",
    "campaign": "campaign.json",
    "exploration": "exploration.json",
}
VERSION = re.compile(r'(?m)^(version: |\{.*?"version": ?|\s*"version": ?)(\d+)')
ALL = [(kind, n) for kind in FILES for n in range(1, CURRENT[kind] + 1)]
FINDINGS = {"duplicate_effect", "false_success"}


def versions_of(*kinds):
    return [f"{kind}-{version}" for kind, version in ALL if kind in kinds]


@pytest.fixture
def kept(name, tmp_path):
    return Path(shutil.copytree(KEPT / name, tmp_path / "kept"))


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def replayed(folder, cli):
    """Without the stored verdicts, whose wording a later release is free to improve."""
    for file in folder.rglob("verdict.json"):
        file.unlink()
    return [each["outcome"] for each in lines(cli("replay", folder, "--json").out)]


@pytest.mark.parametrize(("kind", "version"), ALL)
def test_every_version_has_a_fixture(kind, version):
    file = KEPT / f"{kind}-{version}" / FILES[kind]
    assert file.exists(), "run tests/record/formats/make.py"
    assert int(VERSION.search(file.read_text("utf-8"))[2]) == version


def test_no_fixture_names_a_folder_of_the_machine_that_made_it():
    for fixture in KEPT.glob("*-[0-9]*"):
        for file, content in contents(fixture).items():
            assert re.findall(rb"""[\s"'=](?:/|[A-Z]:\\+)\w+[/\\]\S*""", content) == [], file


@pytest.mark.parametrize("name", versions_of("record", "verdict", "campaign"))
def test_a_stored_run_is_graded_reported_exported_and_replayed(kept, cli):
    before = contents(kept)
    records = list(kept.rglob("record.jsonl"))

    reported = cli("report", kept, "--format", "json")
    report = json.loads(reported.out)
    assert (reported.status, report["runs"], report["failed"], report["flaws"]) == (1, 1, 1, [])
    for form in ("text", "markdown", "junit", "html"):
        assert "2 rows were created" in cli("report", kept, "--format", form, "--output", "-").out

    exported = cli("export", kept, "--output", "-")
    assert exported.status == 0
    assert exported.out.count('"run kept/lost-then-stale"') == len(records)
    assert '"tools/call reserve_meeting"' in exported.out

    graded = cli("grade", kept, "--json")
    [trial] = (verdict for verdict in lines(graded.out) if not verdict.get("control"))
    assert (graded.status, trial["outcome"], trial["claim"]) == (1, "fail", "success")
    assert {finding["kind"] for finding in trial["findings"]} == FINDINGS
    assert before.items() <= contents(kept).items()

    assert replayed(kept, cli) == ["same"] * len(records)


@pytest.mark.parametrize("name", versions_of("verdict"))
def test_a_verdict_loses_no_field(kept):
    stored = json.loads((kept / "verdict.json").read_bytes())
    del stored["version"]
    assert stored.items() <= json.loads(json.dumps(Verdict.load(kept).to_json())).items()


@pytest.mark.parametrize("name", versions_of("scenario"))
def test_a_scenario_still_tells_the_two_scripts_apart(kept, cli):
    assert cli("validate", kept).status == 0
    assert cli("run", kept, "--agent", "builtin:careful").status == 0
    naive = cli("run", kept, "--agent", "builtin:naive")
    assert naive.status == 1
    assert "duplicate_effect" in naive.out


@pytest.mark.parametrize("name", versions_of("exploration"))
def test_an_exploration_opens_with_its_runs(kept, cli):
    [found] = exploration.load(kept)["found"]
    assert "lost_reply" in json.dumps(found)
    runs = len(list(kept.rglob("record.jsonl")))
    assert len(lines(cli("grade", kept, "--json").out)) == runs
    assert cli("export", kept, "--output", "-").status == 0
    reported = cli("report", kept)
    assert reported.status == 1
    assert "duplicate_effect with lost_reply at reserve_meeting #1" in reported.out
    assert replayed(kept, cli) == ["same"] * runs


NAIVE = "--agent builtin:naive"
READERS = {
    "record": ["grade kept", "report kept", "export kept --output -", "replay kept", "shrink kept"],
    "verdict": ["grade kept", "report kept", "export kept --output -", "replay kept"],
    "scenario": [
        "validate kept",
        "audit kept",
        f"run kept {NAIVE}",
        f"explore kept/scenario.yaml {NAIVE}",
        "serve kept/scenario.yaml --http 0 --out runs",
    ],
    "campaign": ["report kept", "compare kept kept", f"run booking {NAIVE} --out kept --resume"],
    "exploration": ["report kept", f"explore booking {NAIVE} --out kept --resume"],
}


@pytest.mark.parametrize(
    ("name", "command"),
    [(f"{kind}-{CURRENT[kind]}", each) for kind in FILES for each in READERS[kind]],
)
def test_a_newer_version_is_refused_and_left_alone(name, command, kept, cli):
    kind = name.split("-")[0]
    file, newer = kept / FILES[kind], CURRENT[kind] + 1
    file.write_text(VERSION.sub(rf"\g<1>{newer}", file.read_text("utf-8"), count=1), "utf-8")
    before = contents(kept)

    done = cli(*command.split())

    said = " ".join((done.out + done.err).split())
    assert f"this {kind} has format version {newer}" in said
    assert "Upgrade lostreply" in said
    assert done.status == 2
    assert before.items() <= contents(kept).items()
