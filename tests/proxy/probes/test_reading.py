import asyncio
import hashlib
import os
import sqlite3
import sys
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import psutil
import pytest

from lostreply.proxy.probes import ProbeError, read_state
from lostreply.record.calls import Reply
from lostreply.scenario.model import StateProbe
from tests.support import postgres


@pytest.fixture
def read(tmp_path):
    def reading(reply=None, env=None, earlier=None, unread=None, **probe):
        async def ask(*_):
            return reply or await asyncio.Future()

        given = {"call": ask, "read_resource": ask, "earlier": earlier, "unread": unread}
        return read_state(StateProbe(**probe), folder=tmp_path, env=env or {}, **given)

    return reading


def said(*texts, **more):
    return Reply({"content": [{"type": "text", "text": text} for text in texts], **more})


def python(source):
    return (sys.executable, "-S", "-c", source)


@pytest.mark.parametrize(
    ("reply", "state"),
    [
        (said("Two notes", structuredContent={"notes": [1, 2]}), {"notes": [1, 2]}),
        (said('{"notes": []}'), {"notes": []}),
        (said('{"a": 1}', structuredContent={"result": '{"a": 1}'}), {"a": 1}),
        (said("7", structuredContent={"result": "7"}), {"result": "7"}),
        (said('{\n"id": 1}', '{\n"id": 2}'), [{"id": 1}, {"id": 2}]),
        (said(), []),
    ],
)
async def test_a_tool(read, reply, state):
    assert await read(reply, tool="dump") == state


@pytest.mark.parametrize(
    ("reply", "select", "message"),
    [
        (said("Two notes"), None, "neither `structuredContent` nor JSON"),
        (said("{}", isError=True), None, "failed"),
        (Reply(error={"code": -32602, "message": "Unknown tool"}), None, "It said: Unknown tool"),
        (said(resultType="input_required"), None, "did not finish"),
        (said('{"notes": []}'), "ntoes", "found nothing. The data's keys are: notes"),
        (said('{"n": 1}'), "length(n)", "does not fit"),
        (None, None, "no answer in 0.01 s"),
    ],
)
async def test_a_tool_that_gives_no_state(read, reply, select, message):
    with pytest.raises(ProbeError, match=message):
        await read(reply, tool="dump", select=select, timeout=0.01)


@pytest.mark.parametrize(
    ("printed", "select", "state"),
    [
        (b'\xef\xbb\xbf{\r\n"a": [1]}\r\n', "a", [1]),
        ('{"a": "é"}'.encode("utf-16"), None, {"a": "é"}),
        ('{"a": "\u2028"}\n\n{"a": 2}\n'.encode(), None, [{"a": "\u2028"}, {"a": 2}]),
        (b'{"a": 1}\n', "to_array(@)", [{"a": 1}]),
        (b"", None, []),
    ],
)
async def test_a_command(read, printed, select, state):
    command = python(f"import sys; sys.stdout.buffer.write({printed!r})")
    assert await read(command=command, select=select) == state


async def test_a_command_runs_in_the_folder_with_the_environment_and_no_shell(read, tmp_path):
    source = "import json, os, sys; print(json.dumps([os.getcwd(), os.environ['A'], sys.argv[1]]))"
    state = await read(command=(*python(source), "$A; *"), env={"A": "1"})
    assert state == [str(tmp_path), "1", "$A; *"]


async def test_a_failed_command_is_quoted_without_secrets(read):
    source = "import os, sys; sys.exit(f'no: {os.environ[\"API_TOKEN\"]} {sys.argv[1]}')"
    with pytest.raises(ProbeError) as caught:
        await read(command=(*python(source), "db://me:hunter2@x"), env={"API_TOKEN": "t0k3n"})
    assert str(caught.value).endswith("status 1. It said: no: *** db://me:***@x")


@pytest.mark.parametrize(
    ("command", "message"),
    [(("no-such-program",), "cannot start"), (python("print('hi')"), "neither")],
)
async def test_a_command_that_gives_no_state(read, command, message):
    with pytest.raises(ProbeError, match=message):
        await read(command=command)


async def test_a_command_that_hangs_is_ended(read):
    await read(command=python("print('{}')"))  # The first command also starts the watchdog.
    before = set(psutil.Process().children())
    with pytest.raises(ProbeError, match="did not end"):
        await read(command=python("import time; time.sleep(600)"), timeout=0.1)
    assert set(psutil.Process().children()) <= before


@pytest.mark.parametrize(
    ("contents", "state"),
    [
        ([{"text": '{"a": [1]}'}], {"a": [1]}),
        ([{"blob": "eyJhIjogMX0="}, {"text": '{"a": 2}'}], [{"a": 1}, {"a": 2}]),
    ],
)
async def test_a_resource(read, contents, state):
    assert await read(Reply({"contents": contents}), resource="shop://all") == state


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (Reply(error={"code": -32002, "message": "No such"}), "It said: No such"),
        (Reply({"contents": [{"text": "Two notes"}]}), "neither JSON"),
        (Reply({"contents": [7]}), "neither JSON"),
        (None, "no answer in 0.01 s"),
    ],
)
async def test_a_resource_that_gives_no_state(read, reply, message):
    with pytest.raises(ProbeError, match=message):
        await read(reply, resource="shop://all", timeout=0.01)


@pytest.fixture(scope="module")
def site():
    pages = {
        "/rows": (200, {"Link": '</rows?page=2>; rel="next"'}, '[{"id": 1}]'),
        "/rows?page=2": (200, {}, '[{"id": 2}]'),
        "/leaves": (200, {"Link": '<https://127.0.0.1/rows>; rel="next"'}, "[]"),
        "/moved": (302, {"Location": "/rows"}, ""),
        "/page": (200, {}, "<html>"),
    }

    class Pages(BaseHTTPRequestHandler):
        def do_GET(self):
            sent = self.headers["Authorization"]
            known = sent in ("Bearer s3cr3t", "Basic bWU6cHc=")
            status, headers, body = pages[self.path] if known else (401, {}, f"Not {sent}")
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body.encode())

    with HTTPServer(("127.0.0.1", 0), Pages) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


async def test_a_url_is_read_to_its_last_page(read, site):
    rows = [{"id": 1}, {"id": 2}]
    assert await read(url=f"{site}/rows", headers={"Authorization": "Bearer s3cr3t"}) == rows
    assert await read(url=f"{site}/rows".replace("//", "//me:pw@")) == rows


@pytest.mark.parametrize(
    ("path", "token", "message"),
    [
        ("rows", "wr0ng", r"answered 401.*It said: Not Bearer \*\*\*$"),
        ("moved", "s3cr3t", "answered 302"),
        ("leaves", "s3cr3t", "another server"),
        ("page", "s3cr3t", "neither JSON"),
        ("rows", "s3cr3t\n", "cannot fetch"),
    ],
)
async def test_a_url_that_gives_no_state(read, site, path, token, message):
    with pytest.raises(ProbeError, match=message) as caught:
        await read(url=f"{site}/{path}", headers={"Authorization": f"Bearer {token}"})
    assert site not in str(caught.value)
    assert token.strip() not in str(caught.value)


async def test_several_by_name(read, tmp_path):
    probes = {"log": StateProbe(tool="dump"), "out": StateProbe(files=".")}
    state = await read(said('{"a": 1}'), probes=probes, earlier={"log": []})
    assert state == {"log": [{"a": 1}], "out": {"files": []}}
    with pytest.raises(ProbeError, match="in the probe 'log', the state tool"):
        await read(said("Two notes"), probes=probes)


async def test_files(read, tmp_path):
    (tmp_path / "d/sub").mkdir(parents=True)
    (tmp_path / "d/sub/é b.txt").write_bytes("é\r\n".encode())
    (tmp_path / "d/a.bin").write_bytes(b"\xff")
    assert await read(files="d") == {
        "files": [
            {"path": "a.bin", "size": 1, "sha256": hashlib.sha256(b"\xff").hexdigest()},
            {"path": "sub/é b.txt", "size": 4, "text": "é\r\n"},
        ]
    }


@pytest.mark.skipif(os.name != "posix", reason="needs pipes and links")
async def test_links_are_not_followed_and_pipes_not_opened(read, tmp_path):
    (tmp_path / "up").symlink_to("..")
    os.mkfifo(tmp_path / "pipe")
    assert await read(files=".") == {"files": [{"path": "up", "link": ".."}]}


@pytest.mark.parametrize(("kind", "empty"), [("files", {"files": []}), ("sql", {})])
async def test_a_missing_store_is_empty_only_in_the_scratch_folder(read, tmp_path, kind, empty):
    env = {"RUN_DIR": str(tmp_path / "run")}
    assert await read(env=env, **{kind: str(tmp_path / "run/store")}) == empty
    with pytest.raises(ProbeError, match="does not exist"):
        await read(env=env, **{kind: "store"})
    assert not list(tmp_path.iterdir())


@pytest.fixture
def notes(tmp_path):
    with closing(sqlite3.connect(tmp_path / "my #1.db")) as database:
        database.executescript("""
            PRAGMA journal_mode = WAL;
            CREATE TABLE "my notes" (id INTEGER PRIMARY KEY AUTOINCREMENT, data, size);
            INSERT INTO "my notes" VALUES (1, x'00ff', 9e999);
            CREATE VIRTUAL TABLE search USING fts5(text);
        """)
        yield database


@pytest.mark.parametrize("name", ["my #1.db", "sqlite:///my #1.db", "sqlite:///{}/my #1.db"])
async def test_sqlite(read, notes, tmp_path, name):
    notes.execute('INSERT INTO "my notes" VALUES (2, 0, 0)')  # Not committed, so not state.
    assert await read(sql=name.format(tmp_path)) == {
        "my notes": [{"id": 1, "data": "00ff", "size": "inf"}],
        "search": [],
    }


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ('DELETE FROM "my notes" RETURNING id', "readonly"),
        ("SELECT * FROM absent", "no such table"),
        ("SELECT 1 AS a, 2 AS a", "distinct names"),
        ("WITH n AS (SELECT 1 UNION ALL SELECT * FROM n) SELECT count(*) FROM n", "in 0.2 s"),
    ],
)
async def test_a_bad_sqlite_query_changes_nothing(read, notes, query, message):
    with pytest.raises(ProbeError, match=message):
        await read(sql="my #1.db", queries={"q": query}, timeout=0.2)
    assert notes.execute('SELECT id FROM "my notes"').fetchall() == [(1,)]


@pytest.mark.parametrize(
    ("schema", "unread"),
    [
        ("CREATE VIRTUAL TABLE find USING fts5(text, content='notes')", []),
        ("CREATE VIRTUAL TABLE find USING fts4(words, content='')", []),
        (
            """CREATE VIRTUAL TABLE find USING fts5(words);
            CREATE VIRTUAL TABLE terms USING fts5vocab(find, row);
            CREATE TRIGGER t AFTER INSERT ON notes
            BEGIN INSERT INTO "find" VALUES (new.text); END""",
            [],
        ),
        ("CREATE VIRTUAL TABLE find USING fts5(note UNINDEXED, text)", ["find"]),
        (
            # What an extension leaves in the file, as the probe cannot load one.
            """CREATE TABLE vec_chunks (vectors); PRAGMA writable_schema = ON;
            INSERT INTO sqlite_master VALUES
            ('table', 'vec', 'vec', 0, 'CREATE VIRTUAL TABLE vec USING vec0(e float[2])')""",
            ["vec", "vec_chunks"],
        ),
    ],
)
async def test_sqlite_leaves_out_indexes_and_what_needs_an_extension(
    read, tmp_path, schema, unread
):
    with closing(sqlite3.connect(tmp_path / "a.db")) as database:
        database.executescript(
            f"CREATE TABLE notes (text); {schema}; INSERT INTO notes VALUES ('a')"
        )
    found = {}
    assert await read(sql="a.db", unread=found) == {"notes": [{"text": "a"}]}
    assert list(found) == unread


async def test_another_database_is_refused_without_quoting_its_url(read):
    with pytest.raises(ProbeError, match="any other database") as caught:
        await read(sql="mysql://me:hunter2@127.0.0.1/db")
    assert "hunter2" not in str(caught.value)


async def test_the_missing_extra_is_named(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(ProbeError, match=r"lostreply\[postgres\]"):
        await read(sql="postgresql://127.0.0.1/db")


@pytest.fixture(scope="module")
def cluster():
    with postgres.cluster() as url:
        yield url


@pytest.fixture
def url(cluster, request):
    """Of a new database."""
    import psycopg

    with psycopg.connect(cluster, autocommit=True) as database:
        database.execute(f"CREATE DATABASE {request.node.name}")
    return cluster.removesuffix("postgres") + request.node.name


@pytest.mark.real
async def test_postgresql_rows_appear_once_with_all_their_digits(read, url):
    import psycopg

    with psycopg.connect(url) as database:
        database.execute("""
            CREATE TABLE parent (n numeric);
            CREATE TABLE child () INHERITS (parent);
            CREATE TABLE grandchild () INHERITS (child);
            INSERT INTO parent VALUES (0.100000000000000000);
            INSERT INTO child VALUES (12345678901234567.01);
            INSERT INTO grandchild VALUES (123456789012345678901234567890);
            CREATE TABLE parted (n int) PARTITION BY LIST (n);
            CREATE TABLE part PARTITION OF parted DEFAULT;
            INSERT INTO parted VALUES (1);
        """)
    own, wide, huge = {"n": 0.1}, {"n": "12345678901234567.01"}, {"n": int("1234567890" * 3)}
    everything = {"parent": [own], "child": [wide], "grandchild": [huge], "parted": [{"n": 1}]}
    assert await read(sql=url) == everything
    tables = {name: f'SELECT * FROM "{name}"' for name in ("parent", "child")}
    assert await read(sql=url, queries=tables) == {"parent": [own], "child": [wide, huge]}


@pytest.mark.real
async def test_postgresql_says_what_the_role_cannot_see(read, url):
    import psycopg

    with psycopg.connect(url) as database:
        database.execute(f"""
            CREATE ROLE reader LOGIN PASSWORD '{postgres.PASSWORD}';
            CREATE SCHEMA closed;
            CREATE TABLE closed.log AS SELECT 1 AS id;
            CREATE TABLE notes AS SELECT 1 AS id;
            CREATE TABLE guarded AS SELECT generate_series(1, 2) AS id;
            ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
            CREATE POLICY second ON guarded USING (id = 2);
            GRANT SELECT ON notes, guarded TO reader;
        """)
    url, unread = url.replace("tester", "reader"), {}
    assert await read(sql=url, unread=unread) == {"notes": [{"id": 1}]}
    assert list(unread) == ["closed.log", "guarded"]
    assert "row-level security" in unread["guarded"]
    asked = {"guarded": "SELECT * FROM guarded"}
    with pytest.raises(ProbeError, match="may see every row"):
        await read(sql=url, queries=asked)
    with pytest.raises(ProbeError, match="'guarded' can no longer be read"):
        await read(sql=url, earlier={"guarded": []})
    filtered = await read(sql=f"{url}?options=-crow_security%3Don", queries=asked)
    assert filtered == {"guarded": [{"id": 2}]}


@pytest.mark.real
async def test_postgresql(read, url):
    import psycopg

    with psycopg.connect(url, autocommit=True) as database:
        database.execute("""
            CREATE TABLE "Notes" (id int PRIMARY KEY, t numeric, at timestamptz, tags text[]);
            INSERT INTO "Notes" VALUES (2, NULL, NULL, NULL),
                (1, 1.50, '2026-01-02 03:00+01', '{é}');
            CREATE SCHEMA other;
            CREATE TABLE other.log (entry jsonb);
            CREATE FUNCTION wipe() RETURNS int LANGUAGE sql AS 'DELETE FROM "Notes" RETURNING id';
        """)
        rows = [
            {"id": 1, "t": 1.5, "at": "2026-01-02T02:00:00+00:00", "tags": ["é"]},
            {"id": 2, "t": None, "at": None, "tags": None},
        ]
        assert await read(sql=url) == {"Notes": rows, "other.log": []}
        assert await read(sql=f"{url}?options=-csearch_path%3Dother") == {"log": []}
        assert await read(sql=url, queries={"n": "SELECT '5%' AS p;"}) == {"n": [{"p": "5%"}]}
        with pytest.raises(ProbeError, match="read-only transaction"):
            await read(sql=url, queries={"n": "SELECT wipe()"})
        assert database.execute('SELECT count(*) FROM "Notes"').fetchone() == (2,)
        for password in ("hunter2", "hunter2%zz"):
            with pytest.raises(ProbeError, match="cannot connect") as caught:
                await read(sql=url.replace(postgres.PASSWORD, password))
            assert "hunter2" not in str(caught.value)
