"""What the relay needs of any backend."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from lostreply.proxy.backends.credentials import Credentials
from lostreply.proxy.changes import Changes
from lostreply.proxy.outbox import Valve
from lostreply.proxy.protocol.channel import Channel, Listener, Session
from lostreply.proxy.protocol.wire import MESSAGE_LIMIT, Message
from lostreply.record.calls import Snapshots
from lostreply.record.journal import Cork
from lostreply.record.jsonio import Json, JsonObject
from lostreply.scenario.model import Backend


@dataclass(frozen=True)
class Launch:
    """A backend with its variables expanded, and where it is to run."""

    backend: Backend
    folder: Path
    task: str = ""
    database: Path | None = None
    """For a world that several processes share."""
    limit: int = MESSAGE_LIMIT
    cork: Cork = field(default_factory=Cork)
    changes: Changes = field(default_factory=Changes)
    """To be told when `busy`, `has_spoken` or `is_starting` may have changed."""
    scratch: Path = Path()
    variables: dict[str, str] = field(default_factory=dict)
    """Those that the run itself sets."""
    inherited: Callable[[], Mapping[str, str]] = field(default=lambda: os.environ, compare=False)
    """The environment that the backend's own `env` is added to."""
    credentials: Credentials | None = field(default=None, compare=False)
    """For a backend with `oauth`."""


class Connection(ABC):
    speaks_http = False
    """Whether HTTP sessions and headers are the backend's own business."""
    snapshots: Snapshots | None = None

    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self._changes = launch.changes
        self.incoming = Valve()
        """Closed by a client that reads slowly."""
        self.outgoing = Valve()
        """Closed while the backend reads slowly."""
        self.on_problem: Callable[[str, str], None] = lambda kind, message: None
        self.on_exit: Callable[[], None] = lambda: None
        self.tool: Callable[[str], JsonObject | None] = lambda name: None
        self.is_alone = False
        """Whether it has one client, whose end is this process's too."""
        self.has_spoken = False
        self.start_failure: str | None = None

    @property
    @abstractmethod
    def busy(self) -> bool:
        """Whether more is to be expected of it."""

    @property
    def owes_reply(self) -> bool:
        return self.busy

    @property
    def is_starting(self) -> bool:
        """Whether it is a command that has yet to answer anything."""
        return False

    @abstractmethod
    async def start(self) -> None:
        """Raises InputError if it cannot."""

    @abstractmethod
    async def close(self, patience: float = 1.0) -> None: ...

    @abstractmethod
    def request(self, message: Message, listener: Listener) -> None: ...

    @abstractmethod
    def notify(self, message: Message, channel: Channel) -> None:
        """Send a frame that asks for no reply, JSON or not."""

    @abstractmethod
    def batch(self, message: Message, listeners: list[Listener], channel: Channel) -> None:
        """Send a batch whole. Each listener hears its member; `channel` gets an array of them."""

    @abstractmethod
    def takes_whole(self, members: list[Message], channel: Channel) -> bool: ...

    @abstractmethod
    def abandon(self, channel: Channel) -> None:
        """The client of a modern request has hung up, which cancels the request."""

    @abstractmethod
    def attach(self, session: Session, *, sole: bool = False) -> None:
        """A `sole` session is the only client, and gets all that the backend says."""

    @abstractmethod
    def detach(self, session: Session) -> None: ...

    def state(self) -> Json:
        """The state of a backend that needs no probe."""
        raise NotImplementedError

    async def restart(self, patience: float) -> None:
        """Stop a server that is a command, and start it again on the same data."""
        raise NotImplementedError

    async def renew(self, launch: Launch) -> None:
        """Get ready for the next run of the same name."""
        self.launch = launch

    def end_input(self) -> None:  # noqa: B027
        """The client has closed its end, and we have nothing of our own to send."""
