"""A value from a scenario file that knows where it stands, and can be asked for a type."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from lostreply.record import limits
from lostreply.record.errors import InputError, unknown
from lostreply.record.jsonio import Json
from lostreply.record.registry import spelling

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@dataclass(slots=True)
class Node:
    value: Json
    """A scalar, a list of nodes, or a mapping to nodes."""
    file: str
    line: int | None = None
    typed: str | None = None
    """How a number or a boolean was written, for where text is wanted: `3.10` is not `3.1`."""
    path: str = ""

    @classmethod
    def of(cls, value: Json, file: str) -> Node:
        if isinstance(value, Mapping):
            return cls({key: cls.of(item, file) for key, item in value.items()}, file)
        if isinstance(value, list | tuple):
            return cls([cls.of(item, file) for item in value], file)
        return cls(value, file)

    @property
    def where(self) -> str:
        place = self.file if self.line is None else f"{self.file}:{self.line}"
        return f"{place}: {self.path}" if self.path else place

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.value, dict)

    def error(self, message: str) -> InputError:
        return InputError(message, self.where)

    def wrong(self, wanted: str) -> InputError:
        if isinstance(self.value, dict | list):
            found = "a mapping" if self.is_mapping else "a list"
        else:
            found = "nothing" if self.value is None else repr(self.text()[:60])
        return self.error(f"found {found}. Write {wanted}.")

    def at(self, *steps: str | int) -> Node:
        """The node that `steps` lead to, or the last one on the way that exists."""
        node = self
        for step in steps:
            if isinstance(step, int) and not isinstance(node.value, list):
                continue  # A lone item stands for a list of one.
            try:
                node = node._child(step)
            except (LookupError, TypeError, AttributeError):
                break
        return node

    def _child(self, step: str | int) -> Node:
        child = self.value[step]
        path = f"{self.path}[{step}]" if isinstance(step, int) else f"{self.path}.{step}"
        return Node(child.value, child.file, child.line, child.typed, path.removeprefix("."))

    def mapping(self, wanted: str = "a mapping, as in {name: value}") -> dict[str, Node]:
        if not self.is_mapping:
            raise self.wrong(wanted)
        return {key: self._child(key) for key in self.value}

    def fields(
        self, known: Collection[str], example: str, hints: Mapping[str, str]
    ) -> dict[str, Node]:
        """The keys that have a value. `hints` has advice for keys that belong elsewhere."""
        children = self.mapping(f"a mapping, as in {example}")
        for key, child in children.items():
            if key not in known:
                if key in hints:
                    raise child.error(f"unknown key {key!r}. {hints[key]}")
                raise unknown("key", key, known, child.where)
        return {key: child for key, child in children.items() if child.value is not None}

    def need(self, key: str, example: str) -> Node:
        if key not in self.value or self.value[key].value is None:
            raise self.error(f"`{key}` is missing. Add it, as in {example}.")
        return self._child(key)

    def one_of(self, keys: Collection[str]) -> str:
        """The only one of `keys` that this mapping has."""
        given = [key for key, item in self.value.items() if key in keys and item.value is not None]
        if not given:
            raise self.error(f"one of these is missing: {', '.join(keys)}. Add one.")
        if len(given) > 1:
            raise self.at(given[1]).error(f"`{given[0]}` is given too. Keep one of the two.")
        return str(given[0])

    def items(self) -> list[Node]:
        """A list's items. Anything else stands for a list of one."""
        if isinstance(self.value, list):
            return [self._child(index) for index in range(len(self.value))]
        return [] if self.value is None else [self]

    def text(self) -> str:
        if isinstance(self.value, str):
            return self.value
        if self.is_mapping:
            raise self.wrong("text, in quotes if it holds `: ` or starts with `{`")
        if isinstance(self.value, list):
            raise self.wrong("text, in quotes if it starts with `[`")
        if self.value is None:
            raise self.wrong('text, or "" for none')
        return self.typed or str(self.value).lower()

    def name(self) -> str:
        if not (name := self.text().strip()):
            raise self.error("this is empty. Write a name.")
        return name

    def names(self) -> list[str]:
        names = [item.name() for item in self.items()]
        limits.check_globs(names, self.where)
        return names

    def boolean(self) -> bool:
        if isinstance(self.value, bool | str) and self.text().casefold() in _BOOLEANS:
            return _BOOLEANS[self.text().casefold()]
        raise self.wrong("true or false")

    def count(self) -> int:
        value = self.value
        if isinstance(value, str) and value.strip().isdecimal() and len(value) < 20:
            value = int(value)
        if isinstance(value, bool) or not isinstance(value, int | float) or value < 1 or value % 1:
            raise self.wrong("a whole number, 1 or more")
        return int(value)

    def choice(self, kind: str, choices: Collection[str]) -> str:
        if spelling(self.text()) not in choices:
            raise unknown(kind, self.text(), choices, self.where)
        return spelling(self.text())

    def json(self) -> Json:
        if isinstance(self.value, dict):
            return {key: item.json() for key, item in self.value.items()}
        if isinstance(self.value, list):
            return [item.json() for item in self.value]
        return self.value
