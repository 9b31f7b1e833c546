"""The probes that might show a server's state, from its settings, its resources and its tools."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from lostreply.proxy.client import BackendError
from lostreply.proxy.probes import postgres, redis, sqlite
from lostreply.proxy.protocol.wire import member
from lostreply.record import guesses
from lostreply.record.files import is_sqlite
from lostreply.record.jsonio import JsonObject
from lostreply.runs.run import Run
from lostreply.scenario.model import Backend, Scenario, StateProbe
from lostreply.scenario.variables import OF_THE_RUN, expand, referenced

_SQLITE_URL = re.compile(r"sqlite(?:3|\+\w+)?://")
_OPTION = re.compile(r"--?[\w-]+=")
_MOST_FILES = 2000
_MOST_OF_A_KIND = 8
_COMMITS = '--format={"id": "%H", "subject": "%f"}'


@dataclass(frozen=True)
class Candidate:
    """A probe to try."""

    name: str
    """What to call it beside others."""
    probe: StateProbe
    origin: str
    """What it reads, for a comment."""


def stores(scenario: Scenario, run: Run) -> Iterator[Candidate]:
    """The databases that the server was given."""
    for where, text in _settings(scenario.backends[""]):
        value = run.expand(text)
        is_new = "RUN_DIR" in referenced(text) and guesses.SQLITE_FILE.search(value)
        if redis.is_url(value):
            yield Candidate("redis", StateProbe(redis=text), f"the Redis database in {where}")
        elif _is_sql_url(value) or is_new or is_sqlite(scenario.folder / value):
            yield Candidate("db", StateProbe(sql=text), f"the database in {where}")


def folders(scenario: Scenario, run: Run) -> Iterator[Candidate]:
    """The folders that end the command, or else the run's own. An earlier one is a launcher's."""
    backend = scenario.backends[""]
    words = [text for _, text in _settings(replace(backend, env={}))]
    ending = itertools.takewhile(
        lambda text: text and os.path.isdir(scenario.folder / run.expand(text)), reversed(words)
    )
    for text in [*ending][::-1] or ["${RUN_DIR}"] * backend.uses_run_dir:
        path = scenario.folder / run.expand(text)
        if next(itertools.islice(path.rglob("*"), _MOST_FILES, None), None):
            continue
        if (path / ".git").exists():  # Even a look at a repository rewrites files in there.
            log = ("git", "-C", text, "log", "--all", _COMMITS)
            probes = {
                "commits": StateProbe(command=log, select="to_array(@)"),
                "files": StateProbe(files=text, select="files[?!starts_with(path, '.git/')]"),
            }
            origin = "the repository's commits and files, but not its index or its branches"
            yield Candidate("git", StateProbe(probes=probes), origin)
        else:
            yield Candidate("folder", StateProbe(files=text), "the folder that the server is given")


def inherited(backend: Backend) -> Iterator[Candidate]:
    """Databases that this process's environment names. They may be another program's."""
    for name, value in sorted(os.environ.items()) if backend.command else ():
        if name not in backend.env and name.isidentifier():
            if redis.is_url(value):
                yield Candidate("redis", StateProbe(redis=f"${{{name}}}"), name)
            elif _is_sql_url(value):
                yield Candidate("db", StateProbe(sql=f"${{{name}}}"), name)


async def resources(run: Run) -> AsyncIterator[Candidate]:
    with contextlib.suppress(BackendError):
        reply = await run.routers[""].backend.client.request("resources/list", {}, 10)
        listed = (reply.result or {}).get("resources")
        for each in listed[:_MOST_OF_A_KIND] if isinstance(listed, list) else ():
            if isinstance(each, dict) and isinstance(uri := each.get("uri"), str):
                probe = StateProbe(resource=_literal(uri), timeout=10)
                yield Candidate(str(each.get("name")), probe, "a resource that holds JSON rows")


def list_tools(tools: dict[str, JsonObject]) -> list[Candidate]:
    """Those of `tools` that need no arguments, the likeliest first."""
    bare = [name for name, tool in tools.items() if not member(tool, "inputSchema").get("required")]
    bare.sort(key=lambda name: not guesses.sounds_like_a_read(name))
    return [
        Candidate(name, StateProbe(tool=_literal(name), timeout=10), "a tool that lists rows")
        for name in bare[:_MOST_OF_A_KIND]
    ]


def with_own_copies(scenario: Scenario) -> Scenario:
    """The scenario with each run on its own copy of the SQLite files that the server was given.

    It is unchanged if the server has another store too, which runs would still share.
    """
    backend, variables = scenario.backends[""], {**os.environ, **OF_THE_RUN}
    copied: dict[str, str] = {}
    swaps = {}
    for _, text in _settings(backend):
        value = expand(text, variables)
        file = sqlite.file_of(value) if _SQLITE_URL.match(value) else value
        if "RUN_DIR" in referenced(text) or "://" in file:
            return scenario
        if is_sqlite(scenario.folder / file):
            if copied.setdefault(name := Path(file).name, file) != file:
                return scenario
            head, _, tail = value.rpartition(file) if "?" not in value else value.partition(file)
            swaps[text] = f"{head}${{RUN_DIR}}/{_literal(name)}{tail}"

    def swapped(word: str) -> str:
        text = _without_option(word)
        return word.removesuffix(text) + swaps[text] if text in swaps else word

    command = backend.command and tuple(map(swapped, backend.command))
    env = {name: swaps.get(value, value) for name, value in backend.env.items()}
    own = replace(backend, command=command, env=env, copy=tuple(map(_literal, copied.values())))
    return replace(scenario, backends={"": own})


def _settings(backend: Backend) -> Iterator[tuple[str, str]]:
    """Each value that the server is given, with where it is."""
    yield from (("the command", _without_option(word)) for word in (backend.command or ())[1:])
    yield from backend.env.items()


def _without_option(word: str) -> str:
    return word[option.end() :] if (option := _OPTION.match(word)) else word


def _is_sql_url(value: str) -> bool:
    return postgres.is_url(value) or bool(_SQLITE_URL.match(value))


def _literal(text: str) -> str:
    return text.replace("${", "$${")
