"""`login` and `logout`, what they store, and the commands that use a login."""

import json
import sys
from pathlib import Path

import pytest

from lostreply.runs.logins import TokenFile, is_logged_in
from tests.oauth.conftest import SECRET
from tests.support.relay import GREETING, call, request

pytestmark = pytest.mark.real


def test_a_login_is_private_serves_a_url_and_is_revoked_by_logout(cli, rig, issuer, server, home):
    assert cli("login", server.url).status == 0
    assert issuer.grants == ["authorization_code"]
    if sys.platform != "win32":
        file = TokenFile.of_login(server.url).path
        assert [each.stat().st_mode & 0o077 for each in (file, *file.parents[:2])] == [0, 0, 0]
    client = rig.stdio("--url", server.url).greet()
    assert "result" in client.ask(call(1, "add", {"text": "a"}))
    token = server.tokens[-1]
    assert "revoked and deleted" in cli("logout", f"{server.url}/").out
    assert not issuer.about(token)["active"] and not list(home.rglob("*.json"))
    assert "not available" in client.ask(call(2, "add", {"text": "b"}))["error"]["message"]
    assert "no login" in cli("logout", server.url).out
    assert cli("login", server.url).status == 0  # The running proxy takes it up.
    assert "result" in client.ask(call(3, "add", {"text": "c"}))
    assert [each["text"] for each in server.server.notes] == ["a", "c"]


def test_a_declined_login_stores_none_and_keeps_an_earlier_one(cli, issuer, server):
    issuer.set(declines=True)
    declined = cli("login", server.url)
    assert (declined.status, "access_denied" in declined.err) == (2, True)
    assert not is_logged_in(server.url)
    issuer.set(declines=False)
    cli("login", server.url)
    issuer.set(declines=True)
    assert cli("login", server.url).status == 2
    assert "oauth: login" in cli("init", "--url", server.url, "-o", "-").out


def test_a_registered_clients_secret_goes_only_to_an_issuer_that_the_user_named(
    cli, issuer, server
):
    login = ("login", server.url, "--client-id", "ci", "--client-secret-from", "CI_WORD")
    login += ("--redirect-uri", "http://127.0.0.1:0/callback", "--scope", "notes admin")
    asked = cli(*login)
    assert (asked.status, issuer.url in asked.err, issuer.grants) == (2, True, [])
    assert "admin" in cli(*login, "--issuer", issuer.url).out
    cli("init", "--url", server.url, "-o", "-")
    server.expire_tokens()
    assert cli("init", "--url", server.url, "-o", "-").status == 0
    assert issuer.grants == ["authorization_code", "refresh_token"]


def test_a_login_serves_no_other_url_and_can_be_turned_off(cli, protected):
    server, other = protected(), protected()
    cli("login", server.url)
    for options in ([other.url], [f"{server.url}/other"], [server.url, "--oauth", "none"]):
        refused = cli("init", "-o", "-", "--url", *options)
        assert refused.status == 2
        assert "lostreply login URL" in refused.err and "--header" in refused.err
    assert not [each for each in server.seen + other.seen if "authorization" in each[1]]


def test_a_login_that_nobody_asked_for_gives_way_to_a_clients_own_token(cli, rig, issuer, server):
    form = {"grant_type": "client_credentials", "resource": server.url, "scope": "notes"}
    own = issuer.http.post("/token", data=form, auth=("ci", SECRET)).json()["access_token"]
    cli("login", server.url)
    proxy = rig.http("--url", server.url)

    def greeted(**headers):
        return proxy.client().post(request(0, "initialize", **GREETING), headers)

    assert greeted(authorization=f"Bearer {own}").status_code == 200
    refused = greeted(authorization="Bearer a-wrong-one")
    assert (refused.status_code, "www-authenticate" in refused.headers) == (401, True)
    assert server.tokens == [own]
    assert greeted().status_code == 200 and server.tokens[-1] != own


def test_a_named_run_can_be_joined_after_a_login_and_finished_after_a_logout(cli, rig, server):
    named = ("--url", server.url, "--run", "desk", "--fault", "late_commit:add,after_calls=9")
    early = rig.stdio(*named)
    assert "401" in early.ask(request(0, "initialize", **GREETING))["error"]["message"]
    cli("login", server.url)
    late = rig.stdio(*named).greet()
    assert "result" in late.ask(call(1, "notes"))
    late.ask(call(2, "add"))
    for client in (early, late):
        client.process.kill()
        client.process.wait()
    cli("logout", server.url)
    finished = cli("finish", "--run", "desk", "--out", rig.out)
    assert rig.record().end and not server.server.notes, finished.err


def test_processes_share_one_refresh(cli, rig, issuer, server):
    cli("login", server.url)
    clients = [rig.stdio("--url", server.url) for _ in range(2)]
    for client in clients:
        client.greet().ask(call(1, "notes"))
    server.expire_tokens()
    for client in clients:
        client.send(call(2, "add"))
        client.send(call(3, "add"))
    assert all("result" in client.next() for client in clients * 2)
    assert len(server.server.notes) == 4
    assert issuer.grants == ["authorization_code", "refresh_token"]


@pytest.mark.parametrize(
    ("content", "said"), [('{"version": 2}', "Upgrade lostreply"), ("{", "damaged")]
)
def test_a_newer_or_damaged_file_is_refused_and_left_alone(cli, server, content, said):
    file = TokenFile.of_login(server.url).path
    file.parent.mkdir(parents=True)
    file.write_text(content)
    for command in (["login"], ["logout"], ["init", "--url"], ["init", "--oauth=login", "--url"]):
        refused = cli(*command, server.url)
        assert (refused.status, said in refused.err, str(file) in refused.err) == (2, True, True)
    assert file.read_text() == content


@pytest.mark.slow
def test_check_and_guard_take_client_credentials(cli, rig, issuer, server, tmp_path):
    reach = ("--url", server.url, "--oauth", json.dumps(issuer.client))
    checked = cli("check", *reach, "--yes", "--skip", "rename")
    assert "add" in checked.out and server.server.notes, checked.err
    server.server.notes.clear()
    rig.command = ["guard", "--store", str(tmp_path / "guard.db")]
    client = rig.stdio(*reach).greet()
    client.ask(call(1, "notes"))
    server.expire_tokens()
    assert all("result" in client.ask(call(n, "add", {"text": "a"})) for n in (2, 3))
    assert len(server.server.notes) == 1
    assert issuer.grants == ["client_credentials"] * 2


def test_the_guard_gives_no_login_the_result_of_an_earlier_one(cli, rig, server, tmp_path):
    cli("login", server.url)
    rig.command = ["guard", "--store", str(tmp_path / "guard.db")]
    client = rig.stdio("--url", server.url).greet()
    client.ask(call(1, "add", {"text": "a"}))
    server.expire_tokens()
    client.ask(call(2, "notes"))
    client.ask(call(3, "add", {"text": "a"}))
    assert len(server.server.notes) == 1
    cli("logout", server.url)
    cli("login", server.url)
    client.ask(call(4, "add", {"text": "a"}))
    assert len(server.server.notes) == 2


def test_init_writes_no_secret(cli, issuer, server, monkeypatch):
    monkeypatch.delenv("CI_WORD")
    client = issuer.client | {"client_secret": "the-clients-own-word"}
    written = cli("init", "--url", server.url, "--oauth", json.dumps(client), "-o", "-").out
    assert "${CLIENT_SECRET}" in written and client["client_secret"] not in written


@pytest.mark.slow
def test_a_desktop_entry_is_wrapped_once_there_is_a_login(cli, server):
    entry = {"type": "http", "url": server.url, "oauth": {"clientId": "theirs"}}
    Path("mcp.json").write_text(original := json.dumps({"mcpServers": {"notes": entry}}))
    install = ("install", "--config", "mcp.json", "--wrap", "notes", "--yes")
    assert "lostreply login URL" in cli(*install).err
    cli("login", server.url)
    assert cli(*install).status == 0
    assert "ok, tools: 3" in cli("doctor", "--config", "mcp.json").out
    cli("logout", server.url)
    assert "lostreply login URL" in cli("doctor", "--config", "mcp.json").out
    cli("uninstall", "--config", "mcp.json", "--yes")
    assert json.loads(Path("mcp.json").read_text()) == json.loads(original)
