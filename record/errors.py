"""The one error for bad input. The command line prints it without a traceback and exits 2."""

from __future__ import annotations

from collections.abc import Iterable

_LISTED = 20
_QUOTED = 200
_LONGEST_LINE = 2_000


class InputError(Exception):
    """Bad input: what is wrong, where, and what to do next."""

    def __init__(self, message: str, where: str | None = None) -> None:
        super().__init__(message, where)
        self.message = message
        self.where = where

    def __str__(self) -> str:
        """Safe to print, though it may quote a backend's error or its tools' names."""
        from lostreply.record.credentials import printable
        from lostreply.record.hidden import visible

        text = f"{self.where}: {self.message}" if self.where else self.message
        return visible(shortened(printable(text)), keep_lines=True)


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known spelling that `name` is most likely a slip for."""
    import difflib

    name = name[:_QUOTED]
    folded = {candidate.casefold(): candidate for candidate in known}
    matches = difflib.get_close_matches(name.casefold(), folded, n=1, cutoff=0.5)
    return folded[matches[0]] if matches else None


def unknown(kind: str, name: str, known: Iterable[str], where: str | None = None) -> InputError:
    """The error for a misspelt fault, key, tool, scenario or the like."""
    names = sorted(known)
    if guess := nearest(name, names):
        hint = f"Did you mean {guess!r}?"
    elif names:
        hint = f"Choose from: {', '.join(names[:_LISTED])}{', ...' * (len(names) > _LISTED)}"
    else:
        hint = "There are none to choose from."
    name = f"{name[:_QUOTED]}..." if len(name) > _QUOTED else name
    return InputError(f"unknown {kind} {name!r}. {hint}", where)


def shortened(message: str) -> str:
    """An error may quote what it refuses. Its end is kept, as that says what to do."""
    half = _LONGEST_LINE // 2
    return "\n".join(
        line if len(line) <= _LONGEST_LINE else f"{line[: half - 5]} ... {line[-half:]}"
        for line in message.split("\n")
    )


def damage(error: Exception) -> str:
    """In plain words, why a stored file could not be taken in."""
    if isinstance(error, OSError):
        return error.strerror or "it cannot be opened"
    if isinstance(error, KeyError) and error.args and isinstance(error.args[0], str):
        return f"`{error.args[0][:80]}` is missing"
    if isinstance(error, LookupError):
        return "it refers to something that it does not hold"
    if isinstance(error, ValueError):
        return "a part of it cannot be parsed"
    return "a field is missing or has the wrong type"


def damaged_record(error: Exception, where: object) -> InputError:
    remedy = "Restore it from a copy, or make the run again."
    return InputError(f"the record is damaged: {damage(error)}. {remedy}", str(where))
