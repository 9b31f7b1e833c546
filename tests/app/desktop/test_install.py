"""What `install` and `uninstall` do to the file."""

import codecs
import json
import os
import shutil
import sys

import click
import pytest

from lostreply.desktop.jsonc import parse
from lostreply.record import platform
from lostreply.record.errors import InputError

SCENARIO = "booking/lost-reply"
SECRET = "s3cret-of-this-test"
COMMENTED = f"""// My servers.
{{
\t"inputs": [{{"id": "key", "type": "promptString"}},], /* kept */
\t"servers": {{ // by name
\t\t"notes": {{
\t\t\t"command": "node", // pinned
\t\t\t"args": [
\t\t\t\t"notes.js", // the script
\t\t\t\t"${{workspaceFolder}}",
\t\t\t],
\t\t\t"cwd": "/srv/caf\\u00e9",
\t\t\t"env": {{"TOKEN": "{SECRET}"}},
\t\t}},
\t\t"bare": {{"command": "bare-server"}},
\t\t"remote": {{
\t\t\t"type": "http",
\t\t\t"url": "https://example.com/{SECRET}/mcp",
\t\t\t"headers": {{"Authorization": "Bearer {SECRET}", "X-Key": "${{input:key}}"}},
\t\t\t"gallery": true
\t\t}} // last
\t}},
}}
"""


def read(file):
    return parse(file.read_text("utf-8")).value


@pytest.fixture
def config(home):
    file = home / "mcp.json"
    file.write_text(COMMENTED, "utf-8")
    return file


@pytest.mark.skipif(sys.platform != "linux", reason="These are Linux's places.")
@pytest.mark.parametrize(
    ("client", "file", "key"),
    [
        ("claude-desktop", ".config/Claude/claude_desktop_config.json", "mcpServers"),
        ("claude-code", ".claude.json", "mcpServers"),
        ("cursor", ".cursor/mcp.json", "mcpServers"),
        ("vscode", ".config/Code/User/mcp.json", "servers"),
    ],
)
def test_each_client_gets_a_server_named_after_the_world(client, file, key, home, lostreply):
    said = lostreply("install", client, SCENARIO, "--yes")
    [(name, entry)] = json.loads((home / file).read_bytes())[key].items()
    assert (name, entry["command"]) == ("booking", sys.executable)
    assert entry.get("type") == (None if client == "claude-desktop" else "stdio")
    assert "Alder Dental" in said
    assert "lostreply finish --run booking-" in said
    assert "has this already" in lostreply("install", client, SCENARIO, "--yes")
    assert not list(home.rglob("*.bak"))
    lostreply("uninstall", client, "--yes")
    assert (home / file).read_bytes() == b"{}\n"
    assert "nothing of ours" in lostreply("uninstall", client, "--yes")


@pytest.mark.parametrize(
    "what", [[SCENARIO], *(["--wrap", n] for n in ("notes", "bare", "remote"))]
)
@pytest.mark.parametrize(
    ("mark", "encoding", "newline"),
    [(b"", "utf-8", "\n"), (codecs.BOM_UTF8, "utf-8", "\r\n"), (b"\xff\xfe", "utf-16-le", "\r\n")],
)
def test_the_rest_is_kept_and_comes_back_byte_for_byte(
    what, mark, encoding, newline, home, lostreply
):
    original = mark + COMMENTED.replace("\n", newline).encode(encoding)
    target, link = home / "dotfiles.json", home / "mcp.json"
    target.write_bytes(original)
    target.chmod(0o664)
    link.symlink_to(target.name)
    said = lostreply("install", "vscode", *what, "--fault", "delay", "--config", link, "--yes")
    data = target.read_bytes()
    assert data != original
    assert data.startswith(mark)
    assert (link.is_symlink(), target.stat().st_mode & 0o777) == (True, 0o664)
    text = data[len(mark) :].decode(encoding)
    assert text.count("\n") == text.count(newline)
    for comment in ("My servers", "kept", "by name", "pinned", "the script", "last", "caf\\u00e9"):
        assert comment in text
    assert SECRET not in said
    servers = parse(text).value["servers"]
    assert all(SECRET not in " ".join(each.get("args", [])) for each in servers.values())
    [backup] = home.glob("*.bak")
    assert (backup.read_bytes(), backup.stat().st_mode & 0o777) == (original, 0o600)
    lostreply("install", "vscode", *what, "--fault", "delay", "--config", link, "--yes")
    assert target.read_bytes() == data
    lostreply("install", "vscode", *what, "--fault", "rate_limit", "--config", link, "--yes")
    assert "delay" not in target.read_bytes().decode(encoding)
    lostreply("uninstall", "--config", link, "--yes")
    assert target.read_bytes() == original


@pytest.mark.parametrize(
    "text", ["{}", '{"theme":1}', '{"mcpServers": {}}', '{\n  "mcpServers": {\n  }\n}\n']
)
def test_a_list_that_we_made_or_filled_goes_again(text, config, lostreply):
    config.write_text(text, "utf-8")
    lostreply("install", "--config", config, SCENARIO, "--yes")
    lostreply("install", "--config", config, "backoffice/order-phantom", "--yes")
    assert set(json.loads(config.read_bytes())["mcpServers"]) == {"booking", "backoffice"}
    lostreply("uninstall", "--config", config, "booking", "--yes")
    assert set(read(config)["mcpServers"]) == {"backoffice"}
    lostreply("uninstall", "--config", config, "--yes")
    assert config.read_text("utf-8") == text


@pytest.mark.parametrize("receipt", ["kept", "lost"])
def test_edits_made_since_survive(receipt, config, home, lostreply):
    expected = read(config)
    for name in expected["servers"]:
        lostreply("install", "--config", config, "--wrap", name, "--fault", "delay", "--yes")
    assert read(config)["servers"]["notes"]["cwd"] == "/srv/café"
    rewritten = read(config) | {"theme": "dark"}
    rewritten["servers"]["other"] = expected["servers"]["other"] = {"command": "other"}
    config.write_text(json.dumps(rewritten, sort_keys=True).replace(SECRET, "rotated"), "utf-8")
    if receipt == "lost":
        shutil.rmtree(platform.data_folder())
    lostreply("uninstall", "--config", config, "--yes")
    expected = json.loads(json.dumps(expected).replace(SECRET, "rotated"))
    assert read(config) == expected | {"theme": "dark"}


def test_it_shows_the_change_and_asks(config, home, lostreply):
    argv = ["install", "--config", config, "--wrap", "bare"]
    said = lostreply(*argv, input="n\n", status=1)
    assert '-   "command": "bare-server"' in said
    with pytest.raises(InputError, match="--yes"):
        lostreply(*argv)
    assert (list(home.iterdir()), config.read_text("utf-8")) == ([config], COMMENTED)
    lostreply(*argv, input="y\n")
    assert read(config)["servers"]["bare"]["args"][-2:] == ["--", "bare-server"]


def test_what_the_client_writes_while_we_ask_is_kept(config, lostreply, monkeypatch):
    def meanwhile(_):
        return config.write_text(COMMENTED.replace("promptString", "pickString"), "utf-8")

    monkeypatch.setattr(click, "confirm", meanwhile)
    lostreply("install", "--config", config, SCENARIO)
    assert read(config)["inputs"][0]["type"] == "pickString"
    assert "booking" in read(config)["servers"]


def test_claude_code_s_server_for_this_project_is_the_one_wrapped(home, lostreply):
    listed = {"mcpServers": {"db": {"type": "stdio", "command": "db", "args": [], "env": {}}}}
    document = listed | {"projects": {str(home): listed, str(home / "other"): listed}}
    file = home / ".claude.json"
    file.write_text(json.dumps(document, indent=2), "utf-8")
    lostreply("install", "claude-code", "--wrap", "db", "--yes")
    now = json.loads(file.read_bytes())
    assert now["projects"].pop(str(home))["mcpServers"]["db"]["command"] == sys.executable
    assert now == listed | {"projects": {str(home / "other"): listed}}
    lostreply("uninstall", "claude-code", "--yes")
    assert file.read_text("utf-8") == json.dumps(document, indent=2)


def test_an_sse_entry_is_wrapped_and_comes_back_as_it_was(home, lostreply):
    document = {"mcpServers": {"old": {"type": "sse", "url": "http://127.0.0.1:1/sse"}}}
    file = home / ".claude.json"
    file.write_text(json.dumps(document), "utf-8")
    lostreply("install", "claude-code", "--wrap", "old", "--yes")
    entry = read(file)["mcpServers"]["old"]
    assert (entry["type"], *entry["env"].values()) == ("stdio", "http://127.0.0.1:1/sse")
    lostreply("uninstall", "claude-code", "--yes")
    assert read(file) == document


def test_variables_backends_and_the_claim_of_a_scenario_file(home, lostreply, monkeypatch):
    backends = {"a": {"world": "booking"}, "b": {"command": ["b"], "env": {"T": "${B_TOKEN}"}}}
    scenario = {"version": 1, "id": "mine", "task": "Do.", "backends": backends}
    (home / "s.json").write_text(json.dumps(scenario), "utf-8")
    with pytest.raises(InputError, match="B_TOKEN is not set"):
        lostreply("install", "cursor", "s.json", "--yes")
    monkeypatch.setenv("B_TOKEN", SECRET)
    for client, value in {"cursor": "${env:B_TOKEN}", "claude-desktop": SECRET}.items():
        assert SECRET not in lostreply("install", client, "s.json", "--yes")
        entry = read(platform.client_config(client))["mcpServers"]["b"]
        assert entry["env"]["B_TOKEN"] == value
        assert all(map(os.path.isabs, entry["env"]["PATH"].split(os.pathsep)))
        assert str(home / "s.json") in entry["args"]
        assert "--report-outcome" not in entry["args"]
    scenario |= {"claim": "required", "backends": {"a": backends["a"]}}
    (home / "s.json").write_text(json.dumps(scenario), "utf-8")
    lostreply("install", "cursor", "s.json", "--yes")
    [entry] = read(platform.client_config("cursor"))["mcpServers"].values()
    assert "--report-outcome" in entry["args"]


def listing(**servers):
    return json.dumps({"mcpServers": servers}).encode()


@pytest.mark.parametrize(
    ("content", "argv", "message"),
    [
        (b'{\n"mcpServers": {]', [SCENARIO], r"mcp.json:2: .*was not changed"),
        (b'{"a": "\xe9"}', [SCENARIO], "not UTF-8"),
        (b"[]", [SCENARIO], "JSON object"),
        (b'{"mcpServers": []}', [SCENARIO], "not an object"),
        (b'{"mcpServers": {}, "mcpServers": {}}', [SCENARIO], "given twice"),
        (listing(booking={"command": "mine"}), [SCENARIO], "another --name"),
        (listing(notes={"command": "a"}), ["--wrap", "note"], "Did you mean 'notes'"),
        (listing(a={"type": "ws", "url": "http://127.0.0.1/"}), ["--wrap", "a"], "Streamable"),
        (listing(a={"url": "http://127.0.0.1/", "oauth": {"a": 1}}), ["--wrap", "a"], "signs in"),
        (listing(a={"command": "a", "args": "b"}), ["--wrap", "a"], "list of strings"),
        (listing(a={"command": "lostreply", "args": ["serve"]}), ["--wrap", "a"], "already"),
        (listing(a=None), ["--wrap", "a"], "JSON objects"),
        (listing(a={"command": "a"}), ["--wrap", "a", "--fault", "lost_repl"], "lost_reply"),
        (b"{}", ["--wrap", "a"], "lists no servers"),
        (b"{}", ["booking/lost-repl"], "Did you mean"),
        (b"{}", [SCENARIO, "--fault", "delay:reserve_meting"], "reserve_meeting"),
        (b"{}", [SCENARIO, "--wrap", "a"], "either"),
        (b"{}", [], "either"),
    ],
)
def test_a_refusal_leaves_everything_untouched(content, argv, message, config, home, lostreply):
    config.write_bytes(content)
    with pytest.raises(InputError, match=message):
        lostreply("install", "cursor", *argv, "--config", config, "--yes")
    assert (list(home.iterdir()), config.read_bytes()) == ([config], content)


def test_an_entry_that_the_user_wrote_is_not_ours(config, lostreply):
    content = listing(a={"command": "python", "args": ["-m", "lostreply", "serve", SCENARIO]})
    config.write_bytes(content)
    assert "nothing of ours" in lostreply("uninstall", "--config", config, "--yes")
    assert config.read_bytes() == content


@pytest.mark.parametrize("client", [["vscode"], []])
@pytest.mark.parametrize("name", [".mcp.json", "mcp-config.json"])
def test_a_portable_file_gets_its_own_format(home, lostreply, monkeypatch, client, name):
    monkeypatch.setenv("NOTES_KEY", SECRET)
    backend = {"url": "http://127.0.0.1:9/mcp", "headers": {"X-Key": "${NOTES_KEY}"}}
    (home / "s.json").write_text(json.dumps({"id": "s", "task": "Go.", "backend": backend}))
    lostreply("install", *client, "s.json", "--name", "notes", "--config", name, "--yes")
    assert list(read(home / name)) == ["mcpServers"]
    assert read(home / name)["mcpServers"]["notes"]["env"] == {"NOTES_KEY": "${NOTES_KEY}"}


@pytest.mark.parametrize("receipt", [True, False])
@pytest.mark.parametrize(
    "rules",
    [
        {},
        {"sandbox": {"network": {"allowedDomains": ["example.com"]}}},
        {"sandbox": {"filesystem": {"allowWrite": ["${workspaceFolder}"], "denyRead": ["/a"]}}},
    ],
)
def test_a_sandboxed_entry_may_record_until_it_is_unwrapped(home, lostreply, rules, receipt):
    before = {"servers": {"notes": {"command": "notes", "sandboxEnabled": True} | rules}}
    file = home / "mcp.json"
    file.write_text(json.dumps(before))
    for out in ("first", "second"):
        said = lostreply("install", "--config", file, "--wrap", "notes", "--out", out, "--yes")
    own = rules.get("sandbox", {}).get("filesystem", {}).get("allowWrite", [])
    allowed = read(file)["servers"]["notes"]["sandbox"]["filesystem"]["allowWrite"]
    assert allowed == [str(home / "second"), *own]
    assert (home / "second").is_dir() and "outside the sandbox" in said
    if not receipt:
        shutil.rmtree(platform.data_folder())
    lostreply("uninstall", "--config", file, "--yes")
    assert read(file) == before
