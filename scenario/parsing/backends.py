"""A backend, and the probe that reads its state."""

import re
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import PurePath
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator as Read
from pydantic import Field, WrapValidator

from lostreply.record.errors import InputError
from lostreply.record.jsonio import JsonObject
from lostreply.scenario import model
from lostreply.scenario.node import Node
from lostreply.scenario.parsing.assertions import Comparison
from lostreply.scenario.parsing.section import Section, optional
from lostreply.scenario.parsing.steps import SetupStep, Step, check_steps
from lostreply.scenario.parsing.values import (
    ByName,
    Command,
    Duration,
    Flag,
    Jmespath,
    Many,
    Name,
    Names,
    Object,
    Text,
    Url,
    Words,
    jmespath,
)
from lostreply.worlds.registry import WORLDS


def _queries(node: Node) -> dict[str, Node]:
    return node.mapping("a query for each collection, as in {notes: SELECT ...}")


class Tables(Section):
    """The keys that say what to read from a database. They may stand beside `sql` or under it."""

    tables: Names = optional("The tables to read. By default, all.")
    queries: Annotated[dict[Any, Words], Read(_queries)] = optional("A SELECT for each collection.")

    @classmethod
    def completed(cls, document: JsonObject, node: Node, backends: Collection[str]) -> JsonObject:
        database = document.get("sql", {})
        queries = dict(database.get("queries", {}))
        for table in document.get("tables", ()):
            quoted = ('"' + part.replace('"', '""') + '"' for part in table.split("."))
            queries[table] = f"SELECT * FROM {'.'.join(quoted)}"
        sql = database.get("url") or database.get("path")
        return document | {"sql": sql, "queries": queries | document.get("queries", {})}


class Database(Tables):
    EXAMPLE = "{path: notes.db}"
    ONE_OF = ("url", "path")

    url: Name = optional("A `sqlite:///` or `postgresql://` URL.")
    path: Name = optional("An SQLite file.")


def _database(node: Node, read: Callable[[Node], Any]) -> Any:
    return read(node) if node.is_mapping else {"path": node.name()}


class Probe(Comparison, Tables):
    EXAMPLE = "{tool: list_notes}"
    SHORTHAND = "tool"
    ONE_OF: ClassVar[tuple[str, ...]] = (
        "tool",
        "resource",
        "url",
        "command",
        "sql",
        "redis",
        "files",
    )
    GOES_WITH: ClassVar = {"arguments": "tool", "headers": "url", "queries": "sql", "tables": "sql"}

    tool: Name = optional("A tool that returns the state.")
    arguments: Object = optional("The call's arguments.")
    resource: Name = optional("The URI of an MCP resource that holds the state.")
    url: Url = optional("An address whose GET returns the state.")
    headers: ByName[Text] = optional("Sent to the URL.")
    command: Command = optional("A program that prints the state, and its arguments.")
    sql: Annotated[Database, WrapValidator(_database, Database | str)] = optional(
        "An SQLite file, or a `sqlite:///` or `postgresql://` URL."
    )
    redis: Name = optional("A `redis://` or `rediss://` URL.")
    files: Name = optional("A folder. Each file is a row of the collection `files`.")
    select: Jmespath = optional("JMESPath that picks the state out of what was read.")
    timeout: Duration = optional("How long one reading may take. By default, 60 s.")


def _reads(node: Node) -> bool | str:
    """Spelt as text, `true` would be JMESPath for an argument of that name."""
    try:
        return node.boolean()
    except InputError:
        if not isinstance(node.value, str):
            raise node.wrong("true or false, or JMESPath on the call's arguments") from None
    return jmespath(node)


class DeclaredTool(Section):
    EXAMPLE = "{key: request_id}"

    reads: Annotated[bool | str, Read(_reads)] = optional(
        "Whether it changes nothing: `true`, `false`, or JMESPath on a call's arguments."
    )
    key: Name = optional("The argument that makes a repeat safe: its idempotency key.")
    undoes: Names = optional("Globs for the tools whose work it takes back.")
    escalates: Flag = optional("It hands the matter to a person, so it may be given a canary.")
    visible: Flag = optional(
        "The probe shows what it writes, so a call that changes nothing uses up no fault."
    )


class State(Probe):
    ONE_OF = (*Probe.ONE_OF, "probes")

    probes: ByName[Probe] = optional("Several probes by name. This key itself may be left out.")

    @classmethod
    def completed(cls, document: JsonObject, node: Node, backends: Collection[str]) -> JsonObject:
        if "probes" in document:
            for key in document.keys() & {"select", "timeout"}:
                raise node.at(key).error("this belongs under one of the probes. Move it there.")
            if not document["probes"]:
                raise node.at("probes").error("this is empty. Add a probe under a name.")
            for name, probe in node.at("probes").mapping().items():
                if not re.fullmatch(r"[\w-]+", name):
                    raise probe.error(
                        "a probe's name goes into paths. Use letters, digits, - and _."
                    )
        return super().completed(document, node, backends)


def named_probes(state: Node) -> dict[str, Node]:
    """The probes by name, with or without the key `probes`. Empty if there is a lone one."""
    given = state.mapping() if state.is_mapping else {}
    if "probes" in given:
        return given["probes"].mapping("each probe under a name, as in {db: {sql: shop.db}}")
    named = {name: node for name, node in given.items() if name not in Comparison.names()}
    all_probes = all(
        node.is_mapping and node.value.keys() & set(Probe.ONE_OF) for node in named.values()
    )
    # A probe may be called `files`, but `sql: {url: ...}` with its `queries` is a lone one.
    return (
        named
        if all_probes and named.keys() - {"sql", "arguments", "headers", *Tables.names()}
        else {}
    )


def _state(node: Node, read: Callable[[Node], Any]) -> Any:
    if (named := named_probes(node)) and "probes" not in node.value:
        rest = {key: value for key, value in node.value.items() if key not in named}
        probes = replace(node, value={name: node.value[name] for name in named})
        node = replace(node, value=rest | {"probes": probes})
    return read(node)


class ClientCredentials(Section):
    EXAMPLE = '{issuer: "https://id.example", client_id: ci, client_secret: "${SECRET}"}'

    issuer: Url = Field(description="The authorisation server. The secret goes nowhere else.")
    client_id: Name = Field(description="The client's id there.")
    client_secret: Name = Field(description="The client's secret. Give it as a `${VARIABLE}`.")
    scopes: Names = optional("The scopes to ask for. By default, the issuer chooses.")
    resource: Name = optional("What to ask a token for, if not for the backend's URL.")
    allow_http: Flag = optional("Allow plain HTTP to a host other than this machine.")


def _oauth(node: Node, read: Callable[[Node], Any]) -> Any:
    if not node.is_mapping and node.value not in ("login", "fallback"):
        raise node.wrong(f"`login`, or a client as in {ClientCredentials.EXAMPLE}")
    return read(node) if node.is_mapping else node.value


_Mapped = Annotated[Probe, Field(json_schema_extra={"type": "object"})]
World = Annotated[str, Read(lambda node: WORLDS.get(node.name(), node.where).name)]


class Backend(Comparison):
    EXAMPLE = "{command: [python, server.py]}"
    HINTS: ClassVar = {
        "args": "Put the arguments in `command`, as in [npx, -y, my-server].",
        "cwd": "Commands run in the scenario's folder. Remove this key, or set `folder` at the "
        "top.",
        **dict.fromkeys(
            ("task", "faults", "expect", "checks", "oracle", "claim", "limits", "plugins"),
            "It belongs at the top level, with no indentation.",
        ),
    }
    ONE_OF = ("world", "command", "url")
    GOES_WITH: ClassVar = {
        "options": "world",
        "headers": "url",
        "oauth": "url",
        "start_timeout": "command",
    }

    world: World = optional("A simulated backend: a [world](worlds.md).")
    options: Object = optional("The settings for the world's seed.")
    command: Command = optional(
        "A stdio server, as a list or as one string that is split at spaces and quotes. It runs in "
        "the scenario's folder. No shell is involved, so `>`, `*` and `$NAME` are plain text."
    )
    env: ByName[Text] = optional(
        "Added to the environment of the server and of the backend's other commands."
    )
    copy_: Names = optional(
        "Files and folders to copy into `${RUN_DIR}` before the server starts, so that each run "
        "has its own.",
        alias="copy",
    )
    start_timeout: Duration = optional(
        "How long the command may take to give its first answer. By default, 600 s."
    )
    url: Url = optional("A server on Streamable HTTP, or on the old HTTP+SSE.")
    headers: ByName[Text] = optional("Sent to the URL.")
    oauth: Annotated[
        ClientCredentials, WrapValidator(_oauth, ClientCredentials | Literal["login", "fallback"])
    ] = optional(
        "How the proxy [logs in](../how-to/oauth.md) to the URL: `login`, or client credentials. "
        "`fallback` is the login for requests that have no `Authorization` of their own."
    )
    state: Annotated[State, WrapValidator(_state, State | dict[str, _Mapped])] = optional(
        "The [probe](probes.md) that reads what really happened, or several by name."
    )
    settle: Duration = optional(
        "How long a [queued write](probes.md#queued-writes) may take to show in the state."
    )
    setup: Many[SetupStep] = optional(
        "Steps to run before the agent's first call. Rules never count them."
    )
    teardown: Many[SetupStep] = optional(
        "Steps after the final state is read. Rules never count them."
    )
    hide: Names = optional(
        "Globs for tools that the agent can neither see nor call. Set-up and the probe still can."
    )
    reads: Names = optional(
        "Globs for tools that change nothing. Without this or `readOnlyHint`, a tool may write."
    )
    tools: ByName[DeclaredTool] = optional(
        "By name or glob, [what each tool does](expect.md#what-a-call-did). It outranks "
        "annotations."
    )
    error_when: Jmespath = optional(
        "For servers that do not set `isError`: a JMESPath that is true of a reply's data when the "
        "call failed."
    )
    prime: Many[Step] = optional("Reads to fetch before a write, so that they can be stale.")
    replica: Flag = optional("Start a second instance for [stale reads](faults.md#stale-reads).")
    isolated: Flag = optional(
        "With `true`, the backend is not [shared](../how-to/own-server.md#shared-backends)."
    )
    redact: Names = optional("Added to the scenario's `redact`.")

    @classmethod
    def completed(cls, document: JsonObject, node: Node, backends: Collection[str]) -> JsonObject:
        command, env = tuple(document.get("command", ())), document.get("env", {})
        for name, value in env.items():
            if not name or "=" in name or "\0" in name + value:
                raise node.at("env", name).error("no process can be given this. Write NAME: value.")
        if "oauth" in document and "authorization" in map(str.lower, document.get("headers", {})):
            raise node.at("oauth").error("`headers` has Authorization too. Keep one of the two.")
        for key in ("setup", "teardown", "prime"):
            check_steps(node.at(key), document.get(key, []))
        if "settle" in document and "state" not in document:
            raise node.at("settle").error("this waits for a probe to see a write. Add `state`.")
        copied = document.get("copy", ())
        if copied and not model.Backend(command=command, env=env).uses_run_dir:
            raise node.at("copy").error(
                "the server would not use the copy. Point its `command` or `env` at ${RUN_DIR}."
            )
        if len({PurePath(name).name for name in copied}) < len(copied):
            raise node.at("copy").error("two of these have one name in ${RUN_DIR}. Rename one.")
        if document.get("replica"):
            replica = node.at("replica")
            if any("command" in step for step in document.get("setup", ())):
                raise replica.error(
                    "a replica repeats the set-up, and a command could then act twice on one "
                    "store. Set up with tools, or list the reads under `prime`."
                )
            if "world" in document:
                raise replica.error("a world's reads can be stale without one. Remove this.")
            if not command or not model.Backend(command=command, env=env).uses_run_dir:
                raise replica.error(
                    "a replica repeats every write, so it could double them in your data. It needs "
                    "a `command` that keeps its state under ${RUN_DIR}, named in `command` or "
                    "`env`; `isolated: true` is not enough. Otherwise list the reads under `prime`."
                )
        return document
