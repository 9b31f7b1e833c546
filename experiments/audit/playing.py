"""Plays a plan on a fresh backend, through the proxy and with no faults, and has it graded."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from lostreply.grading.analysis import RunAnalysis
from lostreply.grading.grade import grade
from lostreply.proxy.fronts.local import NoReply
from lostreply.record.errors import InputError
from lostreply.record.history import Record
from lostreply.record.jsonio import Json, JsonObject, dumps
from lostreply.record.redaction import map_strings
from lostreply.record.verdict import Finding, Verdict
from lostreply.runs.run import Run
from lostreply.scenario.model import Scenario, Step
from lostreply.scenario.variables import put_in, resolve_steps

_CLAIM = '{"status": "success"}'
_BESIDE_THE_POINT = ("phantom_id", "false_success")
"""An agent could avoid these by saying less, and leave the same state."""


@dataclass(frozen=True)
class Played:
    record: Record
    verdict: Verdict
    results: dict[str, Json]
    """The data of each named step that succeeded."""
    refusals: dict[int, str]
    """By a step's place in the plan, why it failed."""

    @cached_property
    def case(self) -> RunAnalysis:
        return RunAnalysis(self.record)

    @property
    def against(self) -> list[Finding]:
        return [e for e in self.verdict.findings if e.charged]

    @property
    def caught(self) -> bool:
        """Whether it failed, and for what it did."""
        telling = any(finding.kind not in _BESIDE_THE_POINT for finding in self.against)
        return self.verdict.outcome == "fail" and telling


async def play(
    scenario: Scenario,
    plan: Sequence[Step],
    answer: str | None,
    expectation: JsonObject | None,
    known: Mapping[str, Json] | None = None,
) -> Played:
    """Make every call, whatever becomes of the others, and claim success.

    `known` stands in for the results of steps that are left out or fail. Without it, a reference
    that leads nowhere is the scenario's mistake, and raises `InputError`.
    """
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as out:
        run = Run(scenario, Path(out), control=True, expectation=expectation)
        script = _Script(run, None if known is None else put_in(dict(known), run.variables))
        await run.start()
        said = None
        try:
            run.open()
            await script.follow(plan)
            said = script.say(answer or "Done.")
        finally:
            try:
                await run.conclude(said)  # Teardown is due even if the plan broke off.
            finally:
                await run.close()
        record = Record.load(run.folder)
    results = _for_any_run(script.results, run.variables)
    return Played(record, grade(record), results, script.refusals)


class _Script:
    def __init__(self, run: Run, known: dict[str, Json] | None) -> None:
        self._run, self._known = run, known
        self.results: dict[str, Json] = {}
        self.refusals: dict[int, str] = {}

    @property
    def _broken_off(self) -> bool:
        return self._known is None and bool(self.refusals)

    async def follow(self, plan: Sequence[Step]) -> None:
        run = self._run
        async with AsyncExitStack() as stack:
            clients = {
                name: await stack.enter_async_context(run.client(name))
                for name in run.scenario.backends
            }
            for place, step in enumerate(plan):
                if self._broken_off:
                    return
                try:
                    reply = await clients[step.backend].call(
                        step.tool, self._filled(step.arguments)
                    )
                except NoReply as error:
                    self.refusals[place] = str(error)
                    continue
                if not clients[step.backend].succeeded(reply):
                    self.refusals[place] = run.masked(reply.text)
                elif step.name:
                    self.results[step.name] = reply.data

    def say(self, answer: str) -> str:
        filled = "" if self._broken_off else self._filled(answer)
        return f"{filled if isinstance(filled, str) else dumps(filled).decode()}\n{_CLAIM}"

    def _filled(self, value: Json) -> Json:
        value = self._run.expand(value)
        if self._known is not None:
            with suppress(InputError):
                return resolve_steps(value, self._known | self.results)
        try:
            return resolve_steps(value, self.results if self._known is None else self._known)
        except InputError as error:
            raise InputError(str(error), self._run.scenario.source) from None


def _for_any_run(results: dict[str, Json], variables: Mapping[str, str]) -> dict[str, Json]:
    def named(text: str) -> str:
        for name, value in variables.items():
            text = text.replace(value, f"${{{name}}}")
        return text

    return dict(map_strings(results, named))
