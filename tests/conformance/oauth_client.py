"""The client that the suite's authorisation scenarios start: `login`, then `serve --url`.

It plays the user and the browser. Where the proxy says to log in again, it does so, twice at most.
"""

import json
import os
import re
import shlex
import sys
import tempfile
import webbrowser
from pathlib import Path

import httpx2

from lostreply.cli import cli
from lostreply.record.errors import InputError
from tests.support.relay import ENVELOPE, MODERN, Rig, call, request

URL = sys.argv[-1]
SCENARIO = os.environ["MCP_CONFORMANCE_SCENARIO"]
CONTEXT = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))


def listed_issuer():
    where = httpx2.URL(URL)
    document = where.copy_with(path=f"/.well-known/oauth-protected-resource{where.path}")
    return httpx2.get(document).json()["authorization_servers"][0]


def log_in(*options):
    if "client_id" in CONTEXT:
        options += ("--client-id", CONTEXT["client_id"], "--client-secret-from", "SECRET")
        options += ("--issuer", listed_issuer())
    if SCENARIO == "auth/basic-cimd":  # The suite compares this name, and fetches nothing.
        options += ("--client-metadata-url", "https://conformance-test.local/client-metadata.json")
        options += ("--issuer", listed_issuer())
    cli(["login", URL, *options], standalone_mode=False)


def use(rig, *options):
    """What the proxy wrote on standard error, if a request failed."""
    client, meta = rig.stdio("--url", URL, *options), {}
    if os.environ.get("MCP_CONFORMANCE_PROTOCOL_VERSION") == MODERN:
        meta = {"_meta": ENVELOPE}
    else:
        client.greet()
    answers = [client.ask(request(1, "tools/list", **meta))]
    answers.append(client.ask(call(2, "test-tool", **meta)))
    client.close()
    said = client.process.stderr.read().decode()
    return f"{said}{answers}" if any("error" in each for each in answers) else None


def main(rig):
    if SCENARIO == "auth/client-credentials-basic":
        client = {"issuer": listed_issuer(), "client_id": CONTEXT["client_id"]}
        return use(rig, "--oauth", json.dumps(client | {"client_secret": "${SECRET}"}))
    options = []
    for _ in range(3):
        log_in(*options)
        if not (advice := re.search(r"`lostreply login URL(.*?)`", (said := use(rig)) or "")):
            break
        options = shlex.split(advice[1])
    return said


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(HOME=home, USERPROFILE=home, SECRET=CONTEXT.get("client_secret", ""))
        webbrowser.open = lambda address: httpx2.get(address, follow_redirects=True)
        rig = Rig(Path(home))
        try:
            sys.exit(main(rig))
        except InputError as error:
            sys.exit(str(error))
        finally:
            rig.close()
