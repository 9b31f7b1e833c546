"""The live view: an ASGI app that serves the report's pages and follows open runs.

Every address in it is a query on the one at which it is mounted, so it works under any prefix.
It checks neither Host nor, for reads, Origin: whoever listens on a port must.
"""

from __future__ import annotations

import asyncio
import hashlib
import hmac
import os
import secrets
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.types import Receive, Scope, Send

from lostreply.record.campaign import CAMPAIGN_FILE
from lostreply.record.clock import now
from lostreply.record.errors import InputError
from lostreply.record.exploration import EXPLORATION_FILE
from lostreply.record.jsonio import JsonObject, loads
from lostreply.record.ledger import LEDGER_FILE
from lostreply.record.reader import RECORD_FILE
from lostreply.record.verdict import VERDICT_FILE
from lostreply.report.detail import RunDetail, detail
from lostreply.report.pages import Links
from lostreply.report.survey import Survey, is_inside, survey
from lostreply.report.templating import environment, policy
from lostreply.report.text_safety import one_line

_BODY_LIMIT = 1 << 20
_OPEN_SHOWN = 20
_KEY_HEADER = "x-lostreply-key"
_OF_MANY_RUNS = frozenset({CAMPAIGN_FILE, LEDGER_FILE, EXPLORATION_FILE})


class _Refusal(Exception):
    """A refused request. Its arguments are a status and a sentence."""


class LiveView:
    def __init__(
        self,
        root: Path,
        *,
        finish: Callable[[Path, str | None], Awaitable[object]] | None = None,
        can_finish: Callable[[Path], bool] = lambda folder: True,
        switch_rules: Callable[[Path, bool], Awaitable[object]] | None = None,
        token: str | None = None,
    ) -> None:
        """Callbacks get the folder of an open run below `root`, and may raise InputError.

        `finish` also gets the answer that was typed in. `switch_rules` gets whether the rules are
        to be on; the switch's position is read from the record. `can_finish` is called from a
        thread. With `token`, a request needs it as a bearer, or a browser signs in with it.
        """
        self._root = Path(os.path.abspath(root))
        self._finish, self._can_finish, self._switch_rules = finish, can_finish, switch_rules
        self._token = token
        self._key = secrets.token_urlsafe(32)
        """In each page, and asked of each action. No other origin can read a page."""
        self._cookie = (f"lostreply-{secrets.token_hex(4)}", secrets.token_urlsafe(32))
        self._running: list[Path] = []

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        try:
            response = await self._answer(Request(scope, receive))
        except _Refusal as refusal:
            response = PlainTextResponse(refusal.args[1], refusal.args[0])
        except InputError as error:
            response = PlainTextResponse(one_line(str(error), 1000), 409)
        except ClientDisconnect:
            return
        response.headers.update(
            {
                "content-security-policy": f"{policy(True)}; frame-ancestors 'none'",
                "x-content-type-options": "nosniff",
                "cross-origin-resource-policy": "same-origin",
                "referrer-policy": "same-origin",
                "cache-control": "no-store",
            }
        )
        await response(scope, receive, send)

    async def _answer(self, request: Request) -> Response:
        raw = request.scope["query_string"].decode("latin-1")
        parsed = parse_qs(raw, errors="surrogateescape")
        query = {name: values[0] for name, values in parsed.items()}
        if request.method not in ("GET", "HEAD", "POST"):
            raise _Refusal(405, "Only GET and POST are served.")
        if request.method == "POST":
            _refuse_other_origins(request)
        if not self._admits(request):
            return await self._sign_in(request, query)
        folder = self._run(query["run"]) if "run" in query else None
        if request.method == "POST":
            return await self._act(request, query.get("action"), folder)
        page = await asyncio.to_thread(self._page, folder, query.get("since"))
        return Response(status_code=204) if page is None else HTMLResponse(page)

    def _admits(self, request: Request) -> bool:
        if self._token is None:
            return True
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and _same(bearer, self._token):
            return True
        return _same(request.cookies.get(self._cookie[0], ""), self._cookie[1])

    async def _sign_in(self, request: Request, query: dict[str, str]) -> Response:
        tried = request.method == "POST" and "action" not in query
        if tried:
            form = parse_qs((await _body(request)).decode("utf-8", "replace"))
            if _same(form.get("token", [""])[0].strip(), self._token or ""):
                # The cookie is not the token: browsers send it to every port of the host.
                response = Response(status_code=303, headers={"location": f"?{request.url.query}"})
                secure = request.url.scheme == "https"
                response.set_cookie(*self._cookie, httponly=True, samesite="strict", secure=secure)
                return response
        page = environment().get_template("sign_in.html").render(live={}, refused=tried)
        return HTMLResponse(page, 401, {"www-authenticate": "Bearer"})

    def _run(self, name: str) -> Path:
        parts = [part for part in name.split("/") if part != "."]
        folder = self._root.joinpath(*parts)
        plain = all(
            part and not part.startswith(".") and not {*part} & {*"\\:\0"} for part in parts
        )
        if not (plain and is_inside(folder, self._root) and os.path.isfile(folder / RECORD_FILE)):
            raise _Refusal(404, "There is no such run.")
        return folder

    async def _act(self, request: Request, action: str | None, folder: Path | None) -> Response:
        if not _same(request.headers.get(_KEY_HEADER, ""), self._key):
            raise _Refusal(403, "This did not come from the view's own page. Reload it.")
        try:
            body = loads(await _body(request))
        except ValueError:
            body = None
        if folder is None or not isinstance(body, dict):
            raise _Refusal(400, "An action needs a run, and a JSON object as its body.")
        if (folder / VERDICT_FILE).exists():
            raise _Refusal(409, "This run has already finished.")
        answer, on = body.get("answer"), body.get("on")
        if action == "finish" and self._finish and isinstance(answer, str | None):
            if not await asyncio.to_thread(self._can_finish, folder):
                raise _Refusal(409, "This run cannot be finished from here.")
            await self._finish(folder, answer if answer and answer.strip() else None)
        elif action == "rules" and self._switch_rules and isinstance(on, bool):
            await self._switch_rules(folder, on)
        else:
            raise _Refusal(400, "There is no such action.")
        return Response(status_code=204)

    def _page(self, folder: Path | None, since: str | None) -> str | None:
        """None if nothing has changed `since`."""
        alone = (self._root / RECORD_FILE).exists()
        folder = self._run(".") if alone else folder
        stamp = _stamp([folder] if folder else [self._root, *self._running])
        if stamp == since:
            return None
        live = {"key": self._key, "stamp": stamp, "controls": self._controls}
        context: JsonObject = {"live": live, "links": Links(self._root), "alone": alone}
        if folder:
            context["run"] = detail(folder, live=True)
        else:
            found = self._survey()
            self._running = found.unfinished
            context |= {"found": found, "open_runs": _latest(found.unfinished), "run": None}
        return environment().get_template("live.html").render(context)

    def _survey(self) -> Survey:
        """A survey keeps to the folder for runs' files. This does so for the others."""
        if not self._root.is_dir():
            return Survey(self._root)
        for folder, names in _walk(self._root, stop_at=(RECORD_FILE,)):
            for name in _OF_MANY_RUNS & {*names}:
                file = Path(folder, name)
                if not Path(os.path.realpath(file)).is_relative_to(os.path.realpath(self._root)):
                    raise InputError("it links out of the folder in view. Remove it.", str(file))
        return survey(self._root, live=True)

    def _controls(self, run: RunDetail) -> JsonObject:
        return {
            "finish": self._finish is not None and self._can_finish(run.folder),
            "switch": self._switch_rules is not None and bool(run.record.rules),
            "on": self._switch_rules is not None and not run.record.switch.why_off(now()),
        }


def _same(given: str, wanted: str) -> bool:
    pair = (text.encode("utf-8", "replace") for text in (given, wanted))
    return bool(wanted) and hmac.compare_digest(next(pair), next(pair))


def _refuse_other_origins(request: Request) -> None:
    """Another port of this host is another origin too."""
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    try:
        own = origin is None or urlsplit(origin).netloc == request.headers.get("host")
    except ValueError:
        own = False
    # Behind a proxy that rewrites Host, the browser's own word is the better evidence.
    if not (site == "same-origin" if site else own):
        raise _Refusal(403, "This came from another page.")


async def _body(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > _BODY_LIMIT:
            raise _Refusal(413, "That is more than 1 MiB.")
    return bytes(body)


def _walk(top: Path, stop_at: tuple[str, ...]) -> Iterator[tuple[str, list[str]]]:
    """Each folder and its files, but nothing hidden, or below a folder with one of these files."""
    for folder, children, names in os.walk(top):
        ends = any(name in names for name in stop_at)
        children[:] = () if ends else sorted(c for c in children if not c.startswith("."))
        yield folder, names


def _stamp(folders: list[Path]) -> str:
    """Changes when a run below these does. A campaign's ledger speaks for its finished runs."""
    digest = hashlib.sha256()
    for top in folders:
        for folder, names in _walk(top, stop_at=(RECORD_FILE, CAMPAIGN_FILE)):
            for name in (RECORD_FILE, VERDICT_FILE, LEDGER_FILE):
                if name in names:
                    digest.update(repr((folder, name, _written(Path(folder, name)))).encode())
    # A campaign's run begins, and a rule expires, with no watched file being written.
    return f"{digest.hexdigest()[:16]}-{now() // 15_000_000}"


def _written(file: Path) -> tuple[int, int]:
    try:
        status = file.stat()
    except OSError:
        return 0, 0
    return status.st_mtime_ns, status.st_size


def _latest(folders: list[Path]) -> list[RunDetail]:
    """The newest first, in an order that does not shift under the reader's hand."""
    active = sorted(folders, key=lambda each: _written(each / RECORD_FILE), reverse=True)
    runs = []
    for folder in active[:_OPEN_SHOWN]:
        try:
            runs.append(detail(folder, live=True))
        except InputError:
            continue  # Its first line is still being written.
    return sorted(runs, key=lambda run: -run.record.at)
