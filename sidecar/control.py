"""The control port. `openapi` describes each route."""

from __future__ import annotations

import asyncio
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route, Router

from lostreply.agents.base import task_for_agent
from lostreply.otel.metrics import CONTENT_TYPE
from lostreply.proxy.fronts.http.exchange import Receive, Scope, Send
from lostreply.proxy.fronts.http.guard import Guard, Token
from lostreply.record.credentials import printable, without_given
from lostreply.record.errors import InputError, shortened
from lostreply.record.jsonio import Json, JsonObject, dumps
from lostreply.record.redaction import map_strings
from lostreply.record.switch import ALL_SWITCHED_OFF, EXPIRED, NO_RULES
from lostreply.record.verdict import Verdict
from lostreply.sidecar import openapi
from lostreply.sidecar.refusals import Refusal
from lostreply.sidecar.requests import Finish, NewRun, Switch, body_of
from lostreply.sidecar.runs import Runs, Served
from lostreply.sidecar.view import live_view

_VIEW = ("/", "/view", "/view/")
_HEADERS = {"cache-control": "no-store", "x-content-type-options": "nosniff"}
_LISTED = 100


def _json(value: Json, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(dumps(value) + b"\n", status, _HEADERS | (headers or {}), "application/json")


class Control:
    def __init__(self, runs: Runs, guard: Guard, token: Token, mcp_base: str) -> None:
        self._runs = runs
        self._guard = guard
        self._token = token
        self._view = live_view(runs)
        self._mcp_base = urlsplit(mcp_base)
        table = [
            ("POST", "/runs", self._open),
            ("GET", "/runs", self._list),
            ("GET", "/runs/{id}", self._show),
            ("DELETE", "/runs/{id}", self._delete),
            ("PUT", "/runs/{id}/faults", self._set_rules),
            ("PATCH", "/runs/{id}/faults", self._switch_run),
            ("POST", "/runs/{id}/finish", self._finish),
            ("GET", "/faults", self._switch_state),
            ("PUT", "/faults", self._switch),
            ("DELETE", "/faults", self._switch_off),
            ("GET", "/scenarios", self._scenarios),
            ("GET", "/healthz", self._alive),
            ("GET", "/readyz", self._ready),
            ("GET", "/metrics", self._metrics),
            ("GET", "/openapi.json", self._describe_api),
        ]
        self.routes = [Route(path, handler, methods=[method]) for method, path, handler in table]
        self._router = Router(self.routes, redirect_slashes=False)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["app"] = self  # With this, Starlette's router raises its own refusals.
        try:
            await self._serve(scope, receive, send)
            return
        except ClientDisconnect:
            return
        except Refusal as error:
            refusal = error
        except HTTPException:
            refusal = self._no_route(scope["path"])
        except InputError as error:
            refusal = Refusal("internal", str(error))
        body = {"error": printable(shortened(refusal.message)), "code": refusal.code}
        await _json(body, refusal.status, refusal.headers)(scope, receive, send)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        if objection := self._guard.objection(scope["headers"]):
            raise Refusal("forbidden", objection)
        if scope["path"] in _VIEW:
            await self._runs.started.wait()
            await self._view(scope, receive, send)
            return
        if scope["path"] not in openapi.NO_TOKEN:
            if not any(map(self._token.borne_by, scope["headers"])):
                text = "Send the control token as `Authorization: Bearer TOKEN`."
                raise Refusal("unauthorized", text, {"www-authenticate": "Bearer"})
            await self._runs.started.wait()
        await self._router(scope, receive, send)

    def _no_route(self, path: str) -> Refusal:
        routes = (route for route in self.routes if route.path_regex.match(path))
        if allowed := ", ".join(sorted(each for route in routes for each in route.methods or ())):
            return Refusal("method_not_allowed", f"This takes {allowed}.", {"allow": allowed})
        return Refusal("not_found", "There is no such route. /openapi.json lists them.")

    async def _open(self, request: Request) -> Response:
        runs = self._runs
        new = NewRun.of(await body_of(request))
        scenario = runs.catalogue.choose(new.scenario)
        served = await runs.open(scenario, runs.settings.seed if new.seed is None else new.seed)
        return _json(self._live(served, request), 201, {"location": f"/runs/{served.run.id}"})

    async def _list(self, request: Request) -> Response:
        count = request.query_params.get("finished", str(_LISTED))
        if not (count.isascii() and count.isdigit() and len(count) < 5):
            raise Refusal("bad_request", "`finished` is how many to list, from 0 to 9999.")
        live = [self._live(each, request) for each in self._runs if each.is_open or each.finishing]
        verdicts = await self._runs.archive.latest(int(count), {each["id"] for each in live})
        return await asyncio.to_thread(lambda: _json({"runs": [*live, *map(_finished, verdicts)]}))

    async def _show(self, request: Request) -> Response:
        run = request.path_params["id"]
        if served := self._runs.find(run):
            run = served.run.id
            await served.settled()
            if served.run.id == run and not served.run.ended:
                return _json(self._live(served, request))
        return _json(_finished(await self._runs.archive.verdict(run)))

    async def _delete(self, request: Request) -> Response:
        await self._runs.delete(request.path_params["id"])
        return Response(status_code=204)

    async def _set_rules(self, request: Request) -> Response:
        served = await self._runs.take_rules(request.path_params["id"], await body_of(request))
        return _json(self._live(served, request))

    async def _switch_run(self, request: Request) -> Response:
        on = Switch.of(await body_of(request)).enabled
        served = await self._runs.current(request.path_params["id"])
        self._runs.switch.switch_run(served.run, on=on)
        return _json(self._live(served, request))

    async def _finish(self, request: Request) -> Response:
        answer = Finish.of(await body_of(request)).answer
        return _json((await self._runs.finish(request.path_params["id"], answer)).to_json())

    async def _switch_state(self, request: Request) -> Response:
        off = self._runs.switch.why_off()
        if off in (None, ALL_SWITCHED_OFF):
            return _json({"enabled": off is None})
        return _json({"enabled": False, "faults_off": off and off._asdict()})

    async def _switch(self, request: Request) -> Response:
        on = Switch.of(await body_of(request)).enabled
        self._runs.switch.switch_all(None if on else ALL_SWITCHED_OFF)
        return await self._switch_state(request)

    async def _switch_off(self, request: Request) -> Response:
        self._runs.switch.switch_all(ALL_SWITCHED_OFF)
        return await self._switch_state(request)

    async def _scenarios(self, request: Request) -> Response:
        catalogue = self._runs.catalogue
        listed = [
            {"id": each.id, "default": each is catalogue.default, "shared": each.shared}
            for each in catalogue.scenarios.values()
        ]
        return _json({"scenarios": listed})

    async def _alive(self, request: Request) -> Response:
        return _json({"status": "ok"})

    async def _ready(self, request: Request) -> Response:
        if self._runs.draining:
            raise Refusal("unavailable", "The server is stopping.")
        if not self._runs.started.is_set():
            raise Refusal("unavailable", "The server is starting.")
        # Traffic still flows, and a failed check would take it out of service.
        if troubles := self._runs.switch.troubles():
            return _json({"status": "degraded", "troubles": troubles})
        return _json({"status": "ok"})

    async def _metrics(self, request: Request) -> Response:
        return Response(self._runs.metrics.render(), headers={"content-type": CONTENT_TYPE})

    async def _describe_api(self, request: Request) -> Response:
        return _json(await asyncio.to_thread(openapi.document))

    def _live(self, served: Served, request: Request) -> JsonObject:
        run, base = served.run, self._base(request)
        status, off = run.status(), self._runs.switch.why_off_in(run)
        urls = {name: base + path for name, path in served.paths.items()}
        return {
            "id": run.id,
            "state": "open" if run.opened else "waiting",
            "scenario": run.scenario.id,
            "seed": run.seed,
            "calls": run.calls,
            "default": served is self._runs.default,
            "mcp_url": next(iter(urls.values())),
            **({} if "" in urls else {"mcp_urls": urls}),
            "task": run.task and task_for_agent(run.task, claim_request=run.scenario.claim_request),
            "faults": map_strings(status.rules, without_given),
            "ttl": status.seconds_left and round(status.seconds_left, 3),
            "faults_enabled": off in (None, EXPIRED, NO_RULES),
            "faults_in_force": off is None,
            "faults_off": off and off._asdict(),
            "verdict": None,
        }

    def _base(self, request: Request) -> str:
        """On every address, the one by which the caller came is the best guess at ours."""
        own = self._mcp_base
        if self._runs.settings.public_url or own.hostname not in ("0.0.0.0", "::"):
            return self._runs.settings.public_url or own.geturl()
        host = urlsplit(f"//{request.headers['host']}").hostname or ""
        return f"http://{f'[{host}]' if ':' in host else host}:{own.port}"


def _finished(verdict: Verdict) -> JsonObject:
    return {
        "id": verdict.run,
        "state": "finished",
        "scenario": verdict.scenario,
        "seed": verdict.seed,
        "calls": verdict.calls,
        "verdict": verdict.to_json(),
    }
