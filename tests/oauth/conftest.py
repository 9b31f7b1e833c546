"""A real authorisation server, and a server of notes that has it check each token."""

import contextlib
import json
import subprocess
import webbrowser
from pathlib import Path

import anyio.from_thread
import httpx2
import pytest

from lostreply.proxy.fronts.http.server import listening
from tests.support import quirky
from tests.support.components import component, scratch_env
from tests.support.relay import Rig

SECRET = "the-clients-own-word"


class Issuer:
    def __init__(self, url):
        self.url, self.http = url, httpx2.Client(base_url=url, verify=False, timeout=60)
        self.client = {"issuer": url, "client_id": "ci", "client_secret": "${CI_WORD}"}
        self.client["scopes"] = ["notes"]

    def set(self, **settings):
        return self.http.get("/control", params={"set": json.dumps(settings)}).json()

    @property
    def grants(self):
        return self.set()["grants"]

    def about(self, token):
        form = {"token": token}
        return self.http.post("/token/introspection", data=form, auth=("ci", SECRET)).json()


class Protected(quirky.Web):
    """`instead(headers, message)` may answer a request that has got in."""

    def __init__(self, quirk, issuer):
        super().__init__(quirk)
        self.issuer, self.tokens, self.expired = issuer, [], set()
        self.instead = lambda headers, message: None

    def expire_tokens(self):
        """Sooner than the client was told."""
        self.expired.update(self.tokens)

    def _streamable(self, *request):
        return self._checked(*request) or super()._streamable(*request)

    def _old(self, *request):
        return self._checked(*request) or super()._old(*request)

    def _checked(self, scope, headers, message):
        if scope["path"] == "/about":
            about = {"resource": self.url, "authorization_servers": [self.issuer.url]}
            return 200, {}, about | {"scopes_supported": ["notes"]}
        token = headers.get("authorization", "").removeprefix("Bearer ")
        about = self.issuer.about(token) if token and token not in self.expired else {}
        if not (about.get("active") and about["aud"] == self.url):
            return 401, self.challenge("invalid_token"), b"Log in."
        self.tokens.append(token)
        if message.get("params", {}).get("name") == "rename" and "admin" not in about["scope"]:
            return 403, self.challenge("insufficient_scope", ', scope="admin"'), b""
        return self.instead(headers, message)

    def challenge(self, error, more=""):
        about = self.url.replace("/mcp", "/about")
        return {"www-authenticate": f'Bearer error="{error}", resource_metadata="{about}"{more}'}


@pytest.fixture(scope="session")
def running_issuer(tmp_path_factory):
    node, programs = component("oidc-provider")
    script = Path(quirky.__file__).with_name("issuer.mjs")
    with subprocess.Popen(
        [node, script, Path(programs).parents[1]],
        env=scratch_env(tmp_path_factory.mktemp("issuer")),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        encoding="utf-8",
    ) as process:
        yield Issuer(next(line for line in process.stdout if line.startswith("ready")).split()[1])
        process.stdin.close()


@pytest.fixture
def issuer(running_issuer):
    running_issuer.set(seconds=600, declines=False, down=False, grants=[])
    return running_issuer


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """A user with no login, whose browser follows redirects."""

    def browse(address):
        with httpx2.Client(follow_redirects=True, verify=False, timeout=60) as browser:
            browser.get(address)

    for name in ("HOME", "USERPROFILE", "XDG_DATA_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.setenv("CI_WORD", SECRET)
    monkeypatch.setattr(webbrowser, "open", browse)
    return tmp_path / "home"


@pytest.fixture
def protected(issuer):
    with contextlib.ExitStack() as stack:
        portal = stack.enter_context(anyio.from_thread.start_blocking_portal())

        def start(quirk=""):
            app = Protected(quirk, issuer)
            app.url = stack.enter_context(portal.wrap_async_context_manager(listening(app)))
            app.url += "/mcp"
            return app

        yield start


@pytest.fixture
def server(protected):
    return protected()


@pytest.fixture
def rig(tmp_path, protected):
    rig = Rig(tmp_path)
    yield rig
    rig.close()
