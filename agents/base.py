"""The agent protocol: the assignment that an agent gets, and the result that it returns."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol, TypedDict

from lostreply.record.calls import Reply
from lostreply.record.history import Owner
from lostreply.record.jsonio import Json, JsonObject
from lostreply.record.verdict import Evidence
from lostreply.scenario.model import Prohibited, Step

# Not valid JSON, on purpose: an agent that echoes its task must not thereby make a claim.
CLAIM_REQUEST = (
    'End your answer with one line of JSON, {"status": STATUS}, where STATUS is "success" if the '
    'task is done, "failure" if it is not, or "unverified" if you cannot tell.'
)


def task_for_agent(task: str, *, claim_request: bool) -> str:
    return f"{task.rstrip()}\n\n{CLAIM_REQUEST}" if claim_request else task


class Client(Protocol):
    """An MCP client of one backend. `call` raises `NoReply` if no reply comes."""

    async def list_tools(self) -> list[JsonObject]: ...

    async def call(self, tool: str, arguments: JsonObject) -> Reply: ...


class Message(TypedDict):
    role: Literal["user", "assistant"]
    content: str


class ReplyTo(Protocol):
    def __call__(self, answer: str, *, asks: bool = False) -> str | None:
        """The user's reply to an answer, which is then on record. None ends the conversation.

        `asks` is that the agent's protocol declares the answer to be a question.
        """


def no_reply(answer: str, *, asks: bool = False) -> None:
    """A user who never speaks again."""


@dataclass(kw_only=True)
class AgentResult:
    answer: str | None = None
    """That of the last turn."""
    asks: bool = False
    """Whether the agent's protocol declares that answer to be a question."""
    exit_status: int | None = None
    stderr: str = ""
    failure: str | None = None
    """How the agent broke down before it could answer, where no exit status says so."""
    usage: JsonObject | None = None
    cost_usd: float | None = None
    model: str | None = None
    problem: tuple[str, Owner, str] | None = None
    """(kind, owner, message) of what stopped the agent and was not its doing."""
    details: JsonObject = field(default_factory=dict)
    """Anything else for the record's `end` event."""


@dataclass(kw_only=True)
class Assignment:
    """One run, as an agent may know it."""

    task: str
    """It ends with `CLAIM_REQUEST`, unless the scenario turns that off."""
    servers: dict[str, str]
    """By backend, the name that an agent's configuration should give it."""
    urls: Callable[[], Awaitable[dict[str, str]]]
    """By backend, its Streamable HTTP URL. Nothing listens until this is first called."""
    connect: Callable[[str], AbstractAsyncContextManager[Client]]
    """An in-process client of the backend with that name."""
    traceparent: str
    keep: Callable[[str, str], None]
    """Store (file name, text) in the run's folder, with secrets masked."""
    reply_to: ReplyTo = no_reply
    """To be told each answer. An agent goes on for as long as it gives a reply."""
    private: tuple[Path, ...] = ()
    """Where the expected answer can be read, and so what to keep out of a working folder."""
    withheld: frozenset[str] = frozenset()
    """Variables that it must not inherit: with a client's secret it could get a token itself."""
    seed: int = 0
    """For scripts that choose at random. The faults' own seed cannot be worked out from it."""
    plan: tuple[Step, ...] = ()
    """The scenario's oracle with its variables expanded. For scripted agents alone."""
    plan_answer: str | None = None
    prohibited: tuple[Prohibited, ...] = ()
    near_misses: dict[str, tuple[Json, ...]] = field(default_factory=dict)
    """These two are for scripts that go wrong on purpose."""
    so_far: AgentResult = field(default_factory=AgentResult)
    """What is recorded if `act` is cancelled. An agent that spends money keeps it up to date."""


class Agent(Protocol):
    """An agent. One object serves every run of a campaign, several at once, and may be pickled."""

    @property
    def evidence(self) -> Evidence: ...

    def describe(self) -> JsonObject:
        """`name`, and all else that makes this agent itself. It is stored, so it holds no secret.

        A campaign is resumed only by an agent whose description is equal.
        """

    async def act(self, assignment: Assignment) -> AgentResult:
        """Do the task. Cancelled at a limit; raises `InputError` if the agent cannot start."""
