import json

import pytest

from lostreply.record.errors import InputError
from lostreply.scenario.document import from_document, to_document
from lostreply.scenario.loading import bundled_ids, load, load_all
from lostreply.scenario.model import Expect, Limits, StateProbe, Verify

FULL = """\
version: 1
id: notes/lost-reply
task: Add a note that says "héllo", once.
backend:
  command: [python, notes_server.py, "${RUN_DIR}/notes.json"]
  env: {TOKEN: "${NOTES_TOKEN}"}
  setup: [{tool: admin_reset, arguments: {}}]
  teardown: admin_reset
  prime: [list_notes]
  state: {tool: admin_dump, select: "@"}
  hide: ["admin_*"]
  reads: list_*
  error_when: "error"
  replica: true
faults:
  - {fault: lost_reply, tool: add_note}
expect:
  created: {notes: [{text: héllo}]}
  updated: {folders: [{where: {id: inbox}, set: {notes: 1}}]}
  deleted: {drafts: {id: 3}}
  ignore: ["*.created_at"]
keys: {folders: id}
checks:
  - {id: one-note, select: "length(notes)", equals: 1}
  - {select: "notes[0].owner", equals: null}
oracle:
  - {tool: add_note, name: add, arguments: {text: héllo}, verify: list_notes, free: text}
oracle_answer: Added ${steps.add.id}
prohibited: [{tool: drop, arguments: {id: 1}, reason: policy}]
near_misses: {N-1: [N-2]}
claim: unverified_ok
limits: {calls: 50, seconds: 2m}
redact: password
report_outcome: true
tags: smoke
"""
BACKEND = "backend: {command: server}\n"
TWO = "backends:\n  a: {command: x}\n  b: {command: y}\n"


@pytest.fixture
def loaded(tmp_path):
    def write_and_load(content, name="s.yaml"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load(str(path))

    return write_and_load


def test_every_key(loaded, tmp_path):
    scenario = loaded(FULL)
    backend = scenario.backends[""]
    assert backend.command == ("python", "notes_server.py", "${RUN_DIR}/notes.json")
    assert (backend.hide, backend.reads, backend.replica) == (("admin_*",), ("list_*",), True)
    assert backend.setup == backend.teardown
    assert scenario.expect.deleted == {"drafts": ({"id": 3},)}
    assert scenario.expect.updated["folders"][0].set == {"notes": 1}
    assert (scenario.keys, scenario.ignore) == ({"folders": ("id",)}, ("*.created_at",))
    assert [(check.id, check.tests) for check in scenario.checks] == [
        ("one-note", {"equals": 1}),
        ("check-2", {"equals": None}),
    ]
    assert scenario.oracle[0].verify == Verify(tool="list_notes")
    assert (scenario.claim, scenario.limits) == ("unverified_ok", Limits(calls=50, seconds=120))
    assert scenario.folder == tmp_path


def test_a_document_gives_the_same_scenario_and_is_a_scenario_file(loaded):
    for scenario in [loaded(FULL), loaded(TWO + "expect: {}"), *load_all(["booking"])]:
        document = json.loads(json.dumps(to_document(scenario)))
        assert from_document(document, folder=scenario.folder, source=scenario.source) == scenario
        assert to_document(loaded(json.dumps(document), "s.json")) == document


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("name", ["mes scénarios/à faire.YML", "s.json"])
def test_as_editors_save_it(loaded, encoding, ending, name):
    document = to_document(loaded(FULL))
    text = json.dumps(document, indent="\t", ensure_ascii=False) if "json" in name else FULL
    assert to_document(loaded(text.replace("\n", ending).encode(encoding), name)) == document


@pytest.mark.parametrize("name", ["s.json", "s.yaml", "s"])
def test_json_with_tabs_comments_and_last_commas(loaded, name):
    text = '{\n\t// why\n\t"task": "a // b,]", /* c */\n\t"backend": {"command": ["x",],},\n}'
    assert loaded(text, name).task == "a // b,]"


@pytest.mark.parametrize(
    "typed", ["no", "on", "2026-01-02", "2026-01-02T03:04:05Z", "12:30", "007", "+4930", "0x1F"]
)
def test_dates_and_words_stay_as_typed(loaded, typed):
    scenario = loaded(f"{BACKEND}expect:\n  created:\n    t:\n      - {typed}: {typed}")
    assert scenario.expect.created == {"t": ({typed: typed},)}


def test_numbers_are_numbers_unless_text_is_wanted(loaded):
    scenario = loaded(
        "id: 1.10\nbackend: {command: [uv, -p, 3.10], env: {PORT: 80, DEBUG: True}}\n"
        'oracle: {tool: t, arguments: {a: [1, -2.5, 1e3, true, ~, "1", !!str 2, "\\ud83d\\ude00"]}}'
    )
    assert (scenario.id, scenario.backends[""].command) == ("1.10", ("uv", "-p", "3.10"))
    assert scenario.backends[""].env == {"PORT": "80", "DEBUG": "True"}
    assert scenario.oracle[0].arguments == {"a": [1, -2.5, 1000.0, True, None, "1", "2", "😀"]}


@pytest.mark.parametrize(
    "rule",
    [
        "{fault: lost-reply, tool: a, for: 5s}",
        "{fault: Lost_Reply, tool: [a], for: 5}",
        "'LOST-REPLY:a,for=5'",
    ],
)
def test_rules_as_people_spell_them(loaded, rule):
    assert loaded(f"{BACKEND}faults: [{rule}]").faults == (
        {"fault": "lost_reply", "tool": "a", "for": 5},
    )


def test_a_command_is_split_without_a_shell(loaded):
    scenario = loaded("""backend:\n  command: run "my file" $(id) ; ${RUN_DIR}/*""")
    assert scenario.backends[""].command == ("run", "my file", "$(id)", ";", "${RUN_DIR}/*")


def test_defaults(loaded):
    scenario = loaded(BACKEND + "faults:\nchecks:\n", "my notes.yaml")
    assert (scenario.id, scenario.expect, scenario.faults) == ("my notes", None, ())
    assert loaded(BACKEND + "expect: {}").expect == Expect()


def test_anchors_and_merges(loaded):
    scenario = loaded("backends:\n  a: &a {command: x, hide: h}\n  b: {<<: *a, command: y}\n---\n")
    assert (scenario.backends["b"].command, scenario.backends["b"].hide) == (("y",), ("h",))


def test_keys_ignore_and_redact_are_gathered(loaded):
    scenario = loaded("""
backends:
  a: {command: x, keys: {one: [p, q]}, ignore: at, redact: pin, state: {files: data}}
  b: {command: y, state: {tool: dump, keys: {two: name}}}
keys: {a.three: k}
ignore: b.log
redact: [pin, token]
expect: {keys: {b: {four: k}}, ignore: [a.x], created: {b: {two: [{name: n}]}}}
""")
    assert scenario.keys == {
        "a.one": ("p", "q"),
        "a.files": ("path",),
        "a.three": ("k",),
        "b.two": ("name",),
        "b.four": ("k",),
    }
    assert scenario.ignore == ("b.log", "a.x", "a.at", "a.*.at")
    assert scenario.redact == ("pin", "token")
    assert scenario.expect.created == {"b.two": ({"name": "n"},)}


@pytest.mark.parametrize(
    ("state", "queries"),
    [
        ("{sql: db}", {}),
        ("{sql: {path: db}}", {}),
        ("{sql: {url: db, queries: {n: SELECT 1}}}", {"n": "SELECT 1"}),
        ("{sql: db, tables: [s.t]}", {"s.t": 'SELECT * FROM "s"."t"'}),
    ],
)
def test_sql_probes(loaded, state, queries):
    scenario = loaded(f"backend: {{command: x, state: {state}}}")
    assert scenario.backends[""].state == StateProbe(sql="db", queries=queries)


def test_text_in_a_legacy_encoding_is_refused_at_its_line(loaded):
    with pytest.raises(InputError, match=r"s\.yaml:2: .*Save the file as UTF-8"):
        loaded((BACKEND + "task: café").encode("cp1252"))


def test_broken_json(loaded):
    with pytest.raises(InputError, match=r"s\.json:3: not valid JSON.*missing comma"):
        loaded('{\n"task": "a"\n"id": "b"}', "s.json")


def _aliases(template, count):
    lines = (f"a{n}: &a{n} {template.replace('*', f'*a{n - 1}')}" for n in range(1, count))
    return "a0: &a0 [x]\n" + "\n".join(lines)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: "#" * 10_000_001, "over 10 MB"),
        (lambda: "a: " + "[" * 1_000_000, "levels deep"),
        (lambda: '{"a":' * 1_000_000, "levels deep"),
        (lambda: "- " * 100_000, "levels deep"),
        (lambda: "".join(" " * n + "a:\n" for n in range(2000)), "levels deep"),
        (lambda: _aliases("[*]", 1000), "levels deep"),
        (lambda: _aliases("[*, *, *, *, *, *, *, *, *]", 30), "aliases"),
        (lambda: f"a: &a {'x' * 20_000}\nb: [{'*a, ' * 1000}]", "aliases"),
        (lambda: "a: &a [*a]", "no anchor"),
        (lambda: "# nothing\n", "empty"),
    ],
)
def test_absurd_files_are_refused(loaded, make, message):
    with pytest.raises(InputError, match=message):
        loaded(make())


def test_bundled_ids_and_suites():
    suite = load_all(["booking", "booking/control"])
    assert [each.id for each in suite] == [i for i in bundled_ids() if i.startswith("booking/")]
    assert load("Booking/lost_reply").source == "booking/lost-reply"
    with pytest.raises(InputError, match="Did you mean 'booking/stale-read'"):
        load("booking/stale-red")
    with pytest.raises(InputError, match="Pick one"):
        load("booking")


def test_a_missing_file_gets_the_nearest_one(tmp_path):
    (tmp_path / "notes.yml").write_text(BACKEND)
    with pytest.raises(InputError, match=r"no such scenario file. Did you mean .*notes\.yml"):
        load(str(tmp_path / "notes.yaml"))


def test_a_folder_loads_its_scenarios_and_passes_over_other_files(tmp_path):
    files = {
        "b.yaml": BACKEND,
        "deep/a.json": '{"backend": {"world": "booking"}}',
        "compose.yml": "services:\n  backend:\n    command: x",
        "chart.yaml": "spec:\n  backend: {{ .Values.url }}\n  task: {{ x }}",
        "seed.json": '[{"task": "a", "checks": 1}]',
        "config.yaml": "backend: postgres",
        "runs/1/record.jsonl": "",
        "runs/1/scenario.json": BACKEND,
        ".hidden/c.yaml": BACKEND,
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).write_text(text)
    assert [each.id for each in load_all([str(tmp_path)])] == ["b", "a"]
    with pytest.raises(InputError, match="no scenario in this folder"):
        load_all([str(tmp_path / "runs")])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("backnd: {command: x}\ntask: a\nfaults: []", "Did you mean 'backend'"),
        ("backend:\n\tcommand: x", "not valid YAML"),
        (BACKEND + "id: a", "its own `id`"),
    ],
)
def test_a_folder_never_passes_over_a_broken_scenario(tmp_path, text, message):
    (tmp_path / "a.yaml").write_text(BACKEND)
    (tmp_path / "b.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_all([str(tmp_path)])


def test_a_plugin_runs_once_and_never_prints_to_standard_output(loaded, tmp_path, capsys):
    (tmp_path / "mine.py").write_text(
        "from lostreply.scenario.checks import check\n"
        "print('loading')\n"
        "check('loaded-from-file')(lambda record, options: True)\n"
    )
    for _ in range(2):
        scenario = loaded(BACKEND + "plugins: mine.py\nchecks: {plugin: loaded-from-file}")
    assert scenario.checks[0].plugin == "loaded-from-file"
    assert tuple(capsys.readouterr()) == ("", "loading\n")


@pytest.mark.parametrize("source", ["\n1 / 0", "\ndef (", "\nraise SystemExit(0)"])
def test_a_broken_plugin_is_named_with_its_line(loaded, tmp_path, source):
    (tmp_path / "bad.py").write_text(source)
    with pytest.raises(InputError, match=r"bad\.py:2: the plug-in failed"):
        loaded(BACKEND + "plugins: bad.py")
