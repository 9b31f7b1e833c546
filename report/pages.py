"""The HTML files: a report, and a comparison. The live view uses the same templates."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from lostreply.record.errors import InputError
from lostreply.record.jsonio import JsonObject
from lostreply.report import comparison, exploration
from lostreply.report.comparison import ComparedRuns
from lostreply.report.detail import RunDetail, detail
from lostreply.report.sample import run_count, sample
from lostreply.report.survey import Cell, Group, Survey
from lostreply.report.templating import environment


@dataclass(frozen=True)
class Links:
    root: Path | None
    """Anchors are made from paths below it, so that they survive a move."""
    included: set[str] | None = None
    """The runs that a file has. The live view has them all, each on a page of its own."""

    def anchor(self, folder: str | Path) -> str:
        name = self._relative(folder)
        if self.root and re.fullmatch(r"[\w-]+(/[\w-]+)*", name, re.ASCII):
            return f"run-{name.replace('/', '.')}"
        return f"run-{hashlib.sha256(os.fsencode(name)).hexdigest()[:12]}"

    def to(self, folder: str | Path) -> str | None:
        if self.included is None:
            return f"?run={quote(os.fsencode(self._relative(folder)))}"
        return f"#{self.anchor(folder)}" if str(folder) in self.included else None

    @property
    def home(self) -> str:
        return "?" if self.included is None else "#top"

    def _relative(self, folder: str | Path) -> str:
        prefix = os.path.join(self.root or "", "")
        text = str(folder)
        name = (
            text.removeprefix(prefix)
            if text.startswith(prefix)
            else os.path.relpath(text, prefix or ".")
        )
        return name.replace(os.sep, "/")


def report_page(found: Survey) -> Iterator[str]:
    wanted: list[str] = []
    for folder, document in found.explorations.items():
        wanted += exploration.linked_runs(folder, document)
    links = Links(found.path, sample(found.groups, wanted))
    total = run_count(found.groups)
    return _render(
        "report.html",
        found=found,
        links=links,
        total=total,
        alone=total == 1 and not (found.flaws or found.explorations),
        runs=_details(_in_order(found.groups, links)),
    )


def compare_page(both: ComparedRuns) -> Iterator[str]:
    groups = list(both.sides.values())
    differing = [name for name, each in both.scenarios() if each.change or each.new_findings]
    pairs = {name: pair for name in differing[:100] if (pair := both.pair(name))}
    links = Links(None, sample(groups, (cell.folder for pair in pairs.values() for cell in pair)))
    return _render(
        "compare.html",
        both=both,
        comparison=comparison,
        links=links,
        total=run_count(groups),
        pair_numbers={name: number for number, name in enumerate(pairs, 1)},
        pairs=(_pair(name, *cells) for name, cells in pairs.items()),
        runs=_details(_in_order(groups, links)),
    )


def _render(template: str, **context: object) -> Iterator[str]:
    return environment().get_template(template).generate(live=None, **context)


def _pair(name: str, *cells: Cell) -> JsonObject:
    base, candidate = (detail(Path(cell.folder)) for cell in cells)
    at = comparison.divergence(base.record, candidate.record)
    old, new = (
        {step.call.number: step for step in run.steps if step.call and step.kind == "call"}
        for run in (base, candidate)
    )
    steps = [(number, old.get(number), new.get(number)) for number in sorted(old | new)]
    return {"scenario": name, "runs": (base, candidate), "divergence": at, "steps": steps}


def _in_order(groups: list[Group], links: Links) -> list[str]:
    """Scenario by scenario."""
    included = links.included or set()
    cells = (
        cell
        for group in groups
        for row in group.rows.values()
        for cell in (*row.cells, row.control)
    )
    listed = [cell.folder for cell in cells if cell and cell.folder in included]
    return list(dict.fromkeys([*listed, *sorted(included)]))


def _details(folders: Iterable[str]) -> Iterator[tuple[str, RunDetail | None, str]]:
    """One record in memory at a time. One that cannot be read costs only its own page."""
    for folder in folders:
        try:
            yield folder, detail(Path(folder)), ""
        except InputError as error:
            yield folder, None, str(error)
