"""Searches with a regular expression that a user wrote."""

from __future__ import annotations

from lostreply.record.limits import REGEX_SECONDS


def found_in(pattern: str, text: str) -> bool:
    """Raises TimeoutError. `re` cannot be stopped, and would hold up every other thread."""
    import regex  # type: ignore[import-untyped]

    try:
        return regex.search(pattern, text, timeout=REGEX_SECONDS, concurrent=True) is not None
    except TimeoutError:
        said = f"the regular expression took over {REGEX_SECONDS} s. Simplify its repeats"
        raise TimeoutError(said) from None
