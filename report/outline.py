"""A report as plain blocks, which the terminal and Markdown each lay out in their own way."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path

from lostreply.record.verdict import Finding, Reason
from lostreply.report import exploration, grounds, wording
from lostreply.report.blocks import Block, Heading, Item
from lostreply.report.causes import Cause, advice_for, leading
from lostreply.report.fixes import fix_for
from lostreply.report.survey import Cluster, Group, Survey, answer_of
from lostreply.report.wording import Table, counted

_CAUSES = 20
_ROWS = 40


def outline(found: Survey) -> Iterator[Block]:
    yield from (f"Warning: {each}" for each in wording.warnings(found))
    if found.unfinished:
        runs = wording.some([run.name for run in found.unfinished])
        yield f"Still open or cut off, and graded on the record so far: {runs}."
    for group in found.groups:
        yield from _group(group)
    if len(found.groups) > 1:
        yield wording.overlap(found)
    for folder, document in found.explorations.items():
        yield from exploration.blocks(folder, document)


def _group(group: Group) -> Iterator[Block]:
    figures = group.figures
    yield Heading(f"{wording.agent_name(group)} {wording.result(group)}")
    yield f"Evidence: {wording.evidence_name(group.evidence)}. {wording.evidence_note(group)}"
    yield from filter(None, [wording.guard_note(group)])
    yield from wording.notes(group)
    yield wording.breakdown(figures, "rung")
    if figures["runs"] > 1:
        rows = [[each.name, wording.rate(each.estimate)] for each in wording.rates(figures)]
        yield Table("", ["Figure", "Value (95% interval)"], rows + wording.facts(figures))
        for by in ("category", "fault", "tag", "scenario"):
            table = wording.breakdown(figures, by)
            if len(table.rows) > 1 or by == "scenario":
                yield from shortened(table, worst_first=lambda row: row[2] == row[3] == "0")
    if len(figures["modes"]) > 1:
        rows = [
            [mode, f"{each['runs']:,}", each["owner"] or "", each["example"]["run"]]
            for mode, each in figures["modes"].items()
        ]
        yield Table("By mode", ["Mode", "Runs", "Owner", "Example"], rows)
    causes = group.causes
    yield from (_item(*each) for each in causes[:_CAUSES])
    if len(causes) > _CAUSES:
        yield f"The HTML report has {counted(len(causes) - _CAUSES, 'more cause')}."


def shortened(table: Table, worst_first: Callable[[list[str]], bool]) -> Iterator[Block]:
    """`worst_first` is false of the rows that must be kept, if not all can be."""
    if len(table.rows) <= _ROWS:
        yield table
        return
    yield table._replace(rows=sorted(table.rows, key=worst_first)[:_ROWS])
    yield f"The HTML and JSON reports have {counted(len(table.rows) - _ROWS, 'more row')}."


def _item(cause: Cause, cluster: Cluster) -> Item:
    verdict, folder = cluster.example, Path(cluster.samples[0].folder)
    runs = counted(cluster.runs, "control" if cause.control else "run")
    lead = leading(verdict)
    told: list[Finding | Reason] = [*verdict.findings, *verdict.reasons]
    others = [each for each in told if each is not lead]
    said = {each.message: each.kind for each in ([lead] if lead else []) + others[:4]}
    advice, fix = advice_for(verdict), fix_for(folder, verdict)
    lines = [
        cause.how,
        f"In {wording.some(list(cluster.scenarios))}.",
        advice and f"Advice: {advice}",
        *(fix.lines if fix else ()),
        f"Example: {folder}",
        *(f"{kind}: {message}" for message, kind in said.items()),
        *grounds.lines(folder, verdict),
    ]
    title = f"{cause.outcome.upper()} ({runs}): {cause.title}"
    return Item(title, list(filter(None, lines)), answer_of(folder))
