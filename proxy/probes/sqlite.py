"""State from an SQLite file, opened read-only and read in one transaction."""

from __future__ import annotations

import hashlib
import math
import re
import time
from collections.abc import Mapping
from contextlib import closing
from itertools import chain, repeat
from pathlib import Path
from typing import TYPE_CHECKING

from lostreply.proxy.probes import sqlite_version
from lostreply.proxy.probes.errors import ProbeError
from lostreply.proxy.probes.memory import Reading
from lostreply.record.jsonio import Json, JsonObject

if TYPE_CHECKING:
    from sqlite3 import Connection

_BATCH = 256
_LONGEST_HEX = 64
_VIRTUAL = re.compile(r"CREATE VIRTUAL TABLE .+?\bUSING\W+(\w+)(.*)", re.IGNORECASE | re.DOTALL)
_FULL_TEXT = ("fts3", "fts4", "fts5")
_STATISTICS = ("fts4aux", "fts5vocab", "fts3tokenize", "dbstat")


def file_of(database: str) -> str:
    """As in SQLAlchemy, `sqlite:///a.db` is relative and `sqlite:////a.db` is absolute."""
    if url := re.fullmatch(r"sqlite(?:3|\+\w+)?://([^?]*).*", database):
        return url[1].removeprefix("/")
    if "://" in database or re.search(r"(?:^|\s)(?:password|dbname)\s*=", database):
        raise ProbeError(
            "`sql` takes an SQLite file, or a sqlite:/// or postgresql:// URL. Read any other "
            "database with a `command` that prints JSON."
        )
    return database


def read(
    path: Path, queries: Mapping[str, str], timeout: float, unread: dict[str, str], last: Reading
) -> JsonObject:
    """Without `queries`, a table that needs an extension goes into `unread`.

    Gives the `last` state itself if nothing has been committed since.
    """
    with sqlite_version.turn(path) as file:
        if last.version is None or sqlite_version.of(file) != last.version:
            last.forget()
            version = sqlite_version.of(file, wait=last.took)
            began, last.unread = time.monotonic(), {}
            last.state, repeatable = _read(path, queries, timeout, last.unread)
            last.version, last.took = version if repeatable else None, time.monotonic() - began
    unread.update(last.unread)
    state: JsonObject = last.state
    return state


def _read(
    path: Path, queries: Mapping[str, str], timeout: float, unread: dict[str, str]
) -> tuple[JsonObject, bool]:
    """The state, and whether it follows from the data alone. A function may read the clock."""
    import sqlite3

    actions: set[int] = set()

    def note(action: int, *_: str | None) -> int:
        actions.add(action)
        return sqlite3.SQLITE_OK

    deadline = time.monotonic() + timeout
    subject = str(path)
    try:
        uri = f"{path.absolute().as_uri()}?mode=ro"
        with closing(sqlite3.connect(uri, uri=True, timeout=timeout)) as database:
            database.text_factory = _leniently
            database.set_progress_handler(lambda: time.monotonic() > deadline, 100_000)
            database.execute("PRAGMA query_only = ON")
            database.execute("BEGIN")
            database.set_authorizer(note if queries else None)
            state = {}
            for name, query in (queries or _every_table(database, unread)).items():
                subject = f"{name!r} from {path}"
                state[name] = _rows(database, query)
            return state, sqlite3.SQLITE_FUNCTION not in actions
    except sqlite3.Error as error:
        late = f" in {timeout:g} s" if time.monotonic() > deadline else ""
        raise ProbeError(f"cannot read {subject}{late}. Check `state`.", str(error)) from None


def _every_table(database: Connection, unread: dict[str, str]) -> dict[str, str]:
    """A query for each table that holds data of its own."""
    import sqlite3

    listed = "SELECT name, sql FROM sqlite_master WHERE type = ? AND name NOT GLOB 'sqlite_*'"
    tables = dict(database.execute(listed, ["table"]))
    virtual = {name: found for name, sql in tables.items() if (found := _VIRTUAL.match(sql))}
    left_out: set[str] = set()
    if virtual:
        # A virtual table keeps shadow tables of its own, which change with every write.
        left_out = {row[1] for row in database.execute("PRAGMA table_list") if row[2] == "shadow"}
    ordinary = tables.keys() - virtual.keys() - left_out
    triggers = [sql for _, sql in database.execute(listed, ["trigger"])]
    for name, found in virtual.items():
        module, settings = found[1].lower(), found[2]
        try:
            columns = _columns(database, name)
        except sqlite3.OperationalError as error:
            unread[name] = str(error)
            # Only the missing extension could say which of these are its shadow tables.
            for other in sorted(each for each in ordinary if each.startswith(f"{name}_")):
                unread[other] = f"it may be the storage of {name}"
            continue
        if module in _STATISTICS or (module in _FULL_TEXT and _is_index(name, settings, triggers)):
            left_out.add(name)
        elif module in _FULL_TEXT:
            columns -= set(re.findall(r"(\w+)\W+unindexed", settings.lower()))
            if source := min((t for t in ordinary if columns <= _columns(database, t)), default=""):
                unread[name] = f"it may be a full-text index of {source}"
    return {name: _all_of(name) for name in sorted(tables.keys() - left_out - unread.keys())}


def _is_index(name: str, settings: str, triggers: list[str]) -> bool:
    """Whether the schema says that this full-text table's text is kept in another."""
    filled = re.compile(rf"""(?i)\binto\s+["'`\[]?{re.escape(name)}(?!\w)""")
    return bool(re.search(r"(?i)\bcontent\s*=", settings)) or any(map(filled.search, triggers))


def _all_of(table: str) -> str:
    return 'SELECT * FROM "{}"'.format(table.replace('"', '""'))


def _columns(database: Connection, table: str) -> set[str]:
    return {each[0].lower() for each in database.execute(f"{_all_of(table)} LIMIT 0").description}


def _leniently(raw: bytes) -> str:
    return raw.decode("utf-8", "backslashreplace")


def _rows(database: Connection, query: str) -> list[JsonObject]:
    """`str` is by far the quickest decoder, and refuses text that is not UTF-8."""
    import sqlite3

    database.text_factory = str
    try:
        return _fetched(database, query)
    except sqlite3.OperationalError as error:
        if hasattr(error, "sqlite_errorcode"):  # SQLite's own error, and not the decoder's.
            raise
    database.text_factory = _leniently
    return _fetched(database, query)


def _fetched(database: Connection, query: str) -> list[JsonObject]:
    cursor = database.execute(query)
    columns = [column[0] for column in cursor.description or ()]
    if not columns or len(set(columns)) < len(columns):
        raise ProbeError("each state query must be a SELECT whose columns have distinct names.")
    rows: list[JsonObject] = []
    while batch := cursor.fetchmany(_BATCH):
        plain = {bytes, float}.isdisjoint(map(type, chain.from_iterable(batch)))
        values = batch if plain else (map(_value, row) for row in batch)
        rows += map(dict, map(zip, repeat(columns), values))
    return rows


def _value(value: Json) -> Json:
    if isinstance(value, bytes):
        short = len(value) <= _LONGEST_HEX
        return value.hex() if short else f"sha256:{hashlib.sha256(value).hexdigest()}"
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
