"""A typed function as an MCP tool."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

from lostreply.record.jsonio import JsonObject, dumps, loads
from lostreply.record.world_facts import as_meta
from lostreply.worlds.database import Database, Table
from lostreply.worlds.errors import ToolError
from lostreply.worlds.schemas import Parameters, object_schema

_KEY = {
    "type": "string",
    "description": "Any text that is unique to this operation. Repeating a key does nothing more, "
    "and returns the first call's result, so a call with a key is safe to retry.",
}


@dataclass(frozen=True, kw_only=True)
class Tool:
    function: Callable[..., JsonObject]
    write: bool
    returns: str | JsonObject | None = None
    lists: str | None = None
    idempotent: bool = False
    destructive: bool = False
    key: str | None = None
    undoes: tuple[str, ...] = ()
    escalates: bool = False

    @property
    def name(self) -> str:
        return self.function.__name__

    @cached_property
    def parameters(self) -> Parameters:
        return Parameters(self.function, {self.key: _KEY} if self.key else None)

    def definition(self, tables: Mapping[str, Table]) -> JsonObject:
        """The tool as `tools/list` shows it."""
        return {
            "name": self.name,
            "description": " ".join((inspect.getdoc(self.function) or "").split()),
            "inputSchema": self.parameters.schema,
            "outputSchema": self._output_schema(tables),
            "annotations": {
                "readOnlyHint": not self.write,
                "destructiveHint": self.destructive,
                "idempotentHint": self.idempotent or not self.write,
                "openWorldHint": False,
            },
            **as_meta(key=self.key, undoes=self.undoes, escalates=self.escalates),
        }

    def _output_schema(self, tables: Mapping[str, Table]) -> JsonObject:
        if self.lists:
            fields = {"items": {"type": "array", "items": tables[self.lists].row_schema()}}
            if "cursor" in self.parameters.schema["properties"]:
                fields["next_cursor"] = {"type": ["string", "null"]}
            return object_schema(fields)
        if isinstance(self.returns, str):
            return tables[self.returns].row_schema()
        return self.returns or {"type": "object"}

    def run(self, db: Database, arguments: JsonObject) -> JsonObject:
        given = self.parameters.check(arguments)
        key = given.pop(self.key, None) if self.key else None
        if key:
            for first in db.sql("SELECT * FROM _keys WHERE tool = ? AND key = ?", self.name, key):
                return dict(loads(first["result"]))
        data = self.function(db, **given)
        if not isinstance(data, dict):
            raise TypeError(f"{self.name} must return a dict, not {type(data).__name__}")
        if key:
            db.sql("INSERT INTO _keys VALUES (?, ?, ?)", self.name, key, dumps(data))
        return data


def success(data: JsonObject) -> JsonObject:
    text = dumps(data).decode()
    return {
        "content": [{"type": "text", "text": text}],
        "structuredContent": data,
        "isError": False,
    }


def refusal(error: ToolError) -> JsonObject:
    text = dumps({"error": {"kind": error.kind, "message": str(error)}}).decode()
    return {"content": [{"type": "text", "text": text}], "isError": True}
