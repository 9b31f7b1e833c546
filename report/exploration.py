"""An exploration in words. Its runs were picked to break the agent, so they give no pass rate."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from lostreply.record.exploration import RUNS_FOLDER
from lostreply.record.jsonio import JsonObject
from lostreply.report import wording
from lostreply.report.blocks import Block, CommandLine, Heading, Item
from lostreply.report.fixes import fix_for_found, rerun_for_found
from lostreply.report.wording import Table, counted

_RESULTS = ("broke", "survived", "not tried", "skipped", "did not fire", "excused", "unclear")
_OUTCOMES = {"broke": "fail", "survived": "pass"} | dict.fromkeys(_RESULTS[4:], "inconclusive")
_PHASES = ("baseline", "search", "shrink", "confirm", "control", "abandoned")
_LISTED = 5
_NAME = 60
_LINKED = 100


def blocks(folder: Path, document: JsonObject) -> Iterator[Block]:
    yield Heading(title(document))
    yield from opening(document)
    if "stop" not in document:
        return
    for failure in document["found"]:
        again = rerun_for_found(folder, document, failure)
        lines = [*story(failure), f"Scenario: {folder / failure['file']}"]
        lines += [CommandLine(f"Run the agent on it again: {again.command}")]
        lines += [again.remark] * bool(again.remark)
        fix = fix_for_found(folder, document, failure)
        yield Item(headline(failure), lines + (fix.lines if fix else []))
    yield coverage(document)
    yield from remarks(folder, document)


def title(document: JsonObject) -> str:
    found = document.get("found", ())
    harm = sum(each["harm"] for each in found)
    if found:
        result = f"{counted(len(found), 'failure')} found, {harm or 'none'} with harm"
    else:
        result = "nothing found" if document.get("status") == 0 else "no result"
    verb = "Shrinking" if document.get("shrinks") else "Exploring"
    agent = document["agent"]["name"]
    agent = agent if len(agent) <= _NAME else f"{agent[: _NAME - 3]}..."
    return f"{verb} {document['scenario']} with {agent}: {result}"


def opening(document: JsonObject) -> Iterator[str]:
    scripted = " This is a script, not a model." * (document["evidence"] == "scripted")
    yield f"Evidence: {wording.evidence_name(document['evidence'])}.{scripted}"
    if document.get("guard"):
        yield "The guard stood between the faults and the backend."
    if not document.get("claim_request", True):
        yield wording.CLAIM_REQUEST[False]
    if document.get("running"):
        yield "It is still running."
    elif "stop" not in document:
        yield "It was cut off. Repeat its command with `--resume`."


def headline(failure: JsonObject) -> str:
    return f"{'HARM' if failure['harm'] else 'FAIL'}: {failure['kind']} with {failure['schedule']}"


def story(failure: JsonObject) -> list[str]:
    return [failure["what"], f"To prevent it: {failure['prevention']}", *certainty(failure)]


def certainty(failure: JsonObject) -> list[str]:
    cut_short = ["Shrinking was cut short, so fewer rules may do."] * (not failure["minimal"])
    return [reproduction(failure), *cut_short]


def reproduction(failure: JsonObject) -> str:
    if not failure["runs"]:
        return "Not confirmed: it was seen, and no run was left to repeat it."
    rate = failure["rate"]
    return (
        f"{'Confirmed' if failure['confirmed'] else 'Not confirmed'}: {failure['failures']} of "
        f"{counted(failure['runs'], 'fresh run')} failed, {wording.percent(rate['value'])} "
        f"(95% interval {wording.interval(rate)}), against {failure['control_failures']} of "
        f"{failure['controls']} without faults."
    )


def coverage(document: JsonObject) -> Table:
    """Single faults are counted on the map, where one cell may stand for several schedules."""
    mapped = Counter(result for _, _, result in _single_faults(document))
    sizes = [
        each | {"results": mapped} if each["rules"] == 1 and mapped else each
        for each in document["coverage"]
    ]
    shown = [r for r in _RESULTS if r in _RESULTS[:3] or any(r in e["results"] for e in sizes)]
    rows = [
        [counted(each["rules"], "fault"), *(f"{each['results'].get(r, 0):,}" for r in shown)]
        for each in sizes
    ]
    return Table("Coverage", ["Schedules of", *map(str.capitalize, shown)], rows)


def _single_faults(document: JsonObject) -> list[tuple[str, str, str]]:
    """Each as a site, a fault and a result."""
    rows = (row for row in (document["map"] or {}).get("rows", ()) if not row["after"])
    return [(row["site"], name, c["result"]) for row in rows for name, c in row["cells"].items()]


def kinds_by_run(document: JsonObject) -> dict[str, str]:
    """For the run of each cell of the map that is a failure found, its kind of finding."""
    kinds = {each["schedule"]: each["kind"] for each in document["found"]}
    return {
        cell["run"]: kinds[schedule]
        for row in document["map"]["rows"]
        for fault, cell in row["cells"].items()
        for schedule in [", then ".join(filter(None, [row["after"], f"{fault} at {row['site']}"]))]
        if schedule in kinds and cell["run"]
    }


def outcome_of(result: str) -> str:
    """What a cell of the map counts as for the filter. One that was never run is nothing."""
    return _OUTCOMES.get(result, "")


def remarks(folder: Path, document: JsonObject) -> Iterator[str]:
    """What was not covered, what was not held against the agent, and why it ended."""
    rows = (document["map"] or {}).get("rows", ())
    singles = _single_faults(document)
    untried = [f"{fault} at {site}" for site, fault, result in singles if result == "not tried"]
    if untried:
        listed = wording.some(untried, _LISTED)
        yield f"{counted(len(untried), 'single fault')} not tried: {listed}."
    if rows:
        yield from (f"Left out: {name}, as {why}." for name, why in document["left_out"].items())
    for each in document["dismissed"]:
        yield f"Seen, but not put down to {each['schedule']}: {each['what']} {reproduction(each)}"
    for each in document["set_aside"][:_LISTED]:
        lead = "Not the agent's flaw" if each["result"] == "excused" else "Unclear"
        yield f"{lead}: {each['schedule']}. {each['why']}"
    if (more := len(document["set_aside"]) - _LISTED) > 0:
        yield f"exploration.json has {more} more like that, under `set_aside`."
    yield from document["notes"]
    runs, stop = document["runs"], document["stop"]
    phases = ", ".join(f"{runs[each]} {each}" for each in _PHASES if runs.get(each))
    cost = f" They cost {wording.dollars(document['cost_usd'])}." * bool(document["cost_usd"])
    yield f"Runs: {runs['total']} of at most {document['budget']} ({phases or 'none'}).{cost}"
    see = f" See {folder / RUNS_FOLDER / stop['run']}" if stop["run"] else ""
    yield f"Stopped ({stop['reason']}): {stop['message']}{see}"


def linked_runs(folder: Path, document: JsonObject) -> list[str]:
    """The runs that a page has in full: each failure's, and then those of the map's cells."""
    rows = (document.get("map") or {}).get("rows", ())
    cells = [cell for row in rows for cell in row["cells"].values()]
    cells.sort(key=lambda cell: cell["result"] == "survived")
    runs = dict.fromkeys(each["run"] for each in (*document.get("found", ()), *cells))
    # The file may come from anywhere, and these names become paths.
    named = [run for run in runs if run and re.fullmatch(r"[\w-]+", run)]
    return [str(folder / RUNS_FOLDER / run) for run in named[:_LINKED]]
