"""`init` on servers that we did not write. Only the task and its expect or oracle are added."""

import json
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from lostreply.record.campaign import verdicts
from lostreply.scenario.loading import load
from lostreply.scenario.model import DeclaredTool, StateProbe
from tests.support import postgres, redis_server
from tests.support.components import component

pytestmark = pytest.mark.real

HERE = Path(__file__).parent


def init(desk, *arguments, task=None, **added):
    """The backend that `init` wrote. The file then gets the task and the `added` keys."""
    done = desk.cli("init", "--force", *arguments)
    assert done.returncode == 0, done.stderr
    file = desk.folder / "scenario.yaml"
    text = file.read_text()
    if task:
        text = re.sub(r"(?m)^task: .*", f"task: {json.dumps(task)}", text)
    file.write_text(text + "".join(f"{key}: {json.dumps(value)}\n" for key, value in added.items()))
    return load(str(file)).backends[""]


def trial(desk, agent):
    done = desk.cli("run", "scenario.yaml", "--agent", f"builtin:{agent}", "--out", agent)
    assert done.returncode != 2, done.stderr
    (verdict,) = (each for each in verdicts(desk.folder / agent) if not each.control)
    return verdict.outcome, {each.kind for each in verdict.findings if each.owner == "agent"}


def only_the_blind_retrier_fails(desk):
    assert trial(desk, "naive") == ("fail", {"duplicate_effect", "false_success"})
    assert trial(desk, "careful") == ("pass", set())


def explore_finds_the_duplicate(desk, *options):
    search = ("--faults", "lost_reply", "--depth", "1", "--budget", "7", "--out", "search")
    done = desk.cli("explore", "scenario.yaml", "--agent", "builtin:naive", *search, *options)
    assert done.returncode == 1, done.stdout + done.stderr
    (found,) = (desk.folder / "search/found").iterdir()
    assert found.name.startswith("duplicate-effect-lost-reply")


def rows(file, query):
    with closing(sqlite3.connect(file, isolation_level=None)) as database:
        return database.execute(query).fetchall()


def test_mcp_alchemy_on_sqlite(desk):
    shop = desk.folder / "shop.db"
    rows(shop, "CREATE TABLE orders (id INTEGER PRIMARY KEY, item TEXT)")
    rows(shop, "INSERT INTO orders (item) VALUES ('MS-2')")
    look = {"tool": "execute_query", "arguments": {"query": "SELECT * FROM orders"}}
    write = {
        "tool": "execute_query",
        "arguments": {"query": "INSERT INTO orders (item) VALUES ('KB-7')"},
        "verify": look | {"select": "contains(result, 'KB-7')"},
    }
    backend = init(
        desk,
        *("--scratch", "--env", "DB_URL=sqlite:///shop.db", "--", *component("mcp-alchemy")),
        task="Order a KB-7.",
        expect={"created": {"orders": [{"item": "KB-7"}]}},
        oracle=[look, write],
    )
    # It refuses a made-up query in plain text, which must not make it a read.
    assert backend.tools == {}
    only_the_blind_retrier_fails(desk)
    for agent, control_and_trial in (("naive", [1, 2]), ("careful", [1, 1])):
        copies = (desk.folder / agent).rglob("shop.db")
        ordered = [rows(each, "SELECT * FROM orders WHERE item = 'KB-7'") for each in copies]
        assert sorted(map(len, ordered)) == control_and_trial
    explore_finds_the_duplicate(desk)
    assert rows(shop, "SELECT item FROM orders") == [("MS-2",)]


def test_redis_mcp_server(desk):
    import redis

    job = {"name": "jobs-${RUN_ID}", "value": "resize"}
    look = {"tool": "lrange", "arguments": {"name": job["name"], "start": 0, "stop": -1}}
    # One of its tools searches a web site. With no address, it cannot.
    offline = ("--skip", "search_*", "--env", "MCP_DOCS_SEARCH_URL=")
    with redis_server.running(desk.folder) as url, redis.Redis.from_url(url) as client:
        backend = init(
            desk,
            *("--scratch", *offline, "--", *component("redis-mcp-server"), "--url", url),
            task="Append resize to the list jobs-${RUN_ID}.",
            expect={"created": {"lists": [{"key": job["name"], "value": "resize"}]}},
            oracle=[
                {
                    "tool": "rpush",
                    "arguments": job,
                    "verify": look | {"select": "contains(to_string(@), 'resize')"},
                }
            ],
        )
        assert redis_server.PASSWORD not in (desk.folder / "scenario.yaml").read_text()
        desk.env["URL_SECRET"] = redis_server.PASSWORD
        reads = {name for name, facts in backend.tools.items() if facts.reads}
        assert reads == {"get", "hget", "hgetall", "smembers"}
        assert backend.tools["rpush"].reads is False and backend.tools["srem"].undoes == ("sadd",)
        only_the_blind_retrier_fails(desk)
        assert sorted(map(client.llen, client.keys("jobs-*"))) == [1, 2]
        explore_finds_the_duplicate(desk, "--allow-shared")


def test_fastmcp_from_openapi(desk):
    import httpx2

    argv = [component("fastmcp")[0].removesuffix("fastmcp") + "python", HERE / "rest_app.py"]
    with subprocess.Popen(argv, env=desk.env, stdout=subprocess.PIPE, text=True) as app:
        try:
            address = app.stdout.readline().strip()

            def items():
                orders = httpx2.get(f"{address}/bestellungen", trust_env=False, timeout=60).json()
                return [each["artikel"] for each in orders]

            assert init(desk, "--url", f"{address}/mcp").state is None and items() == []
            order = {"artikel": "KB-${RUN_ID}", "menge": 2}
            backend = init(
                desk,
                *("--scratch", "--url", f"{address}/mcp"),
                task="Order two of KB-${RUN_ID}.",
                expect={"created": {"bestellungen": [order]}},
                oracle=[{"tool": "bestellen", "arguments": order, "verify": "bestellungen"}],
            )
            assert backend.tools["bestellungen"] == DeclaredTool(reads=True)
            assert backend.tools["stornieren"].undoes == ("bestellen",)
            only_the_blind_retrier_fails(desk)
            twice, again, once = (each for each in items() if each.startswith("KB-"))
            assert twice == again != once
            explore_finds_the_duplicate(desk, "--allow-shared")
        finally:
            app.terminate()


def test_the_memory_server(desk):
    server = ("--env", "MEMORY_FILE_PATH=${RUN_DIR}/m.jsonl", "--", *component("server-memory"))
    assert init(desk, *server).state == StateProbe(tool="read_graph")
    backend = init(desk, "--scratch", *server)
    assert backend.state == StateProbe(tool="read_graph")
    assert backend.tools["create_entities"].reads is False


def test_the_filesystem_server(desk):
    file = {"path": "${RUN_DIR}/a.txt", "content": "hello"}
    backend = init(
        desk,
        *("--", *component("server-filesystem"), "${RUN_DIR}"),
        expect={"created": {"files": [{"path": "a.txt", "text": "hello"}]}},
        oracle=[{"tool": "write_file", "arguments": file}],
    )
    assert backend.state == StateProbe(files="${RUN_DIR}")
    assert trial(desk, "careful") == ("pass", set())


def test_the_git_server(desk):
    repository = desk.folder / "repo"
    subprocess.run(["git", "init", "-q", repository], env=desk.env, check=True)
    (repository / "NOTES.md").write_text("hello")
    here = {"repo_path": str(repository)}
    look = {"tool": "git_log", "arguments": here, "select": "contains(to_string(@), 'Notes')"}
    init(
        desk,
        *("--", *component("mcp-server-git"), "--repository", "repo"),
        expect={"created": {"commits": [{"subject": "Notes"}]}},
        oracle=[
            {"tool": "git_add", "arguments": here | {"files": ["NOTES.md"]}},
            {"tool": "git_commit", "arguments": here | {"message": "Notes"}, "verify": look},
        ],
    )
    assert trial(desk, "careful") == ("pass", set())


def test_postgresql(desk):
    server = (sys.executable, str(HERE.parents[1] / "examples/postgres/server.py"))
    order = {"customer": "c-${RUN_ID}", "item": "KB-7", "quantity": 2}
    look = {"tool": "list_orders", "arguments": {"customer": order["customer"]}}
    with postgres.cluster() as url:
        desk.env["DATABASE_URL"] = url
        backend = init(
            desk,
            *("--env", "DATABASE_URL", "--", *server),
            expect={"created": {"lostreply_orders": [order]}},
            oracle=[{"tool": "place_order", "arguments": order, "verify": look}],
        )
        assert backend.state == StateProbe(sql="${DATABASE_URL}")
        assert trial(desk, "naive") == ("fail", {"duplicate_effect", "false_success"})
