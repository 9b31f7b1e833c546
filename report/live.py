"""The live view: an ASGI app that serves the report's pages and follows open runs.

Every address in it is a query on the one at which it is mounted, so it works under any prefix.
It checks neither Host nor, for reads, Origin: whoever listens on a port must.
"""

from __future__ import annotations

import asyncio
import hmac
import os
import secrets
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.types import Receive, Scope, Send

from lostreply.record.campaign import CAMPAIGN_FILE
from lostreply.record.clock import now
from lostreply.record.errors import InputError
from lostreply.record.exploration import EXPLORATION_FILE
from lostreply.record.history import Record
from lostreply.record.jsonio import JsonObject, loads
from lostreply.record.ledger import LEDGER_FILE
from lostreply.record.reader import RECORD_FILE
from lostreply.record.verdict import VERDICT_FILE
from lostreply.report import live_runs, live_stamp
from lostreply.report.detail import RunDetail, detail
from lostreply.report.live_runs import Host, Hosted
from lostreply.report.pages import Links
from lostreply.report.survey import Survey, is_inside, survey
from lostreply.report.templating import environment, policy
from lostreply.report.text_safety import one_line

_BODY_LIMIT = 1 << 20
_OPEN_SHOWN = 20
_KEY_HEADER = "x-lostreply-key"
_NO_ANSWER = (
    "This scenario grades the agent's last message, so without it even a good run may not pass. "
    "It cannot be added once the run is finished."
)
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
        finish_stopped: Callable[[Path], object] | None = None,
        host: Host | None = None,
    ) -> None:
        """Callbacks get the folder of an open run below `root`, and may raise InputError.

        `finish` also gets the answer that was typed in. `switch_rules` gets whether the rules are
        to be on. `finish_stopped` is for a run whose process has gone. It and `can_finish` are
        called from a thread. With `token`, a request needs it as a bearer, or a browser signs in.
        """
        self._root = Path(os.path.abspath(root))
        self._finish, self._can_finish, self._switch_rules = finish, can_finish, switch_rules
        self._finish_stopped, self._host, self._token = finish_stopped, host, token
        self._alone = False
        """Whether `root` is, or was, one run."""
        self._key = secrets.token_urlsafe(32)
        """In each page, and asked of each action. No other origin can read a page."""
        self._cookie = (f"lostreply-{secrets.token_hex(4)}", secrets.token_urlsafe(32))
        self._begun: list[Path] = []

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
        if request.method == "POST":
            return await self._act(request, query)
        hosted = self._host.state() if self._host else None
        return await asyncio.to_thread(self._show, query, hosted)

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

    async def _act(self, request: Request, query: dict[str, str]) -> Response:
        if not _same(request.headers.get(_KEY_HEADER, ""), self._key):
            raise _Refusal(403, "This did not come from the view's own page. Reload it.")
        try:
            body = loads(await _body(request))
        except ValueError:
            body = None
        if not isinstance(body, dict):
            raise _Refusal(400, "An action needs a JSON object as its body.")
        folder = self._run(query["run"]) if "run" in query else None
        if folder and (folder / VERDICT_FILE).exists():
            raise _Refusal(409, "This run has already finished.")
        match query.get("action"), {"answer": None, "ttl": ""} | body:
            case "finish", {"answer": str() | None as answer} if folder:
                given = answer if answer and answer.strip() else None
                await self._finish_run(folder, given, warn=body.get("warn") is True)
            case "rules", {"on": bool(on)} if folder and self._switch_rules:
                await self._switch_rules(folder, on)
            case "rule", {"rule": str(spec), "ttl": str(ttl)} if self._host:
                await self._host.set_rule(folder, spec.strip(), ttl.strip())
            case "all", {"on": bool(on)} if self._host:
                self._host.switch_all(on=on)
            case _:
                raise _Refusal(400, "There is no such action.")
        return Response(status_code=204)

    async def _finish_run(self, folder: Path, answer: str | None, *, warn: bool) -> None:
        if self._finish is not None and await asyncio.to_thread(self._can_finish, folder):
            if warn and answer is None and await asyncio.to_thread(live_runs.lacks_answer, folder):
                raise _Refusal(428, _NO_ANSWER)
            await self._finish(folder, answer)
        elif self._finish_stopped is not None and await asyncio.to_thread(_is_left_to_us, folder):
            await asyncio.to_thread(self._finish_stopped, folder)
        else:
            raise _Refusal(409, "This run cannot be finished from here.")

    def _show(self, query: dict[str, str], hosted: Hosted | None) -> Response:
        """What goes wrong is a page too, which follows the server until it is put right."""
        self._alone = self._alone or (self._root / RECORD_FILE).exists()
        name = "." if self._alone else query.get("run")
        try:
            return self._page(self._run(name) if name else None, query.get("since", ""), hosted)
        except _Refusal:
            status, said = 404, ("There is no such run", "It may have been deleted or moved.")
        except InputError as error:
            status, said = 409, ("This cannot be shown", one_line(str(error), 1000))
        page = self._render("", hosted, trouble=said, of_a_run=name and not self._alone)
        return HTMLResponse(page, status)

    def _page(self, folder: Path | None, since: str, hosted: Hosted | None) -> Response:
        began = now()
        watched = [folder] if folder else [self._root, *self._begun]
        fingerprint = live_stamp.fingerprint(watched, self._key, hosted)
        if live_stamp.holds(since, fingerprint):
            return Response(status_code=204)
        if folder:
            runs = [_detail(folder, hosted)]
            context: JsonObject = {"run": runs[0]}
        else:
            found = self._survey()
            self._begun, runs = found.begun, _latest(found.unfinished, hosted)
            context = {"found": found, "open_runs": runs}
        stamp = live_stamp.stamp(fingerprint, began, (each.record.switch.expires for each in runs))
        return HTMLResponse(self._render(stamp, hosted, **context))

    def _render(self, stamp: str, hosted: Hosted | None, **context: object) -> str:
        usual = {
            "live": {"key": self._key, "stamp": stamp, "controls": partial(self._controls, hosted)},
            "links": Links(self._root),
            "alone": self._alone,
            "hosted": hosted,
            "first_faults": live_runs.first_faults,
            "run": None,
            "trouble": None,
        }
        return environment().get_template("live.html").render(usual | context)

    def _survey(self) -> Survey:
        """A survey keeps to the folder for runs' files. This does so for the others."""
        if not self._root.is_dir():
            return Survey(self._root)
        for folder, names in live_stamp.walk(self._root, stop_at=(RECORD_FILE,)):
            for name in _OF_MANY_RUNS & {*names}:
                file = Path(folder, name)
                if not Path(os.path.realpath(file)).is_relative_to(os.path.realpath(self._root)):
                    raise InputError("it links out of the folder in view. Remove it.", str(file))
        return survey(self._root, live=True)

    def _controls(self, hosted: Hosted | None, run: RunDetail) -> JsonObject:
        faults = live_runs.faults_of(run.folder, run.record, hosted)
        ours = not hosted or run.folder in hosted.runs
        resumes = run.has_stopped and live_runs.batch_of(run.folder) is not None
        stopped = run.has_stopped and not resumes and self._finish_stopped is not None
        return {
            "faults": faults,
            "finish": stopped or (self._finish is not None and self._can_finish(run.folder)),
            "resumes": resumes,
            "switch": ours and self._switch_rules is not None and bool(faults.rules),
            "set_rule": ours and hosted is not None,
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


def _is_left_to_us(run: Path) -> bool:
    return live_runs.has_stopped(run, Record.load(run)) and not live_runs.batch_of(run)


def _detail(folder: Path, hosted: Hosted | None) -> RunDetail:
    run = detail(folder, live=True)
    run.has_stopped = run.is_open and live_runs.has_stopped(folder, run.record)
    if run.has_stopped:  # Or it has ended properly since its record was read.
        run = detail(folder, live=True)
        run.has_stopped = run.is_open
    run.is_default = hosted is not None and hosted.default == folder
    return run


def _latest(folders: list[Path], hosted: Hosted | None) -> list[RunDetail]:
    """Those that a person steers first, then the newest. A call does not change the order."""

    def activity(run: Path) -> tuple[bool, tuple[int, int]]:
        return hosted is not None and hosted.default == run, live_stamp.written(run / RECORD_FILE)

    runs = []
    for folder in sorted(folders, key=activity, reverse=True)[:_OPEN_SHOWN]:
        try:
            runs.append(_detail(folder, hosted))
        except InputError:
            continue  # Its first line is still being written.
    return sorted(
        runs, key=lambda run: (run.has_stopped, not run.is_default, not run.name, -run.record.at)
    )
