"""One running copy of a world."""

from __future__ import annotations

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Protocol

from lostreply.record.errors import InputError, unknown
from lostreply.record.jsonio import JsonObject
from lostreply.worlds import history
from lostreply.worlds.database import Database, Table
from lostreply.worlds.errors import InvariantViolation, NotFound, ToolError, ValidationError
from lostreply.worlds.tools import Tool, refusal, success

_LOCK_WAIT_SECONDS = 30


class Definition(Protocol):
    """What an instance needs of its `World`."""

    name: str
    start: datetime
    tools: dict[str, Tool]

    @property
    def tables(self) -> dict[str, Table]: ...

    @property
    def definitions(self) -> list[JsonObject]: ...


class Instance:
    """A world's database and tools, as `World.open` gives them. Any thread may use it."""

    def __init__(self, world: Definition, image: bytes, path: Path | None, task: str) -> None:
        self.world = world
        self.task = task
        self._lock = threading.Lock()
        self._rows: JsonObject = {}
        self._read_at = 0
        self._connection = _connect(":memory:")
        self._connection.deserialize(image)
        if path is not None:
            with closing(self._connection) as seeded:
                self._connection = _join(path, seeded)
        # Without recursive triggers, a row that REPLACE removes would miss the undo log.
        self._connection.executescript("PRAGMA foreign_keys = ON; PRAGMA recursive_triggers = ON")

    @property
    def version(self) -> int:
        """How many writes have changed the state."""
        with self._lock:
            return history.version(self._connection)

    def state(self) -> JsonObject:
        """Every table's rows. Do not change them: an untouched table is the same list next time."""
        with self._lock, _transaction(self._connection, write=False):
            db = Database(self._connection, self.world.tables, self.world.start)
            stale = history.touched_since(self._connection, self._read_at, self.world.tables)
            for table in self.world.tables:
                if table in stale or table not in self._rows:
                    self._rows[table] = db.find(table)
            self._read_at = history.version(self._connection)
            return dict(self._rows)

    def call(self, tool: str, arguments: JsonObject) -> JsonObject:
        """Run a tool, and return its CallToolResult."""
        with self._lock:
            return self._run(self._connection, tool, arguments)

    def call_at(self, version: int, tool: str, arguments: JsonObject) -> JsonObject:
        """What the call would have answered after `version` writes. It changes nothing."""
        with self._lock:
            past = history.copy_at(self._connection, version)
        with closing(past):
            return self._run(past, tool, arguments)

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def _run(self, connection: sqlite3.Connection, name: str, arguments: JsonObject) -> JsonObject:
        tool = self.world.tools.get(name)
        if tool is None:
            return refusal(NotFound(unknown("tool", name, self.world.tools).message))
        db = Database(connection, self.world.tables, self.world.start)
        try:
            with _transaction(connection, write=tool.write):
                result = success(tool.run(db, arguments))
                if tool.write:
                    history.advance(connection)
        except ToolError as error:
            return refusal(error)
        except sqlite3.IntegrityError as error:
            return refusal(InvariantViolation(str(error)))
        except UnicodeEncodeError:
            return refusal(ValidationError("some text is not valid Unicode"))
        return result


@contextmanager
def _transaction(connection: sqlite3.Connection, *, write: bool) -> Iterator[None]:
    """A read is always rolled back, so it cannot move the state, the ids or the clock."""
    connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
    try:
        yield
        if write:
            connection.commit()
    finally:
        connection.rollback()


def _connect(target: str | Path) -> sqlite3.Connection:
    return sqlite3.connect(
        target, timeout=_LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False
    )


def _join(path: Path, seeded: sqlite3.Connection) -> sqlite3.Connection:
    """Open the shared file. Whoever finds it empty fills it, under the write lock."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        connection = _connect(path)
        try:
            _fill_if_empty(connection, seeded, path)
        except BaseException:
            connection.close()
            raise
    except (OSError, sqlite3.Error) as error:
        raise InputError(
            f"cannot keep a world here: {error}. Name another file.", str(path)
        ) from None
    return connection


def _fill_if_empty(connection: sqlite3.Connection, seeded: sqlite3.Connection, path: Path) -> None:
    # A world has to outlive a process, not a power cut.
    connection.execute("PRAGMA synchronous = OFF")
    identity = "SELECT identity FROM _world"
    with _transaction(connection, write=True):
        names = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
        if not names:
            for statement in seeded.iterdump():
                if statement not in ("BEGIN TRANSACTION;", "COMMIT;"):
                    connection.execute(statement)
        elif "_world" not in names:
            raise InputError("this database is not a world's. Name a new file.", str(path))
        (held,), (wanted,) = (
            connection.execute(identity).fetchone(),
            seeded.execute(identity).fetchone(),
        )
        if held != wanted:
            raise InputError(f"it holds {held}, not {wanted}. Name a new file.", str(path))
