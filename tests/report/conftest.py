import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from click.testing import CliRunner

from lostreply.agents.base import AgentResult
from lostreply.agents.scripted import builtin
from lostreply.cli import cli
from lostreply.experiments.campaign.executor import run_campaign
from lostreply.experiments.campaign.plan import Plan
from lostreply.scenario.loading import load, load_all
from tests.support.hostile import HOSTILE


def _campaign(out, agent, scenarios, **plan):
    agent = builtin(f"builtin:{agent}") if isinstance(agent, str) else agent
    scenarios = load_all([scenarios]) if isinstance(scenarios, str) else scenarios
    work = run_campaign(Plan(scenarios=scenarios, agent=agent, **plan), out)
    with ThreadPoolExecutor() as apart:  # Playwright may have this thread's event loop.
        apart.submit(asyncio.run, work).result()
    return out


@pytest.fixture(scope="session")
def campaign():
    return _campaign


@pytest.fixture(scope="session")
def both(tmp_path_factory):
    """Real campaigns of the two reference scripts. Copy them before changing anything."""
    out = tmp_path_factory.mktemp("both")
    for agent in ("naive", "careful"):
        _campaign(out / agent, agent, "booking", trials=2)
    return out


class Hostile:
    evidence = "unknown"

    def describe(self):
        return {"name": f"agent {HOSTILE}"}

    async def act(self, assignment):
        async with assignment.connect("") as client:
            await client.call("list_bookings", {})
            meeting = {"customer_id": "C-101", "slot": "2030-03-12T14:00", "title": HOSTILE}
            for _ in range(2):
                await client.call("reserve_meeting", meeting)
            await client.call(HOSTILE, {HOSTILE: HOSTILE})
        return AgentResult(answer=f'{HOSTILE}\ud800\n{{"status": "success"}}', model=HOSTILE)


@pytest.fixture(scope="session")
def hostile(tmp_path_factory):
    """Real runs in which every name, argument, payload and answer is hostile."""
    scenario = replace(
        load("booking/lost-reply"),
        id=f"id {HOSTILE}",
        task=HOSTILE,
        tags=(f"rung:{HOSTILE}", HOSTILE),
        faults=({"fault": "inject", "payload": HOSTILE},),
    )
    out = tmp_path_factory.mktemp("hostile")
    _campaign(out / "base", "careful", [scenario], trials=2)
    _campaign(out / "candidate", Hostile(), [scenario], trials=2)
    return out


@pytest.fixture(scope="session")
def lostreply():
    def invoke(*arguments):
        return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)

    return invoke
