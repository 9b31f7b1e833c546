"""What counts as a credential, and what the redactor does with one."""

import pytest

from lostreply.agents.program import Program, same_agent
from lostreply.record import credentials
from lostreply.record.errors import InputError
from lostreply.record.jsonio import loads
from lostreply.record.redaction import Redactor

S = "Zq7madeUp4Kx91Lm2Vb"


@pytest.mark.parametrize(
    "argv",
    [
        ["-H", f"Authorization: Bearer {S}"],
        [f"--header=X-Api-Key:{S}"],
        ["-H", f"Cookie: a=1; session={S}"],
        ["-e", f"MCP_AUTH=Bearer {S}"],
        [f"--env=X_TOKEN={S}"],
        ["--config", f'{{"a":{{"apiKey":"{S}"}}}}'],
        ["--config", f'"{{\\"clientSecret\\": \\"{S}\\"}}"'],
        ["-c", f"agent --password '{S}' --verbose"],
        ["--accessToken", S],
        ["-u", f"me:{S}"],
        [f"host=db password={S} user=me"],
        [f"Server=db;Pwd={S};"],
        [f"me:{S}@tcp(db)/app"],
        [f"postgresql://me:{S}@db/app"],
        [f"redis://:{S}@db:6379"],
        [f"https://{S}@example.test/repo"],
        [f"https://example.test/mcp?a=1&api_key={S}"],
        [f"https://example.test/mcp?c={S}"],
        [f"https://example.test/#access_token={S}"],
        [f"https://example.test/s/{S}/mcp"],
    ],
)
def test_a_credential_is_found_wherever_it_stands(argv):
    masked = credentials.masked_arguments(argv)
    assert credentials.masked_arguments(masked) == masked
    assert S not in "".join(masked)
    assert any(S in each for each in credentials.in_arguments(argv))
    if len(argv) == 1:
        assert any(S in each for each in credentials.in_environment({"ANY": argv[0]}))


@pytest.mark.parametrize(
    "argv",
    [
        ["--max-tokens", "9", "--model", "some-model-3-5-20241022"],
        ["--token-file", "/run/secrets/token1", "--no-auth", "server.py", "--auth", "oauth"],
        ["--sort-key", "name", "-u", "1000:1000", "--token", "${MY_TOKEN}"],
        ["http://127.0.0.1:8000/mcp?to=a@b.test", "ssh://git@host/repo", "http://[::1]:80/a@b"],
    ],
)
def test_a_plain_setting_is_left(argv):
    assert credentials.masked_arguments(argv) == argv


def test_a_short_or_awkward_password_is_masked_where_it_stands():
    argv = ["--password", "pw", "db://me:a@b/c@host/x"]
    assert credentials.masked_arguments(argv) == ["--password", "***", "db://me:***@host/x"]


def test_an_error_quotes_no_credential(monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "postgresql://me:made%40up-1234@db/app")
    said = str(InputError(f"made@up-1234 failed at https://h.test/?token={S}. Set token: VALUE."))
    assert said == "*** failed at https://h.test/?token=***. Set token: VALUE."


def test_a_campaign_that_stored_its_agents_secret_has_the_same_agent():
    stored = {
        "name": f"a db://me:{S}@x --key '***'",
        "command": ["a", f"db://me:{S}@x", "--key", "***"],
    }
    assert same_agent(stored, Program("a db://me:changed@x --key k").description)
    assert not same_agent(stored, Program("a db://me:changed@y --key k").description)


def recorded(redactor, **arguments):
    return loads(redactor.lines([{"event": "request", "arguments": arguments}])[0])["arguments"]


@pytest.mark.parametrize("others", [0, 3000])
def test_a_redacted_value_is_never_forgotten(others):
    redactor, value = Redactor(b"k", ["pin"]), 'ma"dé-up'
    token = recorded(redactor, pin=value)["pin"]
    recorded(redactor, rows=[{"pin": f"other-{n}"} for n in range(others)] + [{"pin": token[9:13]}])
    said = recorded(redactor, pin=value, note=f"is {value}!", inner='["ma\\"dé-up"]')
    assert said == {"pin": token, "note": f"is {token}!", "inner": f'["{token}"]'}
