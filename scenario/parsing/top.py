"""The top level of a scenario file."""

import os
import re
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, cast

from pydantic import BeforeValidator as Read
from pydantic import Field, ValidationInfo, WithJsonSchema, WrapValidator

from lostreply.faults import rules, sizes
from lostreply.faults.settings import RULE_SCHEMA
from lostreply.record import versions
from lostreply.record.errors import InputError, unknown
from lostreply.record.jsonio import JsonObject
from lostreply.scenario import model, stop_when
from lostreply.scenario.node import Node
from lostreply.scenario.parsing import steps, values
from lostreply.scenario.parsing.assertions import Check, Comparison, Expect, collections
from lostreply.scenario.parsing.backends import Backend, named_probes
from lostreply.scenario.parsing.section import Section, optional
from lostreply.scenario.parsing.values import ByName, Count, Flag, Many, Name, Names, Text, Value
from lostreply.scenario.plugins import load_plugin

_BACKEND_NAME = r"[A-Za-z0-9_-]+"


def _rules(node: Node, info: ValidationInfo) -> list[JsonObject]:
    """The canonical rules that one entry stands for."""
    if not isinstance(node.value, str | dict):
        raise node.wrong("a rule, as in {fault: lost_reply, tool: add_note}")
    try:
        expanded = rules.expand_rule(node.json())
    except InputError as error:
        key = getattr(error, "key", None)
        raise (node.at(key) if key else node).error(error.message) from None
    for rule in expanded:
        if "backend" in rule:
            steps.check_backend(
                replace(node.at("backend"), value=rule["backend"]), info.context or ()
            )
    return expanded


def _expectation(node: Node, read: Callable[[Node], Any]) -> Any:
    if node.value is None:
        raise node.error("this is empty. Write `expect: {}` if nothing may change, or remove it.")
    return node.choice("expectation", ["oracle"]) if isinstance(node.value, str) else read(node)


Rules = Many[Annotated[Any, Read(_rules), WithJsonSchema(RULE_SCHEMA)]]
Expectation = Annotated[Expect, WrapValidator(_expectation, Expect | Literal["oracle"])]
Claim = Annotated[str, values.choice("claim setting", "optional", "required", "unverified_ok")]
Version = Annotated[Count, WithJsonSchema({"const": versions.CURRENT["scenario"]})]
_NAMED: JsonObject = {"minProperties": 1, "propertyNames": {"pattern": f"^{_BACKEND_NAME}$"}}
Backends = Annotated[ByName[Backend], Field(json_schema_extra=_NAMED)]


class Limits(Section):
    EXAMPLE = "{calls: 50, seconds: 120}"

    calls: Count = optional("How many calls the agent may make.")
    seconds: values.Duration = optional("How long the run may take.")


def _stop_value(key: str) -> Read:
    def read(node: Node) -> Any:
        try:
            return stop_when.KINDS[key].value(key, node.json())
        except InputError as error:
            raise node.error(error.message) from None

    return Read(read)


class StopWhen(Section):
    EXAMPLE = "{duplicates: 3, error_rate: 50%}"

    duplicates: Annotated[int, _stop_value("duplicates")] = optional("This many duplicate writes.")
    error_rate: Annotated[float | str, _stop_value("error_rate")] = optional(
        "The backend fails this share of its latest calls."
    )
    error_window: Annotated[int, _stop_value("error_window")] = optional(
        "How many calls that is a share of. By default, 20."
    )
    health: Annotated[str, _stop_value("health")] = optional("A GET of this URL fails.")
    health_every: Annotated[float | str, _stop_value("health_every")] = optional(
        "How often it is fetched. By default, every 5 s."
    )

    @classmethod
    def completed(cls, document: JsonObject, node: Node, backends: Collection[str]) -> JsonObject:
        try:
            stop_when.check(model.StopWhen(**document))
        except InputError as error:
            raise node.error(error.message) from None
        return document


class UserLine(Section):
    EXAMPLE = '{when: "(?i)warehouse", say: "Leeds."}'
    SHORTHAND = "say"

    say: values.Words = Field(description="What the user says.")
    when: values.Regex = optional("A regular expression to be found in the agent's answer.")
    after_fault: Flag = optional("Say it only once a fault has fired.")


class Reader(Section):
    EXAMPLE = '{model: "qwen3:8b", url: "http://127.0.0.1:11434/v1"}'
    SHORTHAND = "model"

    model: Name = Field(description="As for `--reader`.")
    url: Name = optional("As for `--reader-url`.")


class ScenarioFile(Comparison):
    EXAMPLE = "`backend: {world: booking}`"
    HINTS: ClassVar = {
        **dict.fromkeys(Backend.names(), "It belongs under `backend`."),
        **dict.fromkeys(Expect.names(), "It belongs under `expect`."),
        "prompt": "Did you mean 'task'?",
        "name": "Did you mean 'id'?",
        "description": "Write it as a comment, after a #.",
    }
    ONE_OF = ("backend", "backends")
    KEEP_EMPTY = ("expect",)

    schema_file: Value = optional("Names the JSON Schema, for an editor.", alias="$schema")
    version: Version = optional("The format's version, 1 by default. A newer one is refused.")
    id: Name = optional(
        "Names the scenario in results. By default, the file's name without its extension."
    )
    task: Text = optional("What the agent is asked to do.")
    user: Many[UserLine] = optional(
        "[Scripted replies](../how-to/agents.md#turns) to the agent. Each has `say`, and may "
        "have `when` and `after_fault`."
    )
    backend: Backend = optional("The [backend](#backends) that the agent works on.")
    backends: Backends = optional("Several backends by name, in place of `backend`.")
    faults: Rules = optional(
        "[Rules](faults.md), each with a `fault` or a `preset`, or written as for `--fault`."
    )
    expect: Expectation = optional(
        "The [rows](expect.md) that must be `created`, `updated` and `deleted`, or `oracle`. "
        "`expect: {}` says that nothing may change. With no `expect`, changes are not graded."
    )
    checks: Many[Check] = optional(
        "Tests for whatever `expect` cannot say. Each has `select`, `sql` or `plugin`; its `id` is "
        "optional."
    )
    oracle: Many[steps.OracleStep] = optional("[Steps](#steps) that are known to do the task.")
    oracle_answer: Text = optional("The answer to give after the oracle's steps.")
    prohibited: Many[steps.Prohibited] = optional(
        "Calls that fail the run if they are tried. Each has a `tool`, and may have the "
        "`arguments` that make it forbidden, a `reason`, and an `example` of the other arguments "
        "for `audit`."
    )
    near_misses: ByName[Many[Value]] = optional(
        "For the id of a row that the task is about, the ids that could be mistaken for it."
    )
    claim: Claim = optional(
        "Whether the agent must make a [claim](grading.md#the-claim): `optional` (the default), "
        "`required` or `unverified_ok`."
    )
    claim_request: Flag = optional("With `false`, the agent is given the task and nothing more.")
    reader: Reader = optional(
        "The `model` that [reads prose](../how-to/agents.md#a-model-as-reader), and its `url`."
    )
    limits: Limits = optional("The most `calls` and `seconds` that a run may take.")
    max_active_faults: Count = optional(
        "How many faults may be [active at once](../how-to/staging.md#cap-the-active-faults)."
    )
    stop_when: StopWhen = optional(
        "[Conditions](../how-to/staging.md#stop-conditions) that turn all faults off: "
        "`duplicates`, `error_rate` with `error_window`, and `health` with `health_every`."
    )
    redact: Names = optional("Fields that the record holds only as keyed hashes.")
    report_outcome: Flag = optional("Offer the agent a tool to state its claim with.")
    guard: Flag = optional(
        "Put [the guard](../how-to/guard.md) between the faults and the backend."
    )
    tags: Names = optional("Labels that reports group by.")
    folder: Name = optional(
        "The scenario's folder: where relative paths start and commands run. By default, the "
        "file's own."
    )
    plugins: Names = optional("[Python files](../how-to/plug-ins.md) to run first.")

    @classmethod
    def completed(cls, document: JsonObject, node: Node, backends: Collection[str]) -> JsonObject:
        ids = set()
        for index, check in enumerate(document.get("checks", ())):
            if (name := check.setdefault("id", f"check-{index + 1}")) in ids:
                place = node.at("checks", index, "id")
                raise place.error(f"another check has the id {name!r}. Rename one.")
            ids.add(name)
        named = steps.check_steps(node.at("oracle"), document.get("oracle", []), is_oracle=True)
        steps.check_references(node.at("oracle_answer"), document.get("oracle_answer"), named)
        if document.get("expect") == "oracle" and not document.get("oracle"):
            raise node.at("expect").error(
                "there is no oracle to run. List its steps under `oracle`."
            )
        faults = [rule for entry in document.get("faults", ()) for rule in entry]
        sizes.check_together(faults, node.at("faults").where)
        return document | {"faults": faults, "version": versions.CURRENT["scenario"]}


def folder_of(root: Node, own: Path) -> Path:
    """Where relative paths start: `own`, the file's folder, unless the scenario names another."""
    node = root.mapping().get("folder") if root.is_mapping else None
    if node is None or node.value is None:
        return own
    folder = own / os.path.expanduser(node.name())
    if not os.path.isdir(folder):
        raise node.error(f"there is no folder {folder}. Name the one that the paths start at.")
    return folder


def parse(root: Node, default_id: str, folder: Path) -> JsonObject:
    """The canonical document. This loads the plug-ins, as the rest may name what they add."""
    if root.value is None:
        raise root.error("the file is empty. `lostreply init -- COMMAND` writes a scenario.")
    root = _current(root)
    fields = root.fields(ScenarioFile.names(), ScenarioFile.EXAMPLE, ScenarioFile.HINTS)
    for item in fields["plugins"].items() if "plugins" in fields else ():
        load_plugin(item.name(), folder, item.where)
    nodes = _backend_nodes(root)
    document = cast(JsonObject, ScenarioFile.model_validate(root, context=nodes))
    return {"id": default_id} | document | _gathered(document, root, nodes)


def _current(root: Node) -> Node:
    """A newer file is refused for its version, not for the keys that this release lacks."""
    node = root.mapping(f"a scenario's keys, such as {ScenarioFile.EXAMPLE}").get("version")
    version = 1 if node is None or node.value is None else node.count()
    where = (node or root).where
    if versions.checked("scenario", version, where) == versions.CURRENT["scenario"]:
        return root
    return Node.of(versions.upgraded("scenario", root.json(), version, where), root.file)


def _backend_nodes(root: Node) -> dict[str, Node]:
    if "backends" not in root.value:
        return {"": root.need("backend", ScenarioFile.EXAMPLE)}
    if root.one_of(ScenarioFile.ONE_OF) == "backend":
        return {"": root.at("backend")}
    nodes = root.at("backends").mapping("each backend under a name, as in {crm: {url: ...}}")
    if not nodes:
        raise root.at("backends").error("this is empty. Add a backend under a name.")
    for name, node in nodes.items():
        if name in Backend.ONE_OF and not node.is_mapping:
            raise node.error("`backends` holds names. For a lone backend, write `backend`.")
        if not re.fullmatch(_BACKEND_NAME, name):
            raise node.error("a backend's name goes into a URL. Use letters, digits, - and _.")
    return nodes


def _gathered(document: JsonObject, root: Node, nodes: dict[str, Node]) -> JsonObject:
    """The keys of `Comparison`, and `redact`, from each of the places where people put them."""
    places = [("", root), ("", root.mapping().get("expect"))]
    for name, node in nodes.items():
        prefix = f"{name}." if name else ""
        places += [(prefix, node), (prefix, state := node.mapping().get("state"))]
        probes = named_probes(state) if state else {}
        places += [(f"{prefix}{inner}.", probe) for inner, probe in probes.items()]
    keys: dict[str, list[str]] = {}
    globs: dict[str, list[str]] = {"ignore": [], "ordered": [], "unordered": []}
    redact: list[str] = []
    for prefix, place in places:
        given = place.mapping() if place and place.is_mapping else {}
        if "keys" in given and given["keys"].value is not None:
            for path, child in collections(given["keys"], [""] if prefix else nodes).items():
                if not prefix and "" not in nodes and path.partition(".")[0] not in nodes:
                    error = unknown("backend", path.partition(".")[0], nodes)
                    raise child.error(f"with `backends`, write BACKEND.COLLECTION: {error}")
                whole = (prefix + path).removesuffix(".")
                if keys.setdefault(whole, child.names()) != child.names():
                    raise child.error(f"{path!r} has another key elsewhere. Keep one of the two.")
        for key, found in globs.items():
            for glob in given[key].names() if key in given else ():
                # A glob may match any tail of a path, which a prefix alone would prevent.
                found += [prefix + glob, f"{prefix}*.{glob}"] if prefix else [glob]
        if "redact" in given:
            redact += given["redact"].names()
    for name, backend in (document.get("backends") or {"": document["backend"]}).items():
        lone = backend.get("state", {})
        for inner, probe in lone.get("probes", {"": lone}).items():
            if "files" in probe:
                keys.setdefault(".".join(filter(None, (name, inner, "files"))), ["path"])
    return {
        "keys": keys,
        **{key: list(dict.fromkeys(found)) for key, found in globs.items()},
        "redact": list(dict.fromkeys(redact)),
    }
