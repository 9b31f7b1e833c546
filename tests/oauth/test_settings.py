"""What needs no authorisation server."""

import json
from pathlib import Path

import pytest

from lostreply.proxy.backends.authorized import AuthorizedTransport

URL = "http://127.0.0.1:1/mcp"
CLIENT = {"issuer": "http://127.0.0.1:1", "client_id": "ci", "client_secret": "hunter2-hunter2"}


@pytest.mark.parametrize(
    ("backend", "said"),
    [
        ({"url": URL, "oauth": True}, "`login`, or a client"),
        ({"url": URL, "oauth": {"issuer": URL, "client_id": "a"}}, "`client_secret` is missing"),
        ({"url": URL, "oauth": CLIENT | {"scope": "a"}}, "Did you mean 'scopes'"),
        ({"command": ["x"], "oauth": "login"}, "goes with `url`"),
        ({"url": URL, "oauth": "login", "headers": {"AUTHORIZATION": "x"}}, "Keep one of the two"),
    ],
)
def test_a_mistake_in_a_scenario_is_named(cli, backend, said):
    Path("s.json").write_text(json.dumps({"task": "Do.", "backend": backend}))
    refused = cli("validate", "s.json")
    assert refused.status and said in refused.out + refused.err


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["init", "--oauth", "login", "--", "x"], "needs --url"),
        (["init", "--url", URL, "--oauth", "hunter2"], "give login, none"),
        (["init", "--url", URL, "--oauth", "login", "--header", "Authorization: x"], "Keep one"),
        (["init", "--url", "ftp://127.0.0.1", "--oauth", json.dumps(CLIENT)], "must start with"),
        (["login", "nonsense"], "http or https URL"),
        (["login", "http://[oops"], "must start with"),
        (["login", URL, "--client-id", "a", "--client-secret-from", "hunter2"], "no such variable"),
    ],
)
def test_a_mistake_in_a_command_is_named(cli, arguments, said):
    refused = cli(*arguments)
    assert (refused.status, said in refused.err, "hunter2" in refused.err) == (2, True, False)


async def test_a_token_is_hidden_wherever_a_chunk_ends():
    transport = AuthorizedTransport(URL, {}, 1000, None)
    transport._remember(b"abc/def.123")
    body = b'data: {"a":"abc/def.123","b":"abc\\/def.123"}\n\n'

    async def chunks(cut):
        yield body[:cut]
        yield body[cut:]

    for cut in range(len(body)):
        *parts, at_end = [each async for each in transport._filtered(chunks(cut))]
        hidden = b'data: {"a":"redacted:access-token","b":"redacted:access-token"}\n\n'
        assert (b"".join(parts), at_end) == (hidden, b"")  # An event is never held back.
    await transport.aclose()


def test_an_entry_whose_url_only_the_client_knows_is_wrapped_with_advice(cli):
    entry = {"type": "http", "url": "${NOTES_URL}", "oauth": {"clientId": "theirs"}}
    Path(".mcp.json").write_text(json.dumps({"mcpServers": {"notes": entry}}))
    done = cli("install", "--config", ".mcp.json", "--wrap", "notes", "--yes")
    assert done.status == 0 and "lostreply login URL" in done.out + done.err
