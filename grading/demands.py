"""A scenario's `expect`, bound to the collections of one run, and the mistakes in it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from lostreply.grading import state, tools
from lostreply.grading.analysis import RunAnalysis
from lostreply.grading.patterns import LIKE, TEXT, Binder, operator
from lostreply.grading.renaming import rename
from lostreply.grading.values import ANY, CHANGED, Test, brief, holds
from lostreply.record.errors import nearest
from lostreply.record.jsonio import Json, JsonObject, leaves
from lostreply.record.redaction import PREFIX, holds_stand_in
from lostreply.record.verdict import Reason
from lostreply.scenario.model import Expect

_VARIABLE = re.compile(r"\$\{(?!RUN_(?:DIR|ID)\})[A-Za-z_][^}]*\}")


@dataclass(frozen=True, slots=True, eq=False)
class Demand:
    """One row that must be created, updated or deleted."""

    kind: Literal["created", "updated", "deleted"]
    collection: str
    written: JsonObject
    """As the scenario has it, for findings."""
    where: JsonObject = field(default_factory=dict)
    """What the row held before."""
    values: JsonObject = field(default_factory=dict)
    """What it must hold afterwards."""

    @property
    def only_patterns(self) -> bool:
        """Whether it names no one value, so that the old row may fit it as well as the new."""
        return all(
            each == ANY or any(isinstance(leaf, Test) for leaf in leaves(each))
            for each in self.values.values()
        )


def demands(
    run: RunAnalysis, expect: Expect, *, trusting: bool = False
) -> tuple[list[Demand], list[Reason]]:
    """An `$unsure` value is demanded only if `trusting`."""
    found: list[Demand] = []
    mistakes: list[Reason] = []
    derived = run.record.expectation is not None

    def path(name: str) -> str:
        paths = run.resolve(name)
        if len(paths) > 1:
            choices = " or ".join(paths)
            mistakes.append(mistake(f"`expect` names {name!r}, which may be {choices}."))
        elif not paths and not derived:
            known = [*run.paths, *(each.rpartition(".")[2] for each in run.paths)]
            said = f"`expect` names the collection {name!r}, which the state never has."
            mistakes.append(mistake(said, nearest(name, known)))
        return paths[0] if paths else name

    binder = Binder(run, path, trusting=trusting)
    if not rename(run, expect, binder):
        said = "The new rows are too much alike to match their references with `expect`'s."
        mistakes.append(mistake(said, remedy="Give those rows values that tell them apart."))
    for name, rows in expect.created.items():
        at = path(name)
        found.extend(Demand("created", at, row, values=binder.row(row, at)) for row in rows)
    for name, updates in expect.updated.items():
        at = path(name)
        for each in updates:
            written = {"where": each.where, "set": each.set}
            found.append(Demand("updated", at, written, each.where, binder.row(each.set, at)))
    for name, rows in expect.deleted.items():
        at = path(name)
        found.extend(Demand("deleted", at, row, where=row) for row in rows)
    mistakes += map(mistake, binder.mistakes)
    if not mistakes:
        for demand in found:
            mistakes += list(_mistakes_in(run, demand, derived=derived)) or _missing_row(
                run, demand
            )
        mistakes += () if derived else _texts_under_a_mask(run, found)
    return found, list(dict.fromkeys(mistakes))


def mistake(message: str, guess: str | None = None, remedy: str | None = None) -> Reason:
    if guess:
        remedy = f"Did you mean {guess!r}? Correct the scenario and run it again."
    remedy = remedy or "Correct the scenario and run it again."
    return Reason("scenario_mistake", "environment", message, remedy)


def _mistakes_in(run: RunAnalysis, demand: Demand, *, derived: bool) -> Iterator[Reason]:
    path = demand.collection
    if demand.kind != "updated" and path in run.single_paths:
        yield mistake(
            f"`expect` wants a row {demand.kind} in {path}, which is an object and not a list.",
            remedy="Use `updated`, or make it a list with the state probe's `select`.",
        )
        return
    parent, _, name = path.rpartition(".")
    if run.final_values.get(parent or state.ROOT, {}).get(name):
        yield mistake(
            f"`expect` names {path}, which holds plain values and not objects.",
            remedy=f"Set it under `updated: {{{parent or state.ROOT}: ...}}`, or use a check.",
        )
        return
    texts = (leaf for leaf in leaves(demand.written) if isinstance(leaf, str))
    if not derived and (variable := next(filter(None, map(_VARIABLE.search, texts)), None)):
        yield mistake(
            f"`expect` uses {variable.group()}, whose value is kept out of the record.",
            remedy="Write the value itself, or leave that field out.",
        )
        return
    latest = run.latest_values(path)
    for name, wanted in (demand.where | demand.values).items():
        if wanted in (None, ANY, CHANGED) or not run.rows_ever(path):
            continue
        if name not in latest and not derived and not _left_out(run, name):
            said = f"`expect` names the field {name!r}, which no row of {path} ever has."
            yield mistake(said, nearest(name, set(latest)))
        elif str(latest.get(name)).startswith(PREFIX) and not str(wanted).startswith(PREFIX):
            yield _redacted(path, name)


def _texts_under_a_mask(run: RunAnalysis, found: Iterable[Demand]) -> Iterator[Reason]:
    """A pattern of text that fits no row might fit one whose text is partly masked."""
    patterns: dict[tuple[str, str], list[Json]] = {}
    for demand in found:
        written = demand.written["set"] if demand.kind == "updated" else demand.written
        for name, wanted in demand.values.items():
            if operator(written[name]) in (TEXT, LIKE):
                patterns.setdefault((demand.collection, name), []).append(wanted)
    for (path, name), wanted in patterns.items():
        texts = [row[name] for row in run.rows_ever(path) if name in row]
        if holds_stand_in(texts) and not all(any(holds(t, w) for t in texts) for w in wanted):
            yield _redacted(path, name)


def _redacted(path: str, name: str) -> Reason:
    return mistake(
        f"`expect` names {path}.{name}, which is redacted and so cannot be compared.",
        remedy="Leave that field out of `expect`, or out of `redact`.",
    )


def _missing_row(run: RunAnalysis, demand: Demand) -> Iterator[Reason]:
    path = demand.collection
    if demand.kind != "created" and not run.initial_index(path).fitting(demand.where):
        yield mistake(
            f"`expect` wants the row {brief(demand.where)} of {path} {demand.kind}, "
            "but there was none when the run began.",
            remedy="Correct the scenario or its set-up. A row that the run makes goes under "
            "`created`, with its final values.",
        )


def _left_out(run: RunAnalysis, name: str) -> bool:
    """Whether the field is missing only because the agent never passed that argument."""
    offered = (tool for listed in run.record.tools.values() for tool in listed.values())
    passed = any(name in execution.arguments for execution in run.writes)
    return not passed and any(name in tools.parameters(tool) for tool in offered)
