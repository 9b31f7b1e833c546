"""One run of one agent on one scenario, from a fresh backend to a verdict."""

from __future__ import annotations

import asyncio
import hashlib
import re
from collections.abc import Awaitable
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from typing import TypeVar

from lostreply.agents.base import Agent, AgentResult, Assignment, task_for_agent
from lostreply.experiments.endpoint import Endpoint
from lostreply.experiments.reading import read_answer, reader_of
from lostreply.experiments.record_copy import RecordCopy
from lostreply.experiments.user import ScriptedUser
from lostreply.record.errors import InputError
from lostreply.record.jsonio import JsonObject, dumps
from lostreply.record.verdict import VERDICT_FILE, Verdict
from lostreply.runs.oracle import derive_expectation
from lostreply.runs.run import Run
from lostreply.scenario.model import Backend, Scenario
from lostreply.scenario.variables import referenced

T = TypeVar("T")

_QUOTED = 1000
"""How many characters of an agent's error go into the record."""


def derived_seed(*parts: str | int) -> int:
    """The same on every machine. It fits a double, so that any reader of JSON keeps it exact."""
    return int.from_bytes(hashlib.sha256(dumps(parts)).digest()[:6])


async def run_trial(
    scenario: Scenario,
    agent: Agent,
    out: Path,
    *,
    seed: int = 0,
    control: bool = False,
    run_id: str | None = None,
    labels: JsonObject | None = None,
    expectation: JsonObject | None = None,
    endpoint: Endpoint | None = None,
    port: int | None = None,
    allow_shared: bool = False,
) -> Verdict:
    """Run `agent` once, within `scenario.limits`. The run's folder is `out / verdict.run`.

    For many trials, derive `expectation` once (it is needed for `expect: oracle` alone) and share
    one `endpoint`; without it, `port` fixes the URL. If this is cancelled or raises, the record
    ends as `abandoned`, with no verdict.
    """
    reader = reader_of(scenario)
    if expectation is None and scenario.expect == "oracle":
        expectation = await derive_expectation(scenario, allow_shared=allow_shared)
    labels = {"evidence": agent.evidence, "agent": agent.describe()["name"], **(labels or {})}
    copy = RecordCopy()
    run = Run(
        scenario,
        out,
        seed=seed,
        control=control,
        run_id=run_id,
        labels=labels,
        expectation=expectation,
        watchers=[copy.listener],
        tokens=getattr(getattr(agent, "program", agent), "secrets", ()),
    )
    user = ScriptedUser(run, lambda: copy.has("fault"))
    assignment, connected = None, None
    try:
        await run.start()
        run.open()
        async with AsyncExitStack() as stack:
            endpoint = endpoint or await stack.enter_async_context(Endpoint(port))
            assignment = _assignment(scenario, run, seed, endpoint, stack, user)
            if endpoint.port:  # An agent that knows this URL does not ask for it.
                await assignment.urls()
            result = await _within_limits(agent, assignment, run, scenario.limits.seconds)
            connected = None if copy.has("request") else endpoint.was_reached(run)
            if result.answer is None or result.failure:
                endpoint.expect_strays()
        if reader and not (result.exit_status or result.failure):  # A crash's output is no answer.
            copy.restore(run)
            await read_answer(reader, run, result.answer)
    except BaseException:
        spent = _facts(assignment.so_far) if assignment else None
        await _to_the_end(_abandon(run, spent))
        raise
    if result.problem:
        run.problem(*result.problem)
    user.check_last(result)
    facts = _facts(result) | _how_it_stopped(result, connected, run)
    return await _to_the_end(_finish(run, copy, result.answer, facts))


async def _finish(run: Run, copy: RecordCopy, answer: str | None, facts: JsonObject) -> Verdict:
    copy.restore(run)
    verdict = await run.finish(answer, agent=facts)
    if copy.restore(run):
        verdict = run.grade()
    assert verdict is not None
    return verdict


async def _abandon(run: Run, spent: JsonObject | None) -> None:
    await run.finish(reason="abandoned", agent=spent)
    (run.folder / VERDICT_FILE).unlink(missing_ok=True)


async def _to_the_end(work: Awaitable[T]) -> T:
    """Put off a cancellation until `work` is done: a run that is paid for must not be lost."""
    task = asyncio.ensure_future(work)
    cancelled = None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled and not task.cancelled() and not task.exception():
        raise cancelled
    return task.result()


async def _within_limits(
    agent: Agent, assignment: Assignment, run: Run, seconds: float | None
) -> AgentResult:
    acting = asyncio.create_task(agent.act(assignment))
    over_budget = asyncio.create_task(run.until_over_budget())
    try:
        done, _ = await asyncio.wait(
            [acting, over_budget], timeout=seconds, return_when=asyncio.FIRST_COMPLETED
        )
    finally:
        over_budget.cancel()
        if acting.cancel():
            await _to_the_end(asyncio.wait([acting]))
    if not done:
        run.problem("time_limit", "budget", f"The agent was stopped after {seconds:g} seconds.")
    try:
        return assignment.so_far if acting.cancelled() else acting.result()
    except InputError as error:
        run.problem("agent_not_started", "environment", str(error))
        raise


def _facts(result: AgentResult) -> JsonObject:
    facts = {
        "exit_status": result.exit_status,
        "usage": result.usage,
        "cost_usd": result.cost_usd,
        "model": result.model,
    }
    return result.details | {name: value for name, value in facts.items() if value is not None}


def _how_it_stopped(result: AgentResult, connected: bool | None, run: Run) -> JsonObject:
    """What grading needs in order to tell an agent that broke down from one that did badly."""
    failure = run.masked(result.failure or "")[:_QUOTED]
    facts: JsonObject = {"asks": result.asks, "failure": failure}
    if result.exit_status or failure or connected is False:
        facts["stderr"] = run.masked(result.stderr).strip()[-_QUOTED:]
    facts = {name: value for name, value in facts.items() if value}
    return facts if connected is None else facts | {"connected": connected}


def _assignment(
    scenario: Scenario,
    run: Run,
    seed: int,
    endpoint: Endpoint,
    stack: AsyncExitStack,
    user: ScriptedUser,
) -> Assignment:
    known: dict[str, str] = {}

    async def urls() -> dict[str, str]:
        if not known:
            known.update(await endpoint.add(run))
            stack.callback(endpoint.remove, run)
        return dict(known)

    def keep(name: str, text: str) -> None:
        (run.folder / name).write_bytes(run.masked(text).encode("utf-8", "replace"))

    plan, plan_answer = run.expand((scenario.oracle, scenario.oracle_answer))
    clients = [each.oauth_client for each in scenario.backends.values()]
    return Assignment(
        task=task_for_agent(run.task, claim_request=scenario.claim_request),
        servers={name: name or server_name(each) for name, each in scenario.backends.items()},
        urls=urls,
        connect=partial(endpoint.client, run),
        traceparent=run.traceparent,
        keep=keep,
        reply_to=user.reply_to,
        private=tuple(filter(None, (run.folder, scenario.file))),
        withheld=frozenset(referenced([each.client_secret for each in clients if each])),
        # A shared backend remembers the idempotency keys that a script sent it last time.
        seed=derived_seed(seed, run.id if scenario.shared else "agent"),
        plan=plan,
        plan_answer=plan_answer,
        prohibited=scenario.prohibited,
        near_misses=scenario.near_misses,
    )


def server_name(backend: Backend) -> str:
    """Clients put this in the tool names that a model reads, so it is never the scenario's."""
    words = [backend.world] if backend.world else []
    for argument in backend.command or ():
        words += re.findall(r"[\w-]*(?:server|mcp)[\w-]*", re.split(r"[/\\]", argument)[-1])
    return re.sub(r"[^A-Za-z0-9_-]", "-", words[0]).strip("-")[:32] if words else "tools"
