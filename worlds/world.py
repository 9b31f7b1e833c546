"""The definition of a world, from which any number of copies can be opened."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from datetime import datetime
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, TypeVar

from lostreply.record.errors import InputError, unknown
from lostreply.record.jsonio import JsonObject, canonical, loads
from lostreply.worlds import history
from lostreply.worlds.database import Database, Table, read_tables
from lostreply.worlds.errors import (
    ToolError,
)
from lostreply.worlds.instance import Instance
from lostreply.worlds.schemas import Parameters
from lostreply.worlds.tools import Tool

Function = TypeVar("Function", bound=Callable[..., Any])


class World:
    """An SQLite schema, a seed function and tools.

    `ids` gives each table's first id, such as `{"notes": "N-1"}`. `scenarios` is a folder of YAML
    files, or a function that returns scenario documents by short name.
    """

    def __init__(
        self,
        name: str,
        *,
        schema: str | Path,
        description: str = "",
        ids: Mapping[str, str] | None = None,
        scenarios: Path | Callable[[], Mapping[str, JsonObject]] | None = None,
        start: str = "2030-03-04T09:00:00Z",
    ) -> None:
        self.name = name
        self.description = description
        self.start = datetime.fromisoformat(start)
        self.tools: dict[str, Tool] = {}
        self._schema = schema
        self._ids = ids or {}
        self.scenario_source = scenarios
        self._seed: Callable[..., None] = lambda db: None
        self._image = lru_cache(maxsize=128)(self._seeded)

    def seed(self, function: Function) -> Function:
        """Fills a new database. Its parameters after the first are the world's `options`."""
        self._seed = function
        return function

    def read(
        self, *, returns: str | JsonObject | None = None, lists: str | None = None
    ) -> Callable[[Function], Function]:
        """A tool that changes nothing.

        `returns` is the table whose row it returns, or else a JSON Schema. `lists` is the table
        whose rows it returns as `items`.
        """
        return self._adder(write=False, returns=returns, lists=lists)

    def write(
        self,
        *,
        returns: str | JsonObject | None = None,
        lists: str | None = None,
        idempotent: bool = False,
        destructive: bool = False,
        key: str | None = None,
        undoes: str | Sequence[str] = (),
        escalates: bool = False,
    ) -> Callable[[Function], Function]:
        """A tool that may change the state.

        It is `idempotent` if a repeat changes nothing more, and `destructive` if it overwrites or
        removes anything. `key` adds an optional idempotency argument of that name. `undoes` names
        the tools whose work it takes back. It `escalates` if it hands the matter to a person.
        """
        return self._adder(
            write=True,
            returns=returns,
            lists=lists,
            idempotent=idempotent,
            destructive=destructive,
            key=key,
            undoes=(undoes,) if isinstance(undoes, str) else tuple(undoes),
            escalates=escalates,
        )

    def _adder(self, **settings: Any) -> Callable[[Function], Function]:
        def add(function: Function) -> Function:
            self.tools[function.__name__] = Tool(function=function, **settings)
            return function

        return add

    def scenarios(self) -> Mapping[str, Path | JsonObject]:
        """The bundled scenarios, by short name."""
        if isinstance(self.scenario_source, Path):
            return {path.stem: path for path in sorted(self.scenario_source.glob("*.yaml"))}
        return self.scenario_source() if self.scenario_source else {}

    def open(
        self, options: JsonObject | None = None, *, path: Path | None = None, task: str = ""
    ) -> Instance:
        """A fresh copy in memory, or the one in the file at `path`, which is seeded if new."""
        return Instance(self, self._image(canonical(options or {})), path, task)

    @cached_property
    def definitions(self) -> list[JsonObject]:
        """The tools as `tools/list` shows them."""
        for tool in self.tools.values():
            for name in tool.undoes:
                if name not in self.tools:
                    raise unknown("tool", name, self.tools, f"world {self.name}: {tool.name}")
        return [tool.definition(self.tables) for tool in self.tools.values()]

    @cached_property
    def tables(self) -> dict[str, Table]:
        with closing(self._empty()) as connection:
            return read_tables(connection, self._ids)

    def _empty(self) -> sqlite3.Connection:
        schema = self._schema
        script = schema.read_text(encoding="utf-8") if isinstance(schema, Path) else schema
        connection = sqlite3.connect(":memory:", isolation_level=None)
        try:
            # Small pages, as each table and index takes at least one in every copy.
            connection.executescript(f"PRAGMA page_size = 1024; {history.BOOKKEEPING} {script}")
        except sqlite3.Error as error:
            connection.close()
            raise InputError(f"fix its schema: {error}", f"world {self.name}") from None
        return connection

    def _seeded(self, options: bytes) -> bytes:
        with closing(self._empty()) as connection:
            connection.execute("PRAGMA foreign_keys = ON")
            identity = f"{self.name} with options {options.decode()}"
            connection.execute("INSERT INTO _world VALUES (?, 0)", (identity,))
            try:
                given = Parameters(self._seed).check(loads(options), "option")
                self._seed(Database(connection, self.tables, self.start), **given)
            except (ToolError, sqlite3.Error) as error:
                raise InputError(str(error), f"the seed of world {self.name}") from None
            for table in self.tables.values():
                history.track(connection, table.name, table.columns)
            return connection.serialize()
