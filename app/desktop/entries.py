"""The entries that we write, and how to read one back.

An entry of ours says all that is needed to recognise and undo it, with no key of our own: clients
reject or drop those. Values that may be secret stay in `env`, and arguments only name them.
"""

from __future__ import annotations

import os
import re
import shlex
import sys
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from lostreply.desktop.clients import Client
from lostreply.record.errors import InputError
from lostreply.record.jsonio import Json, JsonObject
from lostreply.runs.logins import is_logged_in
from lostreply.scenario.document import to_document
from lostreply.scenario.model import Scenario
from lostreply.scenario.variables import OF_THE_RUN, expand, referenced

# A wrapped server's PYTHONPATH and working folder are its own, and must not reach our imports.
_SERVE = ["-E", "-P", "-m", "lostreply", "serve"]
_URL_KEYS = ("url", "httpUrl", "serverUrl")
_URL_VARIABLE = "LOSTREPLY_UPSTREAM_URL"
_HEADER_VARIABLE = "LOSTREPLY_UPSTREAM_HEADER_"


@dataclass(frozen=True, kw_only=True)
class Options:
    """What `install` passes on to `serve`."""

    out: Path
    faults: tuple[str, ...] = ()
    seed: int = 0
    report_outcome: bool = False
    allow_shared: bool = False

    def arguments(self, run: str) -> list[str]:
        return [
            *("--run", run, "--out", str(self.out)),
            *(part for spec in self.faults for part in ("--fault", spec)),
            *["--seed", str(self.seed)] * bool(self.seed),
            *["--report-outcome"] * self.report_outcome,
            *["--allow-shared"] * self.allow_shared,
        ]


def is_ours(entry: Json) -> bool:
    args = entry.get("args") if isinstance(entry, dict) else None
    return _strings(args) and args is not None and args[: len(_SERVE)] == _SERVE


def wraps(entry: JsonObject) -> bool:
    return "--" in entry["args"] or "--url-from" in entry["args"]


def is_upstream(variable: str) -> bool:
    """Whether it carries a wrapped server's URL or one of its headers."""
    return variable.startswith((_URL_VARIABLE, _HEADER_VARIABLE))


def option(entry: JsonObject, name: str) -> list[str]:
    """The values that an entry of ours gives one of `serve`'s options."""
    args = entry["args"]
    own = args[: args.index("--")] if "--" in args else args
    return [value for before, value in pairwise(own) if before == name]


def _strings(value: Json) -> bool:
    return isinstance(value, list) and all(isinstance(each, str) for each in value)


def for_scenario(
    scenario: Scenario, backend: str, client: Client, options: Options, run: str
) -> JsonObject:
    args = [*_SERVE, source_of(scenario), *options.arguments(run)]
    entry = {"command": sys.executable, "args": args + ["--backend", backend] * bool(backend)}
    env = _environment(scenario, client)
    return ({"type": "stdio"} if client.typed else {}) | entry | ({"env": env} if env else {})


def source_of(scenario: Scenario) -> str:
    source = os.path.expanduser(scenario.source or scenario.id)
    return os.path.abspath(source) if os.path.isfile(source) else source


def _environment(scenario: Scenario, client: Client) -> dict[str, str]:
    """A client starts its servers with few of the user's variables."""
    document = to_document(scenario)
    expand((scenario.task, scenario.backends), {**os.environ, **OF_THE_RUN})  # Is any unset?
    names = sorted((referenced(document) - OF_THE_RUN.keys()) & os.environ.keys())
    env = {
        name: client.reference % name if client.reference else os.environ[name] for name in names
    }
    backends = scenario.backends.values()
    if any(each.commands for each in backends):
        env["PATH"] = os.pathsep.join(dict.fromkeys(map(os.path.abspath, os.get_exec_path())))
    return env


def wrapped(entry: Json, client: Client, options: Options, run: str) -> JsonObject:
    """`entry` behind the proxy, with all its other keys. Raises `InputError` if it cannot be."""
    if not isinstance(entry, dict) or not isinstance(entry.get("env") or {}, dict):
        raise InputError("it, and its `env`, must be JSON objects.")
    own = [*_SERVE, *options.arguments(run)]
    if not entry.get("command"):
        return _wrapped_url(entry, own)
    argv = [entry["command"], *args] if isinstance(args := entry.get("args") or [], list) else None
    if argv is None or not _strings(argv):
        raise InputError("its `command` must be a string, and its `args` a list of strings.")
    if "lostreply" in [Path(each).stem for each in argv] and {"serve", "connect"} & set(argv):
        raise InputError("it runs lostreply already. Add --fault to its `args` instead.")
    if client.name == "cursor" and " " in argv[0] and not re.search(r"[/\\]", argv[0].split()[0]):
        argv[:1] = shlex.split(argv[0])  # Cursor takes a whole command line there.
    if options.faults:  # `finish` may have to start the server as it was, for a late commit.
        given = (entry.get("env") or {}).items()
        names = [name for name, value in given if name.isidentifier() and value is not None]
        own += [part for name in names for part in ("--env", name)]
    return _swapped(entry, "command", {"command": sys.executable, "args": [*own, "--", *argv]})


def _wrapped_url(entry: JsonObject, own: list[str]) -> JsonObject:
    key = next((key for key in _URL_KEYS if isinstance(entry.get(key), str)), None)
    if key is None:
        raise InputError("it has neither a `command` nor a `url`.")
    url, headers, kind = entry[key], entry.get("headers") or {}, entry.get("type")
    if kind == "ws" or not url.lower().startswith(("http://", "https://", "${")):
        raise InputError("only stdio, Streamable HTTP and SSE can be wrapped. Use one of those.")
    if entry.get("headersHelper"):
        raise InputError("the client runs a program for its headers. Use `headers` instead.")
    is_known = "${" not in url  # Only the client can fill in a reference.
    if (entry.get("oauth") or entry.get("auth")) and is_known and not is_logged_in(url):
        raise InputError(
            "the client signs in to it, and the proxy needs a login of its own. Run "
            "`lostreply login URL` with the server's URL, and repeat this command."
        )
    if not isinstance(headers, dict) or not _strings(list(headers.values())):
        raise InputError("its `headers` must be an object of strings.")
    env, args = (
        {**(entry.get("env") or {}), _URL_VARIABLE: url},
        [*own, "--url-from", _URL_VARIABLE],
    )
    for number, (name, value) in enumerate(headers.items(), 1):
        env[f"{_HEADER_VARIABLE}{number}"] = value
        args += ["--header-from", f"{name}={_HEADER_VARIABLE}{number}"]
    rest = {name: value for name, value in entry.items() if name != "headers"}
    rest |= {"type": "stdio"} if "type" in entry else {}
    return _swapped(rest, key, {"command": sys.executable, "args": args, "env": env})


def unwrapped(entry: JsonObject, original: JsonObject | None) -> JsonObject:
    """The server that `entry` wraps, with whatever the user has changed in it since."""
    args = entry["args"]
    rest = {name: value for name, value in entry.items() if name != "args"}
    if "--" in args:
        command, *own = args[args.index("--") + 1 :] or [""]
        listed = {"args": own} if own or "args" in (original or {}) else {}
        return _swapped(rest, "command", {"command": command} | listed)
    env = dict(rest.pop("env", None) or {})
    key = next((key for key in _URL_KEYS if key in (original or {})), "url")
    restored: JsonObject = {key: env.pop(_URL_VARIABLE, "")}
    pairs = (each.partition("=") for each in option(entry, "--header-from"))
    if headers := {name: env.pop(variable) for name, _, variable in pairs if variable in env}:
        restored["headers"] = headers
    if "type" in rest:
        rest["type"] = (original or {}).get("type", "http")
    return _swapped(rest, "command", restored | ({"env": env} if env else {}))


def _swapped(entry: JsonObject, key: str, members: JsonObject) -> JsonObject:
    """`entry` with `members` where `key` was."""
    result: JsonObject = {}
    for name, value in entry.items():
        if name == key:
            result |= members
        elif name not in members:
            result[name] = value
    return result | members
