"""The options of `serve --control`. Nothing heavy is imported until it is given."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import click

from lostreply.cli.options import option_group
from lostreply.record.errors import InputError

sidecar_options = option_group(
    click.option(
        "--control",
        metavar="[HOST:]PORT",
        help="With --http, serve the control API too. Its token is LOSTREPLY_TOKEN.",
    ),
    click.option("--public-url", metavar="URL", help="Where agents reach the --http port."),
    click.option(
        "--max-runs",
        type=click.IntRange(min=0),
        metavar="N",
        help="Open runs, besides the default one.  [default: 256]",
    ),
    click.option("--max-disk", metavar="SIZE", help="For all of --out.  [default: 10GiB]"),
    click.option(
        "--idle-timeout", metavar="TIME", help="Finish a run this long unused.  [default: 1h]"
    ),
    click.option(
        "--drain-timeout", metavar="TIME", help="For open calls, on SIGTERM.  [default: 20s]"
    ),
)


def size(text: str, option: str) -> int:
    number = text.lower().rstrip("kmgib ")
    unit = text.lower()[len(number) :].strip().rstrip("b")
    scales = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30}
    try:
        if (size := int(float(number) * scales[unit])) > 0:
            return size
    except (ValueError, KeyError, OverflowError):
        pass
    raise InputError(f"{text!r} is not a size, such as 1000000 or 64MiB.", option)


def _duration(text: str, option: str) -> float:
    from lostreply.faults.rules import parse_duration

    try:
        seconds = parse_duration(text)
    except InputError as error:
        raise InputError(error.message, option) from None
    if option == "--idle-timeout" and seconds <= 0:
        raise InputError("it must be longer than 0.", option)
    return seconds


def _base_url(text: str, option: str) -> str:
    from urllib.parse import urlsplit

    try:
        parts = urlsplit(text)
        plain = parts.port != 0 and not (parts.query or parts.fragment or "@" in parts.netloc)
        if plain and parts.scheme in ("http", "https") and parts.hostname:
            return text.rstrip("/").removesuffix("/mcp")
    except ValueError:
        pass
    raise InputError("give a plain URL, such as http://lostreply:8000.", option)


def _address(text: str, option: str) -> tuple[str, int]:
    from lostreply.proxy.fronts.http.server import address

    return address(text, option)


_READERS: dict[str, Callable[[Any, str], object]] = {
    "control": _address,
    "public_url": _base_url,
    "max_runs": lambda count, _: count,
    "max_disk": size,
    "idle_timeout": _duration,
    "drain_timeout": _duration,
}


def take_sidecar_settings(given: dict[str, Any]) -> dict[str, Any]:
    """Removes our options from `given`. Those that were set come back as fields of `Settings`."""
    settings: dict[str, Any] = {}
    for name, read in _READERS.items():
        if (value := given.pop(name)) is not None:
            option = f"--{name.replace('_', '-')}"
            if name != "control" and not settings:
                raise InputError("it needs --control.", option)
            settings[name] = read(value, option)
    return settings
