"""The guard's store: for each write its intent, and then its result, in SQLite.

Processes share it. Each holds a numbered lock file beside the store, so another can tell a call
that is running from one whose sender was killed. All SQL runs in one thread of its own, so that the
relay never waits for the disk.
"""

from __future__ import annotations

import asyncio
import contextlib
import hmac
import itertools
import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple, TypeVar

from lostreply.record import versions
from lostreply.record.calls import matches
from lostreply.record.errors import InputError
from lostreply.record.jsonio import Json, canonical
from lostreply.record.locks import locked

T = TypeVar("T")

_APPLICATION = int.from_bytes(b"lrgd")
_BUSY = 3.0
"""For how many seconds a write waits for a store that another process has locked."""
_PURGED_AT_ONCE = 64
_WAL_LIMIT = 4 * 2**20
_SCHEMA = (
    "CREATE TABLE salt (value BLOB NOT NULL)",
    """CREATE TABLE writes (
        id INTEGER PRIMARY KEY,
        identity BLOB NOT NULL UNIQUE,
        arguments BLOB NOT NULL,
        server BLOB NOT NULL,
        tool TEXT NOT NULL,
        keyed INTEGER NOT NULL,
        sender INTEGER,  -- Its lock file's number, while the call runs.
        reply BLOB,      -- With neither, the outcome is unknown.
        expires REAL NOT NULL
    )""",
    "CREATE INDEX writes_by_expiry ON writes (expires)",
)


class StoreError(Exception):
    """The store cannot be used just now."""


class Write(NamedTuple):
    """A call, as the store tells it from others. Only `tool` is stored as it is."""

    server: Json
    caller: Json
    tool: str
    key: Json
    """None if it has none: its arguments then identify it."""
    arguments: Json
    lapses: bool = False
    """Whether an identical call is a new one once any other write has come between them."""


class Claim(NamedTuple):
    state: Literal["new", "running", "done", "unknown", "conflict", "other_server"]
    entry: int
    reply: bytes = b""


class GuardStore:
    def __init__(self, file: Path | None, keep: float) -> None:
        """With no `file` it is in memory. An entry is kept for `keep` seconds, unless told less."""
        self._file, self._keep = file and file.resolve(), keep
        self._thread = ThreadPoolExecutor(1, "guard-store")
        self._db: sqlite3.Connection | None = None
        self._inode = 0
        self._salt = b""
        self._sender = 0
        self._lock: BinaryIO | None = None
        self._closed = False
        self._running: set[int] = set()

    async def open(self) -> None:
        """Raises InputError if this can never be our store, and StoreError if it is not now."""
        await self._submit(lambda db: None, durable=False, refusal=True)

    async def claim(self, write: Write) -> Claim:
        """What is known of this write. If it is `new`, its intent is now on disk."""
        return await self._submit(lambda db: self._claim(db, write), durable=True)

    async def finish(
        self, entry: int, reply: bytes | None, keep: float | None, undone: tuple[str, ...] = ()
    ) -> None:
        """Store the reply, or None for an unknown outcome. Keyless calls of `undone` tools lapse.

        It need not be durable: if it is lost, the outcome is unknown, and nothing is sent again.
        """

        def update(db: sqlite3.Connection) -> None:
            expires = time.time() + (self._keep if keep is None else keep)
            sql = "UPDATE writes SET sender = NULL, reply = ?, expires = ? WHERE id = ?"
            db.execute(sql, (reply, expires, entry))
            if undone:
                sql = "SELECT id, tool FROM writes WHERE NOT keyed AND reply NOTNULL AND id < ?"
                over = [(n,) for n, tool in db.execute(sql, (entry,)) if matches(tool, undone)]
                db.executemany("DELETE FROM writes WHERE id = ?", over)

        await self._end(entry, update)

    async def release(self, entry: int) -> None:
        """The server did not run the call, so it may be sent again."""
        await self._end(entry, lambda db: db.execute("DELETE FROM writes WHERE id = ?", (entry,)))

    async def close(self) -> None:
        if not self._closed:
            self._closed = True
            await asyncio.wrap_future(self._thread.submit(self._disconnect))
            self._thread.shutdown()

    async def _end(self, entry: int, work: Callable[[sqlite3.Connection], object]) -> None:
        try:
            await self._submit(work, durable=False)
        finally:
            self._running.discard(entry)

    async def _submit(
        self, work: Callable[[sqlite3.Connection], T], *, durable: bool, refusal: bool = False
    ) -> T:
        if self._closed:
            raise StoreError("it is closed")
        deadline = time.monotonic() + _BUSY  # From now, or those in a queue would each wait anew.

        def in_transaction() -> T:
            with self._transaction(deadline, durable=durable) as db:
                return work(db)

        try:
            return await asyncio.shield(asyncio.wrap_future(self._thread.submit(in_transaction)))
        except InputError as error:
            if refusal:
                raise
            raise StoreError(error.message) from None
        except (sqlite3.Error, OSError) as error:
            raise StoreError(getattr(error, "strerror", None) or str(error)) from None

    # All below runs in the store's thread.

    @contextlib.contextmanager
    def _transaction(self, deadline: float, *, durable: bool) -> Iterator[sqlite3.Connection]:
        if self._db and self._file and _inode_of(self._file) != self._inode:
            self._disconnect()  # It was removed or replaced, and others no longer see our writes.
        db = self._db = self._db or self._connect(deadline)
        db.execute(f"PRAGMA busy_timeout = {max(1, int((deadline - time.monotonic()) * 1000))}")
        db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
        with db:
            db.execute("BEGIN IMMEDIATE")
            self._check_format(db)  # A newer release may have taken the store over meanwhile.
            yield db

    def _connect(self, deadline: float) -> sqlite3.Connection:
        if self._file:
            with contextlib.suppress(FileExistsError):  # SQLite's other files take its mode.
                self._file.touch(0o600, exist_ok=False)
            self._inode = _inode_of(self._file)
        patience = max(0.0, deadline - time.monotonic())
        db = sqlite3.connect(self._file or ":memory:", patience, isolation_level=None)
        try:
            self._check_format(db)
            if self._file and self._file.stat().st_mode & 0o077:
                self._file.chmod(0o600)
            _use_wal(db, deadline)
            db.execute(f"PRAGMA journal_size_limit = {_WAL_LIMIT}")
            db.execute("PRAGMA secure_delete = ON")
            with db:
                db.execute("BEGIN IMMEDIATE")
                if self._check_format(db) == "empty":
                    _create(db)
                (self._salt,) = db.execute("SELECT value FROM salt").fetchone()
                self._become_sender(db)
        except BaseException:
            db.close()
            self._disconnect()
            raise
        return db

    def _check_format(self, db: sqlite3.Connection) -> Literal["empty", "ours"]:
        sql = """SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)
            FROM pragma_application_id, pragma_user_version"""
        try:
            application, version, tables = db.execute(sql).fetchone()
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_NOTADB:
                raise
            application, version, tables = None, 0, 0
        if (application, tables) == (0, 0):
            return "empty"
        if application != _APPLICATION:
            text = "this file is not a guard's store. Give --store another file."
            raise InputError(text, str(self._file))
        versions.checked("store", version, str(self._file))
        return "ours"

    def _become_sender(self, db: sqlite3.Connection) -> None:
        """Take the first free lock file. What its last holder left running has no known outcome."""
        for number in itertools.count(1) if self._file else ():
            if lock := self._try_lock(number):
                self._sender, self._lock = number, lock
                break
        db.execute("UPDATE writes SET sender = NULL WHERE sender = ?", (self._sender,))

    def _try_lock(self, sender: int) -> BinaryIO | None:
        """Only in a transaction, so that a look at a lock is never taken for its holder."""
        file = Path(f"{self._file}-lock{sender}")
        file.touch(0o600)
        return locked(file, wait=False)

    def _is_running(self, entry: int, sender: int | None) -> bool:
        if sender is None or sender == self._sender:
            return entry in self._running and sender is not None
        if free := self._try_lock(sender):
            free.close()
        return not free

    def _disconnect(self) -> None:
        for each in (self._db, self._lock):
            if each:
                each.close()
        self._db = self._lock = None

    def _digest(self, *parts: Json) -> bytes:
        return hmac.digest(self._salt, canonical(parts), "sha256")

    def _claim(self, db: sqlite3.Connection, write: Write) -> Claim:
        keyed, at = write.key is not None, time.time()
        identity = self._digest(
            write.caller, write.tool, keyed, write.key if keyed else write.arguments
        )
        arguments, server = self._digest(write.arguments), self._digest(write.server)
        (latest,) = db.execute("SELECT coalesce(max(id), 0) FROM writes").fetchone()
        sql = "SELECT id, arguments, server, sender, reply, expires FROM writes WHERE identity = ?"
        if row := db.execute(sql, (identity,)).fetchone():
            entry, their_arguments, their_server, sender, reply, expires = row
            running = self._is_running(entry, sender)
            lapsed = write.lapses and reply is not None and entry < latest
            if running or not (at >= expires or lapsed):
                if their_arguments != arguments:
                    return Claim("conflict", entry)
                if reply is None:
                    return Claim("running" if running else "unknown", entry)
                return Claim("done" if their_server == server else "other_server", entry, reply)
            db.execute("DELETE FROM writes WHERE id = ?", (entry,))
        self._purge(db, at)
        tool = write.tool.encode(errors="replace").decode()
        entry = max(latest + 1, int(at * 1e6))  # Never one of a store that this one has replaced.
        db.execute(
            "INSERT INTO writes VALUES (?, ?, ?, ?, ?, ?, ?, NULL, ?)",
            (entry, identity, arguments, server, tool, keyed, self._sender, at + self._keep),
        )
        db.commit()
        self._running.add(entry)
        return Claim("new", entry)

    def _purge(self, db: sqlite3.Connection, at: float) -> None:
        sql = "SELECT id, sender FROM writes WHERE expires <= ? LIMIT ?"
        expired = db.execute(sql, (at, _PURGED_AT_ONCE)).fetchall()
        over = [(entry,) for entry, sender in expired if not self._is_running(entry, sender)]
        db.executemany("DELETE FROM writes WHERE id = ?", over)


def _create(db: sqlite3.Connection) -> None:
    for statement in _SCHEMA:
        db.execute(statement)
    db.execute("INSERT INTO salt VALUES (?)", (os.urandom(32),))
    db.execute(f"PRAGMA application_id = {_APPLICATION}")
    db.execute(f"PRAGMA user_version = {versions.CURRENT['store']}")


def _use_wal(db: sqlite3.Connection, deadline: float) -> None:
    """Where processes start together on a new file, SQLite does not wait for this lock itself."""
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _inode_of(file: Path) -> int:
    try:
        return file.stat().st_ino
    except FileNotFoundError:
        return 0
