"""What `shrink` needs to know of a stored run: its scenario, its agent and its failure."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from pathlib import Path

from lostreply.experiments.explore.observation import Observation, observe
from lostreply.grading.grade import grade
from lostreply.record import exploration
from lostreply.record.campaign import CAMPAIGN_FILE, Manifest, counted_runs
from lostreply.record.errors import InputError
from lostreply.record.history import Record
from lostreply.record.jsonio import JsonObject, dumps
from lostreply.record.redaction import PREFIX
from lostreply.scenario.document import from_document, to_document
from lostreply.scenario.loading import load, load_plugins
from lostreply.scenario.model import Scenario


def failed_run(path: Path) -> tuple[Path, Scenario, Observation]:
    """The run at `path`, or the one failed run below it."""
    loaded = [(run, Record.load(run)) for run in counted_runs(path)]
    if len(loaded) != 1:
        loaded = [each for each in loaded if each[1].rules and grade(each[1]).outcome == "fail"]
    if not loaded:
        raise InputError("no run here failed under faults, so there is none to shrink.", str(path))
    if len(loaded) > 1:
        text = f"{len(loaded)} runs here failed. Name one, such as {loaded[0][0]}."
        raise InputError(text, str(path))
    ((run, record),) = loaded
    scenario = _scenario(record)
    seen = observe(record, grade(record))
    if not seen.findings:
        why = seen.why or "It passed."
        raise InputError(f"the agent did not fail here. {why} Name a run that failed.", str(run))
    if not seen.fired:
        raise InputError("no fault fired in this run, so there is no schedule to shrink.", str(run))
    return run, scenario, seen


def _scenario(record: Record) -> Scenario:
    """As it was run. What the record masks comes from the scenario's file, if it is there."""
    header = record.header
    folder, source = Path(header.get("folder", ".")), header.get("file") or header.get("source")
    scenario = from_document(record.scenario, folder=folder, source=source)
    load_plugins(scenario)
    if is_masked(scenario) and source:
        for name in (str(folder / Path(source).name), source):
            with contextlib.suppress(InputError):
                if (original := load(name)).id == scenario.id:
                    kept = _unmasked(record.scenario, to_document(original))
                    return from_document(kept, folder=folder, source=source)
    return replace(scenario, faults=())


def _unmasked(recorded: JsonObject, original: JsonObject) -> JsonObject:
    whole = dict(recorded)
    for key, value in recorded.items():
        if PREFIX.encode() in dumps(value) and key in original:
            nested = isinstance(value, dict) and isinstance(original[key], dict)
            whole[key] = _unmasked(value, original[key]) if nested else original[key]
    return whole


def is_masked(scenario: Scenario) -> bool:
    return PREFIX.encode() in dumps(to_document(replace(scenario, faults=())))


def recorded_agent(run: Path) -> JsonObject | None:
    """The values of the agent options that would give the run's agent again."""
    home = run.resolve().parent
    if (home / CAMPAIGN_FILE).exists():
        described = Manifest.load(home).agent
    elif explored := exploration.home_of(run):
        described = exploration.load(explored)["agent"]
    else:
        described = {"name": Record.load(run).labels.get("agent") or ""}
    name = described["name"]
    if "***" in name or not ("command" in described or name.startswith("builtin:")):
        return None
    evidence = Record.load(run).labels.get("evidence")
    folder = Path(described["folder"]) if "folder" in described else None
    answer_from = described.get("answer_from")
    return {"agent": name, "answer_from": answer_from, "evidence": evidence, "agent_dir": folder}
