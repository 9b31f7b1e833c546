"""The one error for bad input. The command line prints it without a traceback and exits 2."""

from __future__ import annotations

from collections.abc import Iterable

_LISTED = 20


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
        return visible(printable(text), keep_lines=True)


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known spelling that `name` is most likely a slip for."""
    import difflib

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
    return InputError(f"unknown {kind} {name!r}. {hint}", where)
