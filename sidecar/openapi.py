"""The control API as an OpenAPI 3.1 description, generated from the models of its bodies."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from lostreply.record import verdict
from lostreply.record.jsonio import JsonObject
from lostreply.record.release import VERSION
from lostreply.record.switch import Cause
from lostreply.sidecar.refusals import STATUS
from lostreply.sidecar.requests import Finish, NewRules, NewRun, Rule, Rules, Switch


@dataclass(frozen=True, kw_only=True)
class Verdict(verdict.Verdict):
    """The verdict on a run, as in its verdict.json."""

    version: int
    faults: Annotated[dict[str, int], Field(json_schema_extra={"required": ["planned", "fired"]})]


class _Response(BaseModel):
    model_config = ConfigDict(defer_build=True)


def _while_live(description: str) -> Any:
    return Field(default_factory=lambda: None, description=description)


class FaultsOff(_Response):
    """Why no fault may fire."""

    cause: Cause
    message: str


class SwitchState(_Response):
    enabled: bool
    faults_off: FaultsOff = _while_live("Given if they are off, and not by a request.")


class Run(_Response):
    """A run. A finished one has only the required keys."""

    id: str
    state: Literal["waiting", "open", "finished"] = Field(
        description="Only the default run is ever `waiting`: it has had no call and has no record."
    )
    scenario: str
    seed: int
    calls: int = Field(ge=0)
    verdict: Verdict | None
    default: bool = _while_live("Whether plain /mcp leads to it.")
    mcp_url: str = _while_live("For the agent. With several backends, the first one's.")
    mcp_urls: dict[str, str] = _while_live("By backend, if they have names.")
    task: str = _while_live("What to ask of the agent, with any request for a claim.")
    faults: list[Rule] = _while_live("The rules in force.")
    ttl: float | None = _while_live("The seconds until they expire.")
    faults_enabled: bool = _while_live("False while its faults are switched off or stopped.")
    faults_in_force: bool = _while_live("Whether they are enabled, and it has rules.")
    faults_off: FaultsOff | None = _while_live("Why they are not in force.")


class Runs(_Response):
    runs: list[Run]


class Scenario(_Response):
    id: str
    default: bool
    shared: bool


class Scenarios(_Response):
    scenarios: list[Scenario]


class Status(_Response):
    status: Literal["ok"]


class Readiness(_Response):
    status: Literal["ok", "degraded"] = Field(description="Either way, traffic flows.")
    troubles: list[Literal["disk_full", "record_failed", "probe_failed"]] = _while_live(
        "While it is degraded, what has stopped faults and grading in some or all runs."
    )


class Error(_Response):
    error: str = Field(description="What is wrong, and what to do.")
    code: str = Field(json_schema_extra={"enum": [*STATUS]})


NO_TOKEN = ("/healthz", "/readyz", "/metrics", "/openapi.json")
_ID = {
    "name": "id",
    "in": "path",
    "required": True,
    "description": "A run's id, or `default` for the run behind plain /mcp.",
    "schema": {"type": "string"},
}
_FINISHED = {
    "name": "finished",
    "in": "query",
    "description": "How many finished runs to list, newest first.",
    "schema": {"type": "integer", "minimum": 0, "maximum": 9999, "default": 100},
}


class _Description:
    """The document's paths, and the schemas that they refer to."""

    def __init__(self) -> None:
        self.paths: defaultdict[str, JsonObject] = defaultdict(dict)
        self.schemas: JsonObject = {}

    def add(
        self, route: str, name: str, summary: str, result: Any, refusals: str = "", body: Any = None
    ) -> JsonObject:
        method, path = route.lower().split()
        status = "204" if result is None else "201" if route == "POST /runs" else "200"
        responses = {status: {"description": "Done.", **(self._content(result) if result else {})}}
        operation: JsonObject = {"operationId": name, "summary": summary, "responses": responses}
        codes = [*refusals.split(), "forbidden"]
        if path in NO_TOKEN:
            operation["security"] = []
        else:
            codes.append("unauthorized")
        if body:
            operation["requestBody"] = {"required": method != "post", **self._content(body)}
            codes += ["bad_request", "too_large"]
        for number in sorted({STATUS[code] for code in codes}):
            named = ", ".join(code for code in codes if STATUS[code] == number)
            responses[str(number)] = {"description": named, **self._content(Error)}
        self.paths[path] |= {method: operation} | ({"parameters": [_ID]} if "{id}" in path else {})
        return operation

    def _content(self, kind: Any) -> JsonObject:
        # As a list's item, a model is referred to by name and not written in place.
        schema = TypeAdapter(list[kind]).json_schema(ref_template="#/components/schemas/{model}")
        self.schemas |= schema.get("$defs", {})
        media = "text/plain" if kind is str else "application/json"
        return {"content": {media: {"schema": schema["items"]}}}


@cache
def document() -> JsonObject:
    described = _Description()
    add, changing = described.add, "unknown_run run_finished unavailable disk_full"
    text = "Open an isolated run of a scenario that was loaded at start-up."
    opening = "unknown_scenario too_many_runs backend_failed unavailable disk_full"
    add("POST /runs", "openRun", text, Run, opening, NewRun)
    text = "List the open runs, and then the latest finished ones."
    add("GET /runs", "listRuns", text, Runs, "bad_request")["parameters"] = [_FINISHED]
    add("GET /runs/{id}", "getRun", "Show a run, and its verdict if any.", Run, "unknown_run")
    text = "Delete a finished run from the disk."
    add("DELETE /runs/{id}", "deleteRun", text, None, "unknown_run run_open")
    text = "Replace the run's rules. The new ones count calls from now."
    add("PUT /runs/{id}/faults", "setRules", text, Run, f"bad_rule {changing}", Rules | NewRules)
    text = "Switch this run's faults on or off. Its rules keep their place."
    add("PATCH /runs/{id}/faults", "switchRun", text, Run, changing, Switch)
    text = "End the run and grade it. Asked again, it gives the same verdict."
    add("POST /runs/{id}/finish", "finishRun", text, Verdict, "unknown_run internal", Finish)
    add("GET /faults", "getSwitch", "Say whether faults may fire.", SwitchState)
    add("PUT /faults", "setSwitch", "Switch all faults on or off.", SwitchState, body=Switch)
    add("DELETE /faults", "switchOff", "Switch all faults off, in later runs too.", SwitchState)
    add("GET /scenarios", "listScenarios", "List the scenarios that can be run.", Scenarios)
    add("GET /healthz", "health", "Say that it is alive.", Status)
    add("GET /readyz", "readiness", "Say whether it takes traffic.", Readiness, "unavailable")
    add("GET /metrics", "metrics", "Metrics, in Prometheus's text format.", str)
    add("GET /openapi.json", "describe", "Give this description.", JsonObject)
    token = {"type": "http", "scheme": "bearer", "description": "LOSTREPLY_TOKEN"}
    return {
        "openapi": "3.1.0",
        "info": {"title": "lostreply control API", "version": VERSION},
        "security": [{"token": []}],
        "paths": dict(described.paths),
        "components": {"schemas": described.schemas, "securitySchemes": {"token": token}},
    }
