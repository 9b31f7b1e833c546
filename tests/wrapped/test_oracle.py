"""`expect: oracle` and `audit` on real servers, and a task that needs no call."""

import json
import sys
from pathlib import Path

import pytest

from lostreply.experiments.audit.playing import play
from lostreply.runs.oracle import derive_expectation
from lostreply.scenario.loading import load
from lostreply.scenario.model import Step
from tests.support.components import component
from tests.wrapped.desk import notes

REPO = str(Path(__file__).parents[2] / "examples" / "git" / "repo.py")


async def outcomes(desk, backend, oracle, *plans, **more):
    desk.write(backend=backend, oracle=oracle, expect="oracle", **more)
    scenario = load(str(desk.folder / "s.json"))
    expectation = await derive_expectation(scenario)
    steps = ([Step(tool=e["tool"], arguments=e["arguments"]) for e in plan] for plan in plans)
    played = [await play(scenario, plan, None, expectation) for plan in steps]
    return [each.verdict.outcome for each in played]


@pytest.mark.real
async def test_a_commits_hash_is_generated_and_its_message_is_not(desk):
    folder = "${RUN_DIR}/repo"
    backend = {
        "command": [sys.executable, REPO, "serve", folder, *component("mcp-server-git")],
        "state": {"command": [sys.executable, REPO, "state", folder]},
    }

    def commit(message):
        return [
            {"tool": "git_add", "arguments": {"repo_path": folder, "files": ["NOTES.md"]}},
            {"tool": "git_commit", "arguments": {"repo_path": folder, "message": message}},
        ]

    right = commit("Notes of 2030-01-02 14:00")
    found = await outcomes(desk, backend, right, right, commit("Notes of 2030-01-03 14:00"))
    assert found == ["pass", "fail"]


@pytest.mark.real
async def test_free_wording_deep_in_an_entity(desk):
    backend = {
        "command": component("server-memory"),
        "env": {"MEMORY_FILE_PATH": "${RUN_DIR}/memory.jsonl"},
        "state": {"tool": "read_graph"},
    }

    def create(kind, *observations):
        entity = {"name": "Initech", "entityType": kind, "observations": list(observations)}
        arguments = {"entities": [entity]}
        return [
            {"tool": "create_entities", "arguments": arguments, "free": "entities.observations"}
        ]

    plans = create("firm", "Sells", "Is old"), create("person", "Makes software")
    assert await outcomes(desk, backend, create("firm", "Makes software"), *plans) == [
        "pass",
        "fail",
    ]


@pytest.mark.real
async def test_free_wording_frees_only_its_part_of_a_file(desk):
    path = "${RUN_DIR}/log.md"
    text = "Opened 2020-01-01 10:00:00\nTODO\n"
    backend = {
        "command": [*component("server-filesystem"), "${RUN_DIR}"],
        "setup": [{"tool": "write_file", "arguments": {"path": path, "content": text}}],
        "state": {"files": "${RUN_DIR}"},
    }

    def edit(old, new):
        arguments = {"path": path, "edits": [{"oldText": old, "newText": new}]}
        return {"tool": "edit_file", "arguments": arguments, "free": "edits[0].newText"}

    right, backdated = edit("TODO", "It is all paid."), edit("10:00:00", "09:00:00")
    found = await outcomes(desk, backend, [edit("TODO", "Paid")], [right], [right, backdated], [])
    assert found == ["pass", "fail", "fail"]


def test_a_refusal_passes_through_serve_and_finish(desk):
    checks = [{"of": "answer", "contains": "policy"}]
    desk.write(backend=notes(), expect={}, checks=checks)
    with desk.serve():
        pass
    done = desk.cli("finish", "--run", "r", "--out", "out", "--answer", "That is against policy.")
    (verdict,) = desk.folder.glob("out/*/verdict.json")
    assert (done.returncode, json.loads(verdict.read_bytes())["calls"]) == (0, 0)
