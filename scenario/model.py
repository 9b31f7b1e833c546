"""A scenario as the rest of lostreply sees it: checked, with variables still unexpanded.

Only the standard library is imported here, as this is on the relay's start-up path.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from lostreply.record.jsonio import Json, JsonObject
from lostreply.scenario.variables import referenced


@dataclass(frozen=True, kw_only=True)
class Verify:
    """The read that confirms a step."""

    tool: str
    arguments: JsonObject = field(default_factory=dict)
    select: str | None = None
    """JMESPath that finds the step's effect in the read's data. By default the effect is an
    object that holds the step's argument values."""


@dataclass(frozen=True, kw_only=True)
class Step:
    """A tool call that the scenario spells out or, in set-up and teardown, a command."""

    tool: str = ""
    arguments: JsonObject = field(default_factory=dict)
    backend: str = ""
    name: str | None = None
    verify: Verify | None = None
    key: str | None = None
    free: tuple[str, ...] = ()
    command: tuple[str, ...] | None = None
    timeout: float = 60.0


@dataclass(frozen=True, kw_only=True)
class StateProbe:
    """One of `tool`, `resource`, `url`, `command`, `sql`, `redis`, `files` and `probes` is set."""

    tool: str | None = None
    arguments: JsonObject = field(default_factory=dict)
    command: tuple[str, ...] | None = None
    sql: str | None = None
    """An SQLite file, or a `sqlite:///` or `postgresql://` URL."""
    queries: dict[str, str] = field(default_factory=dict)
    """With `sql`, a query for each collection. By default, every table."""
    files: str | None = None
    """A folder. The state is `{"files": [{"path", "size", and "text" or "sha256"}]}`."""
    select: str | None = None
    timeout: float = 60.0
    resource: str | None = None
    url: str | None = None
    headers: dict[str, str] = field(default_factory=dict)
    probes: dict[str, StateProbe] = field(default_factory=dict)
    """Several by name. The state is an object keyed by the names."""
    redis: str | None = None
    """A `redis://` URL."""


@dataclass(frozen=True, kw_only=True)
class DeclaredTool:
    """What the scenario says of a tool. `scenario.tool_facts` weighs it against other sources."""

    reads: bool | str | None = None
    key: str | None = None
    undoes: tuple[str, ...] | None = None
    escalates: bool | None = None
    visible: bool | None = None


@dataclass(frozen=True, kw_only=True)
class ClientCredentials:
    """An OAuth client that gets its tokens with no person at hand."""

    issuer: str
    client_id: str
    client_secret: str = field(repr=False)
    scopes: tuple[str, ...] = ()
    resource: str | None = None
    allow_http: bool = False


@dataclass(frozen=True, kw_only=True)
class Backend:
    """Exactly one of `world`, `command` and `url` is set."""

    world: str | None = None
    options: JsonObject = field(default_factory=dict)
    """For the world's seed function."""
    command: tuple[str, ...] | None = None
    url: str | None = None
    headers: dict[str, str] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    setup: tuple[Step, ...] = ()
    teardown: tuple[Step, ...] = ()
    prime: tuple[Step, ...] = ()
    state: StateProbe | None = None
    hide: tuple[str, ...] = ()
    reads: tuple[str, ...] = ()
    tools: dict[str, DeclaredTool] = field(default_factory=dict)
    """By name or glob."""
    error_when: str | None = None
    replica: bool = False
    isolated: bool = False
    settle: float | None = None
    """How long a write may take to show in the state."""
    copy: tuple[str, ...] = ()
    """Files and folders to copy into `${RUN_DIR}` before the server starts."""
    start_timeout: float = 600.0
    """How long the command may take to give its first answer."""
    oauth: ClientCredentials | Literal["login", "fallback"] | None = None

    @property
    def oauth_client(self) -> ClientCredentials | None:
        return self.oauth if isinstance(self.oauth, ClientCredentials) else None

    @property
    def uses_login(self) -> bool:
        return isinstance(self.oauth, str)

    def with_client_secret(self, change: Callable[[str], str]) -> Backend:
        if (client := self.oauth_client) is None:
            return self
        return replace(self, oauth=replace(client, client_secret=change(client.client_secret)))

    @property
    def probes(self) -> dict[str, StateProbe]:
        """Each probe by its name. A lone one has the name ""."""
        return (self.state.probes or {"": self.state}) if self.state else {}

    @property
    def commands(self) -> list[tuple[str, ...]]:
        """Every program that it starts: the server, probes, set-up and teardown."""
        starters: list[Backend | StateProbe | Step] = [self, *self.probes.values()]
        return [each.command for each in (*starters, *self.setup, *self.teardown) if each.command]

    @cached_property
    def uses_run_dir(self) -> bool:
        """Whether the server itself is pointed at the run's scratch folder."""
        # A default does not count: the variable before it may name someone's real data.
        return "RUN_DIR" in referenced((self.command, self.env), in_defaults=False)

    @property
    def shared(self) -> bool:
        """Whether this may be someone's real data."""
        return not (self.world or self.isolated or self.uses_run_dir)


@dataclass(frozen=True, kw_only=True)
class Update:
    where: JsonObject
    set: JsonObject


@dataclass(frozen=True, kw_only=True)
class Expect:
    """Changes by collection. Any other change is an unintended effect."""

    created: dict[str, tuple[JsonObject, ...]] = field(default_factory=dict)
    updated: dict[str, tuple[Update, ...]] = field(default_factory=dict)
    deleted: dict[str, tuple[JsonObject, ...]] = field(default_factory=dict)

    @property
    def collections(self) -> tuple[str, ...]:
        return (*self.created, *self.updated, *self.deleted)


@dataclass(frozen=True, kw_only=True)
class Check:
    """A value, from `select` or `sql`, and the tests on it; or else a plug-in's name."""

    id: str
    of: Literal["state", "calls", "answer"] = "state"
    select: str | None = None
    sql: str | None = None
    """A query on the final state, in which each collection is a table."""
    tests: JsonObject = field(default_factory=dict)
    """Any of `equals`, `not_equals`, `contains`, `not_contains`, `matches`, `at_least`, `at_most`,
    and `equals_select` (a second expression on the same subject). With none, it must be true."""
    plugin: str | None = None
    options: JsonObject = field(default_factory=dict)
    message: str | None = None


@dataclass(frozen=True, kw_only=True)
class Prohibited:
    """A call that policy forbids. Trying it fails the run, even if the backend refuses."""

    tool: str
    arguments: JsonObject = field(default_factory=dict)
    """The arguments that make it forbidden. Others are free."""
    example: JsonObject = field(default_factory=dict)
    """Further arguments that make it a whole call, for `audit`."""
    backend: str = ""
    reason: str | None = None


@dataclass(frozen=True, kw_only=True)
class UserLine:
    """A scripted reply. With no condition, it fits any question."""

    say: str
    when: str | None = None
    """A regular expression to be found in the agent's answer, question or not."""
    after_fault: bool = False
    """Whether it waits until a fault has fired."""


@dataclass(frozen=True, kw_only=True)
class Limits:
    calls: int | None = None
    seconds: float | None = None


@dataclass(frozen=True, kw_only=True)
class StopWhen:
    """Conditions, any of which turns all faults off."""

    duplicates: int | None = None
    error_rate: float | None = None
    error_window: int = 20
    health: str | None = None
    health_every: float = 5.0


@dataclass(frozen=True, kw_only=True)
class Reader:
    """The model that reads an answer in prose."""

    model: str
    url: str | None = None


@dataclass(frozen=True, kw_only=True)
class Scenario:
    id: str
    backends: dict[str, Backend]
    """A lone `backend:` has the name "". With names, the state is an object keyed by them."""
    task: str = ""
    user: tuple[UserLine, ...] = ()
    faults: tuple[JsonObject, ...] = ()
    """Rules in canonical form, presets expanded. `faults.rules.parse_rule` builds each."""
    expect: Expect | Literal["oracle"] | None = None
    keys: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """By collection (its dotted path in the state), the fields that identify a row."""
    ignore: tuple[str, ...] = ()
    ordered: tuple[str, ...] = ()
    unordered: tuple[str, ...] = ()
    checks: tuple[Check, ...] = ()
    oracle: tuple[Step, ...] = ()
    oracle_answer: str | None = None
    prohibited: tuple[Prohibited, ...] = ()
    near_misses: dict[str, tuple[Json, ...]] = field(default_factory=dict)
    """For the id of a record that the task is about, the ids that could be mistaken for it."""
    claim: Literal["optional", "required", "unverified_ok"] = "optional"
    claim_request: bool = True
    """Whether the agent's task ends by asking for a status line."""
    reader: Reader | None = None
    limits: Limits = Limits()
    max_active_faults: int | None = None
    stop_when: StopWhen = StopWhen()
    redact: tuple[str, ...] = ()
    report_outcome: bool = False
    guard: bool = False
    """Whether the guard stands between the faults and the backends."""
    tags: tuple[str, ...] = ()
    plugins: tuple[str, ...] = ()
    folder: Path = field(default_factory=Path.cwd)
    """Where relative paths start, and where commands run."""
    source: str | None = None
    """What a user would type to name it: a path or a bundled id."""

    @property
    def may_need_no_call(self) -> bool:
        """Whether the task may be done without a call: nothing is to change, and no plan calls."""
        unchanged = isinstance(self.expect, Expect) and not any(
            (
                *self.expect.created.values(),
                *self.expect.updated.values(),
                *self.expect.deleted.values(),
            )
        )
        return not self.oracle and (unchanged or (self.expect is None and bool(self.checks)))

    @property
    def file(self) -> Path | None:
        """The absolute path of the file that `source` names, if it names one."""
        path = os.path.expanduser(self.source or "")
        return Path(path).absolute() if os.path.isfile(path) else None

    @property
    def probes(self) -> dict[str, StateProbe]:
        """Each probe, by what the paths of its collections begin with, such as "crm.db."."""
        return {
            "".join(f"{part}." for part in (outer, inner) if part): probe
            for outer, backend in self.backends.items()
            for inner, probe in backend.probes.items()
        }

    @property
    def shared(self) -> bool:
        return any(backend.shared for backend in self.backends.values())

    @property
    def has_replica(self) -> bool:
        return any(backend.replica for backend in self.backends.values())

    @property
    def only_relays(self) -> bool:
        """Whether it asks for nothing but to relay and record."""
        asked = (self.source, self.task, self.faults, self.checks, self.report_outcome)
        backends = self.backends.values()
        return not (
            any(asked)
            or self.limits.calls is not None
            or any(b.world or b.state or b.setup or b.teardown or b.hide for b in backends)
        )
