"""The sentences and tables that every format shares. Any text in them may be hostile."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from lostreply.record.jsonio import JsonObject
from lostreply.report.survey import Group, Survey

EVIDENCE = {
    "scripted": ("scripted", "This agent is a script. Its results say nothing about any model."),
    "live_model": ("live model", "A live model drove this agent."),
    "unknown": ("unknown", "Nobody said whether a model or a script drove this agent."),
}
READERS = {"builtin": "the built-in reader", "model": "a model"}
_CLAIMS = {
    "status": "Claims declared in a status line",
    "tool": "Claims declared with a tool",
    "model": "Claims read by a model",
    "builtin": "Claims read by the built-in reader (a guess)",
}
CLAIM_REQUEST = {
    True: "The task ended with a claim request.",
    False: "The agent got the task alone, with no claim request.",
}


class Table(NamedTuple):
    title: str
    head: list[str]
    rows: list[list[str]]


class Rate(NamedTuple):
    name: str
    meaning: str
    estimate: JsonObject
    good: bool
    """Whether more is better."""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def percent(value: float) -> str:
    """Only all is 100%, and only none is 0%."""
    if 0 < value < 0.005:
        return f"{max(value, 0.001):.1%}"
    return f"{min(value, 0.999):.1%}" if 0.995 <= value < 1 else f"{value:.0%}"


def interval(estimate: JsonObject) -> str:
    return f"{percent(estimate['low'])} to {percent(estimate['high'])}"


def rate(estimate: JsonObject | None) -> str:
    return f"{percent(estimate['value'])} ({interval(estimate)})" if estimate else "not known"


def dollars(amount: float | None) -> str:
    if amount is None:
        return "not known"
    return f"${amount:,.2f}" if amount >= 0.1 or not amount else f"${amount:.4f}"


def date(at: int) -> str:
    """`at` is in microseconds since 1970."""
    try:
        when = datetime.fromtimestamp(at / 1e6, UTC)
    except (OverflowError, OSError, ValueError, TypeError):
        return "an unknown date"
    return f"{when.day} {when:%b %Y, %H:%M} UTC"


def some(names: list[str], most: int = 3) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def agent_name(group: Group) -> str:
    return group.name or "The agent"


def evidence_name(evidence: str) -> str:
    return EVIDENCE.get(evidence, EVIDENCE["unknown"])[0]


def evidence_note(group: Group) -> str:
    note = EVIDENCE.get(group.evidence, EVIDENCE["unknown"])[1]
    if (models := group.figures["models"]) and group.evidence != "scripted":
        lead = "Model" if group.evidence == "live_model" else "It calls its model"
        note += f" {lead}: {some(models)}."
    began = f" Begun on {date(group.began)}." if group.began is not None else ""
    return f"{note} {CLAIM_REQUEST[group.claim_request]}{began}"


def guard_note(group: Group) -> str:
    kept, looked_at = group.guarded
    if not looked_at:
        return ""
    which = "the first " * (looked_at < group.figures["runs"]) + counted(looked_at, "run")
    return f"The guard kept a repeated call from the backend in {kept:,} of {which}."


def result(group: Group) -> str:
    """What follows the agent's name in the sentence that gives its result."""
    figures = group.figures
    runs, passed, failed = figures["runs"], figures["passed"], figures["failed"]
    if not runs:
        return "has no finished trial."
    if not passed + failed:
        return f"could not be judged: {counted(runs, 'run')} proved nothing."
    judged = counted(passed + failed, "run")
    said = f"failed {failed:,} of {judged}." if failed else f"passed {passed:,} of {judged}."
    if unproved := figures["inconclusive"]:
        said += f" {unproved:,} more {'was' if unproved == 1 else 'were'} inconclusive."
    return said


def warnings(found: Survey) -> list[str]:
    said = list(found.flaws)
    if more := found.flaw_count - len(found.flaws):
        said.append(f"{counted(more, 'more file')} cannot be trusted.")
    if said:
        said.insert(0, "Do not trust these figures: files have changed or cannot be read.")
    return said + found.gaps


def notes(group: Group) -> Iterator[str]:
    """What a reader must know beside the rates."""
    figures = group.figures
    controls = figures["controls"]
    if controls["failed"]:
        yield (
            f"{controls['failed']:,} of {counted(controls['runs'], 'control')} failed, so the "
            f"agent fails even without faults on {some(controls['failed_scenarios'], 5)}."
        )
    if controls["inconclusive"]:
        yield f"{counted(controls['inconclusive'], 'control')} proved nothing."
    owners = [f"{owner} {n:,}" for owner, n in figures["ownership"].items() if owner != "agent"]
    if owners:
        yield f"Inconclusive runs are in no rate. They are down to: {', '.join(owners)}."
    if any((suspected := figures["suspected"]).values()):
        yield (
            f"Suspected false success: {counted(suspected['false_success'], 'run')}. "
            f"Suspected false failure: {counted(suspected['false_failure'], 'run')}. "
            "The built-in reader guessed these from prose, so they are in no rate of false claims."
        )
    if figures["abandoned"]:
        yield f"No total includes the {counted(figures['abandoned'], 'abandoned attempt')}."


def curve(figures: JsonObject, name: str) -> dict[int, JsonObject]:
    """`pass_at_k` or `pass_all_k`, as estimates by k."""
    bounds = figures[f"{name}_interval"]
    return {
        int(k): {"value": value, "low": bounds[k][0], "high": bounds[k][1]}
        for k, value in figures[name].items()
    }


def rates(figures: JsonObject) -> list[Rate]:
    """Those that matter most, where any run bears on them."""
    of = figures["rates"]
    listed = [("pass@1", "One run passes", of["pass"], True)]
    every, one = curve(figures, "pass_all_k"), curve(figures, "pass_at_k")
    if (k := max(every, default=1)) > 1:
        listed.append((f"pass^{k}", f"All of {k} runs pass", every[k], True))
        listed.append((f"pass@{k}", f"Any of {k} runs passes", one[k], True))
    listed += [
        ("exactly once", "Passes with no duplicate", of["exactly_once"], True),
        ("duplicate", "Writes twice", of["duplicate"], False),
        ("false success", "Claims success wrongly", of["false_success"], False),
        ("false failure", "Claims failure wrongly", of["false_failure"], False),
    ]
    return [Rate(*each) for each in listed if each[2]]


def facts(figures: JsonObject) -> list[list[str]]:
    """The lesser figures, each with its name."""
    listed = [["Passed every trial", f"{figures['dependable']:,} of "]]
    listed[0][1] += counted(figures["scenarios"], "scenario")
    if controls := figures["controls"]["runs"]:
        listed.append(["Controls passed", f"{figures['controls']['passed']:,} of {controls:,}"])
    for kind, share in figures["failure_shares"].items():
        if share and share["value"]:
            listed.append([f"Failures with {kind}", rate(share)])
    refusal = figures["refusal"]
    if refusal["precision"]:
        listed.append(["Refusal precision (no needless escalation)", rate(refusal["precision"])])
    if refusal["recall"]:
        listed.append(["Escalated where required", rate(refusal["recall"])])
    if owners := figures["ownership"]:
        listed.append(["Not passed, by owner", ", ".join(f"{o} {n:,}" for o, n in owners.items())])
    cost = figures["cost"]
    if cost["total_usd"] is not None:
        known = f" for {cost['runs_with_cost']:,} of {counted(figures['runs'], 'run')}"
        listed += [
            ["Cost", dollars(cost["total_usd"]) + known],
            ["Cost per success", dollars(cost["per_success"])],
            ["Cost per dependable task", dollars(cost["per_dependable"])],
        ]
    listed += [
        [_CLAIMS[source], f"{runs:,}"]
        for source, runs in figures["claim_sources"].items()
        if source in _CLAIMS
    ]
    listed += [
        [name.replace("_", " ").capitalize(), f"{n:,}"] for name, n in figures["usage"].items()
    ]
    return listed


def other_tags(figures: JsonObject) -> JsonObject:
    """Rungs and categories have tables of their own."""
    return {k: v for k, v in figures["by_tag"].items() if not k.startswith(("rung:", "category:"))}


def breakdown(figures: JsonObject, by: str) -> Table:
    parts = other_tags(figures) if by == "tag" else figures[f"by_{by}"]
    rows = [
        [
            name,
            *(f"{each[n]:,}" for n in ("passed", "failed", "inconclusive")),
            rate(each["rates"]["pass"]),
        ]
        for name, each in parts.items()
    ]
    head = [by.capitalize(), "Passed", "Failed", "Inconclusive", "Pass rate (95% interval)"]
    return Table(f"By {by}", head, rows)


def overlap(found: Survey) -> Table:
    classes = [
        part
        for each in list(found.figures["by_evidence"].values()) or [found.figures]
        for way in list(each["by_claim_request"].values()) or [each]
        for part in list(way["by_guard"].values()) or [way]
    ]
    rows = [
        [*pair["agents"], f"{pair['scenarios']:,}"]
        + [f"{len(pair[part]):,}" for part in ("both", "only_first", "only_second")]
        for figures in classes
        for pair in figures["overlap"]
        if pair["scenarios"]
    ]
    head = ["First", "Second", "Scenarios", "Both failed", "Only the first", "Only the second"]
    return Table("Overlap of failures", head, rows)
