"""OAuth to a backend, by the SDK's client. It is imported only where a backend has `oauth`."""

from __future__ import annotations

import asyncio
import contextlib
import hashlib
import re
import shlex
import time
import uuid
import weakref
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace

import httpx2
from mcp.client import oauth as sdk

from lostreply.proxy.backends.credentials import NoToken
from lostreply.record import credentials
from lostreply.record.errors import InputError
from lostreply.record.jsonio import JsonObject, dumps
from lostreply.runs.logins import TokenFile, folder_for
from lostreply.scenario.model import Backend, ClientCredentials

_LOG_IN = "Run `lostreply login URL` with the backend's URL."
_GAVE_UP = ("token_rejected", "new_token_rejected")

_held: deque[str] = deque(maxlen=32)
"""This process's latest tokens. A backend's state may show one run the token of another."""
_in_use: weakref.WeakSet[BackendCredentials] = weakref.WeakSet()


@dataclass(frozen=True, kw_only=True)
class Login:
    """What a person logged in with, and a refresh needs again."""

    url: str
    issuer: str | None = None
    client_id: str | None = None
    client_secret: str | None = None
    client_metadata_url: str | None = None
    allow_http: bool = False


class _Store:
    """The SDK's store on a `TokenFile`. Through it, processes agree on who refreshes."""

    def __init__(self, file: TokenFile) -> None:
        self._file = file

    async def get(self, key: sdk.StoreKey, /) -> str | None:
        entry = _live(await asyncio.to_thread(self._file.read)).get(str(key))
        return entry["value"] if entry else None

    async def compare_and_set(
        self, key: sdk.StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        def swap() -> bool:
            with self._file.changing() as document:
                entries = _live(document)
                if entries.pop(str(key), {}).get("value") != expected:
                    return False
                if value is not None:
                    entries[str(key)] = {"value": value, "until": ttl and time.time() + ttl}
                document["entries"] = entries
                return True

        return await asyncio.to_thread(swap)


def _live(document: JsonObject) -> JsonObject:
    entries = document["entries"].items()
    return {key: each for key, each in entries if not each["until"] or each["until"] > time.time()}


class _Steps(sdk.OAuthSteps):
    async def select_scopes(self, ctx: sdk.StepContext, discovery: sdk.Discovery, /) -> list[str]:
        """The SDK asks for a refresh token only where it chooses the scopes itself."""
        scopes = await super().select_scopes(ctx, discovery)
        offered = "offline_access" in discovery.authorization_server.scopes_supported
        return list(dict.fromkeys([*scopes, "offline_access"])) if scopes and offered else scopes


def _for_login(
    login: Login, scopes: Sequence[str] = (), redirect_uri: str | None = None
) -> sdk.UserAuth:
    client = None
    if login.issuer and login.client_id:
        client = sdk.RegisteredClient(
            issuer=login.issuer, client_id=login.client_id, client_secret=login.client_secret
        )
    settings = sdk.ServerSettings(
        client=client,
        issuer=login.issuer,
        scopes=scopes or None,
        redirect_uri=redirect_uri,
        # With one issuer named, no other can be mistaken for it.
        allow_fixed_redirect_uri=bool(login.issuer),
        allow_insecure_http=login.allow_http,
    )
    app = sdk.OAuthApp(
        "lostreply",
        store=_Store(TokenFile.of_login(login.url)),
        client_metadata_url=login.client_metadata_url,
        server_settings={login.url: settings},
        steps=_Steps(),
    )
    return app.auth(login.url, user_id="local")


def _for_client(url: str, client: ClientCredentials) -> sdk.UserAuth:
    settings = sdk.ServerSettings(
        client=sdk.RegisteredClient(
            issuer=client.issuer, client_id=client.client_id, client_secret=client.client_secret
        ),
        issuer=client.issuer,
        grant=sdk.client_credentials,
        scopes=[scope for each in client.scopes for scope in each.split()],
        resource=client.resource,
        allow_insecure_http=client.allow_http,
    )
    # The secret is part of the name, so that a wrong one never gets the right one's token.
    name = hashlib.sha256(dumps(asdict(client))).hexdigest()[:32]
    file = TokenFile(folder_for(url) / f"client-{name}.json")
    store: sdk.OAuthStore = _Store(file)
    file.read()  # A newer format is refused, and is no reason to go on without the file.
    try:
        with file.changing():
            pass
    except InputError:  # As in a read-only container. A token can always be asked for again.
        store = sdk.InMemoryOAuthStore()
    app = sdk.OAuthApp("lostreply", store=store, server_settings={url: settings})
    return app.auth(url, user_id="local")


def _stored_login(url: str) -> Login | None:
    stored = TokenFile.of_login(url).read().get("login")
    return Login(**stored) if stored else None


class BackendCredentials:
    """The proxy's `Credentials` for a backend whose variables are expanded.

    `hide` is given each token, since a probe or an agent may come upon one outside a response.
    """

    def __init__(self, backend: Backend, hide: Callable[[str], None]) -> None:
        self._url = backend.url or ""
        self._client = backend.oauth_client
        self._auth: sdk.UserAuth | None = None
        self._hide = hide
        _in_use.add(self)
        for token in filter(credentials.is_distinctive, _held):
            hide(token)

    def account(self) -> list[str]:
        if self._client:
            return [self._client.issuer, self._client.client_id]
        try:
            return [TokenFile.of_login(self._url).read().get("account", "")]
        except InputError:  # There is then no token either, and `token` says why.
            return []

    async def token(self) -> str:
        return await self._hidden(await self._get(None, None))

    async def instead_of(self, token: str, challenge: str, *, insist: bool = False) -> str:
        refusal = httpx2.Response(401, headers={b"www-authenticate": challenge.encode("latin-1")})
        return await self._hidden(await self._get(token, refusal, insist))

    async def _hidden(self, token: str) -> str:
        if token not in _held:
            found = [token]
            with contextlib.suppress(sdk.OAuthError):
                if (tokens := await self._opened().get_tokens()) and tokens.refresh_token:
                    found.insert(0, tokens.refresh_token)
            _held.extend(found)
            credentials.remember(found)
            for each in _in_use:
                for secret in filter(credentials.is_distinctive, found):
                    each._hide(secret)
        return token

    async def _get(
        self, rejected: str | None, refusal: httpx2.Response | None, insist: bool = False
    ) -> str:
        auth, challenge = self._opened(), None
        if refusal:
            challenge = sdk.Challenge.from_response(refusal, auth.server_url)
        try:
            if challenge and challenge.insufficient_scope:
                return await self._with_scopes(auth, rejected, challenge.scopes)
            try:
                return await auth.get_access_token(rejected_token=rejected, challenge=challenge)
            except sdk.OAuthError as error:
                if not (insist and error.reason in _GAVE_UP):
                    raise
            token = await auth.get_access_token()
            return token if token != rejected else (await auth.refresh()).access_token
        except sdk.OAuthError as error:
            raise self._explained(error) from None

    def _opened(self) -> sdk.UserAuth:
        if self._auth is None:
            try:
                with _settings_checked():
                    if self._client:
                        self._auth = _for_client(self._url, self._client)
                    elif login := _stored_login(self._url):
                        self._auth = _for_login(login)
                    else:
                        raise NoToken(f"There is no login for the backend. {_LOG_IN}")
            except InputError as error:
                raise NoToken(str(error)) from None
        return self._auth

    async def _with_scopes(
        self, auth: sdk.UserAuth, rejected: str | None, needed: Sequence[str]
    ) -> str:
        """Only the user may widen what a run can do, perhaps by a login since it began."""
        if (token := await auth.get_access_token()) != rejected:
            return token
        tokens = await auth.get_tokens()
        scopes = list(dict.fromkeys([*(tokens.scopes if tokens else ()), *needed]))
        if self._client:
            remedy = f"Set `scopes` under `oauth` to {dumps(scopes).decode()}."
        else:
            remedy = f"Run `lostreply login URL --scope {shlex.quote(' '.join(scopes))}`."
        raise NoToken(f"The server wants more OAuth scopes than were granted. {remedy}")

    def _explained(self, error: sdk.OAuthError) -> NoToken:
        temporary = isinstance(error, sdk.OAuthUnavailableError)
        said = _said(error, self._client.client_secret if self._client else None)
        if temporary:
            remedy = "Try again once the authorisation server is up."
        elif not self._client:
            remedy, self._auth = _LOG_IN, None  # The next login may have other settings.
        else:
            remedy = {
                "insecure_server_url": "Use HTTPS, or add `allow_http: true` under `oauth`.",
                "resource_mismatch": "If that is meant, name it as `resource` under `oauth`.",
            }.get(error.reason, "Check the settings under `oauth`.")
        return NoToken(f"No OAuth token for the backend: {said} {remedy}", temporary=temporary)


def _said(error: Exception, secret: str | None = None) -> str:
    """The SDK's text without its advice, which names its own arguments."""
    cause = error.__cause__
    if isinstance(cause, InputError):
        return str(cause)
    sentences = str(error).split(". ")
    text = ". ".join(
        sentences[:1] + [each for each in sentences[1:] if not re.search(r"\w=", each)]
    )
    return (text.replace(secret, "***") if secret else text).rstrip(".") + "."


@contextlib.contextmanager
def _settings_checked() -> Iterator[None]:
    try:
        yield
    except (ValueError, sdk.OAuthError) as error:
        raise InputError(f"These OAuth settings cannot be used: {_said(error)}") from None


async def log_in(
    login: Login,
    *,
    scopes: Sequence[str] = (),
    redirect_uri: str | None = None,
    open_url: Callable[[str], Awaitable[object]] | None = None,
    timeout: float = 300,
) -> sdk.Tokens:
    """Have the user authorise us in a browser. If that fails, an earlier login stays."""
    file = TokenFile.of_login(login.url)
    if earlier := _stored_login(login.url):  # The SDK keeps tokens under the URL's exact spelling.
        login = replace(login, url=earlier.url)
    try:
        if login.client_id and not login.issuer:
            with _settings_checked():
                auth = _for_login(login)
            issuer = (await auth.discover()).authorization_server.issuer
            if login.client_secret:
                raise InputError(
                    f"the server says that its authorisation server is {issuer}. If your client's "
                    "secret may go there, repeat this command with that as --issuer."
                )
            login = replace(login, issuer=issuer)
        with _settings_checked():
            auth = _for_login(login, scopes, redirect_uri)
        await sdk.authorize_in_browser(auth, open_url=open_url, timeout=timeout)
        tokens = await auth.get_tokens()
    except sdk.PreRegistrationRequiredError as error:
        raise InputError(
            f"{error.issuer} does not let a client register itself. Register one there, with a "
            "redirect URI such as http://127.0.0.1:8976/callback, and give --client-id and "
            "--redirect-uri."
        ) from None
    except sdk.OAuthError as error:
        insecure = " Use HTTPS, or give --allow-http." * (error.reason == "insecure_server_url")
        said = _said(error, login.client_secret)
        raise InputError(f"the login failed. {said}{insecure}") from None
    if tokens is None:
        raise InputError("another process logged out meanwhile. Log in again.")
    with file.changing() as document:
        # A token need not say whose it is, so each login counts as another person's.
        document.update(login=asdict(login), account=uuid.uuid4().hex)
    return tokens


async def log_out(url: str) -> bool | None:
    """Delete the server's tokens. Whether a login's were revoked too, or None if there was none."""
    revoked = None
    if login := _stored_login(url):
        try:
            revoked = await _for_login(login).delete_tokens()
        except sdk.OAuthError:
            revoked = False
    for path in folder_for(url).glob("*.json"):
        TokenFile(path).remove()
    return revoked
