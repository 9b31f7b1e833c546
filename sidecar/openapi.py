"""The control API as an OpenAPI 3.1 description."""

from __future__ import annotations

from lostreply.record.jsonio import Json, JsonObject
from lostreply.record.release import VERSION
from lostreply.sidecar.refusals import STATUS
from lostreply.sidecar.requests import MOST_RULES


def _of(kind: str | list[str], description: str | None = None, **more: Json) -> JsonObject:
    return {"type": kind, **({"description": description} if description else {}), **more}


def _ref(name: str) -> JsonObject:
    return {"$ref": f"#/components/schemas/{name}"}


def _object(*required: str, **properties: JsonObject) -> JsonObject:
    return _of("object", properties=properties) | ({"required": [*required]} if required else {})


def _request(*required: str, **properties: JsonObject) -> JsonObject:
    return _object(*required, **properties) | {"additionalProperties": False}


def _list(items: JsonObject, description: str | None = None) -> JsonObject:
    return _of("array", description, items=items)


def _content(schema: JsonObject) -> JsonObject:
    return {"application/json": {"schema": schema}}


_TEXT, _COUNT = _of("string"), _of("integer", minimum=0)
_OWNER = _of("string", enum=["agent", "backend", "environment", "budget"])
_RULES = _list(_ref("Rule")) | {"maxItems": MOST_RULES}
_SCHEMAS = {
    "Rule": {
        "description": "A rule or a preset as in a scenario, or a SPEC as for --fault.",
        "anyOf": [_object("fault", fault=_TEXT), _object("preset", preset=_TEXT), _TEXT],
        "examples": [{"fault": "lost_reply", "tool": "create_*"}, "rate_limit,for=30s"],
    },
    "Run": _object(
        *("id", "state", "scenario", "seed", "calls", "verdict"),
        id=_TEXT,
        state=_of(
            "string",
            "Only the default run is ever `waiting`: it has had no call and has no record.",
            enum=["waiting", "open", "finished"],
        ),
        scenario=_TEXT,
        seed=_of("integer"),
        calls=_COUNT,
        verdict={"anyOf": [_ref("Verdict"), _of("null")]},
        default=_of("boolean", "Whether plain /mcp leads to it. A finished run ends at `verdict`."),
        mcp_url=_of("string", "For the agent. With several backends, the first one's."),
        mcp_urls=_of("object", "By backend, if they have names.", additionalProperties=_TEXT),
        task=_of("string", "What to ask of the agent, with the request for a claim."),
        faults=_list(_ref("Rule"), "The rules in force."),
        ttl=_of(["number", "null"], "The seconds until they expire."),
        faults_enabled=_of("boolean", "False while its faults are switched off."),
    ),
    "Verdict": _object(
        *("version", "run", "scenario", "outcome", "state_ok", "claim", "calls", "faults"),
        version=_of("integer"),
        run=_TEXT,
        scenario=_TEXT,
        outcome=_of("string", enum=["pass", "fail", "inconclusive"]),
        state_ok=_of(["boolean", "null"], "Null where the state is unknown."),
        claim=_of("string", enum=["success", "failure", "unverified", "none"]),
        calls=_COUNT,
        faults=_object("planned", "fired", planned=_COUNT, fired=_COUNT),
        findings=_list(_object(kind=_TEXT, owner=_OWNER, message=_TEXT, calls=_list(_COUNT))),
        reasons=_list(
            _object(kind=_TEXT, owner=_OWNER, message=_TEXT, remedy=_TEXT),
            "Why the run proves less than it should.",
        ),
        recovery=_list(_of("object")),
        mode=_of(["string", "null"]),
    ),
    "Switch": _request("enabled", enabled=_of("boolean")),
    "Status": _object("status", status=_of("string", enum=["ok"])),
    "Error": _object(
        "error",
        "code",
        error=_of("string", "What is wrong, and what to do."),
        code=_of("string", enum=[*STATUS]),
    ),
}
_ID = {
    "name": "id",
    "in": "path",
    "required": True,
    "description": "A run's id, or `default` for the run behind plain /mcp.",
    "schema": _TEXT,
}
_FINISHED = {
    "name": "finished",
    "in": "query",
    "description": "How many finished runs to list, newest first.",
    "schema": _of("integer", minimum=0, maximum=9999, default=100),
}


def _operation(
    name: str,
    summary: str,
    result: JsonObject | None,
    *codes: str,
    status: int = 200,
    body: JsonObject | None = None,
    needs_body: bool = False,
    token: bool = True,
) -> JsonObject:
    responses: JsonObject = {str(status): {"description": "Done."}}
    if result:
        responses[str(status)]["content"] = _content(result)
    codes += ("forbidden", *["unauthorized"] * token, *["bad_request", "too_large"] * bool(body))
    for number in sorted({STATUS[code] for code in codes}):
        named = ", ".join(code for code in codes if STATUS[code] == number)
        responses[str(number)] = {"description": named, "content": _content(_ref("Error"))}
    operation: JsonObject = {"operationId": name, "summary": summary, "responses": responses}
    if body:
        operation["requestBody"] = {"required": needs_body, "content": _content(body)}
    return operation if token else operation | {"security": []}


def _paths() -> JsonObject:
    run, switch, status = _ref("Run"), _ref("Switch"), _ref("Status")
    ttl = _of(["number", "string", "null"], "Seconds, or such as 5m. After it the run has no rule.")
    scenario = _object("id", id=_TEXT, default=_of("boolean"), shared=_of("boolean"))
    metrics = _operation("metrics", "Metrics, in Prometheus's text format.", None, token=False)
    metrics["responses"]["200"]["content"] = {"text/plain": {"schema": _TEXT}}
    return {
        "/runs": {
            "post": _operation(
                "openRun",
                "Open an isolated run of a scenario that was loaded at start-up.",
                run,
                *("unknown_scenario", "too_many_runs", "backend_failed", "unavailable"),
                "disk_full",
                status=201,
                body=_request(
                    scenario=_of(["string", "null"], "Its id. By default, the first one loaded."),
                    seed=_of(["integer", "null"], format="int64"),
                ),
            ),
            "get": _operation(
                "listRuns",
                "List the open runs, and then the latest finished ones.",
                _object("runs", runs=_list(run)),
                "bad_request",
            )
            | {"parameters": [_FINISHED]},
        },
        "/runs/{id}": {
            "parameters": [_ID],
            "get": _operation("getRun", "Show a run, and its verdict if any.", run, "unknown_run"),
            "delete": _operation(
                "deleteRun",
                "Delete a finished run from the disk.",
                None,
                *("unknown_run", "run_open"),
                status=204,
            ),
        },
        "/runs/{id}/faults": {
            "parameters": [_ID],
            "put": _operation(
                "setRules",
                "Replace the run's rules. The new ones count calls from now.",
                run,
                *("bad_rule", "unknown_run", "run_finished", "unavailable", "disk_full"),
                body={
                    "anyOf": [
                        _RULES,
                        _request("faults", faults=_RULES, ttl=ttl),
                        _request("rules", rules=_RULES, ttl=ttl),
                    ]
                },
                needs_body=True,
            ),
            "patch": _operation(
                "switchRun",
                "Switch this run's faults on or off. Its rules keep their place.",
                run,
                *("unknown_run", "run_finished", "unavailable", "disk_full"),
                body=switch,
                needs_body=True,
            ),
        },
        "/runs/{id}/finish": {
            "parameters": [_ID],
            "post": _operation(
                "finishRun",
                "End the run and grade it. Asked again, it gives the same verdict.",
                _ref("Verdict"),
                *("unknown_run", "internal"),
                body=_request(answer=_of(["string", "null"], "The agent's last message.")),
            ),
        },
        "/faults": {
            "get": _operation("getSwitch", "Say whether faults may fire.", switch),
            "put": _operation(
                "setSwitch", "Switch all faults on or off.", switch, body=switch, needs_body=True
            ),
            "delete": _operation("switchOff", "Switch all faults off, in later runs too.", switch),
        },
        "/scenarios": {
            "get": _operation(
                "listScenarios",
                "List the scenarios that can be run.",
                _object("scenarios", scenarios=_list(scenario)),
            )
        },
        "/healthz": {"get": _operation("health", "Say that it is alive.", status, token=False)},
        "/readyz": {
            "get": _operation(
                "readiness", "Say whether it takes traffic.", status, "unavailable", token=False
            )
        },
        "/metrics": {"get": metrics},
        "/openapi.json": {
            "get": _operation("describe", "Give this description.", _of("object"), token=False)
        },
    }


def document() -> JsonObject:
    return {
        "openapi": "3.1.0",
        "info": {"title": "lostreply control API", "version": VERSION},
        "security": [{"token": []}],
        "paths": _paths(),
        "components": {
            "schemas": _SCHEMAS,
            "securitySchemes": {
                "token": {"type": "http", "scheme": "bearer", "description": "LOSTREPLY_TOKEN"}
            },
        },
    }
