"""Puts variables where secrets were spelt out, for a scenario that is written to a file."""

from __future__ import annotations

import os
import re
from dataclasses import replace

from lostreply.record import credentials
from lostreply.scenario.model import Backend

_TOKEN = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+=-]{20,}")
_IN_ADDRESS = (
    re.compile(r"://[^/:@\s]*:([^/\s]+)@"),  # To the last @, which a password may also have.
    re.compile(r"://(?=[^/:@]*\d)([\w+=-]{20,})@"),
    re.compile(r"(?<=/)(?=[\w+=-]*\d)(?=[\w+=-]*[A-Za-z])([\w+=-]{20,})(?=[/?]|$)"),
)
_IN_SETTINGS = re.compile(r"(?i)(?:^|[\s;])(?:password|pwd)\s*=\s*('[^']*'|[^\s;]+)")
_OPTION = re.compile(r"(-[\w-]+)=(.+)", re.DOTALL)


class SecretVariables:
    """Plain settings stay, so that the file runs."""

    def __init__(self) -> None:
        self.used: set[str] = set()
        self._names = {
            value: name
            for name, value in os.environ.items()
            if credentials.is_secret_name(name) and credentials.is_distinctive(value)
        }

    def out_of(self, backend: Backend) -> Backend:
        """Pass each text of the result through `in_text` too."""
        argv = backend.command or ()
        for secret in sorted(credentials.in_arguments(argv)):
            name = "URL" if any("://" in each and secret in each for each in argv) else "SERVER"
            self._variable(f"{name}_SECRET", secret)  # `in_text` then finds it.
        return replace(
            backend.with_client_secret(lambda secret: self._variable("CLIENT_SECRET", secret)),
            command=(*argv[:1], *map(self._argument, argv, argv[1:])) or None,
            env={name: self._setting(name, value) for name, value in backend.env.items()},
            headers={name: self._setting(name, value) for name, value in backend.headers.items()},
        )

    def in_text(self, text: str) -> str:
        def in_match(match: re.Match[str]) -> str:
            group = match.lastindex or 0
            start, end = (at - match.start() for at in match.span(group))
            return match[0][:start] + self._variable("URL_SECRET", match[group]) + match[0][end:]

        for start, end in reversed(credentials.joined(credentials.in_urls(text))):
            text = text[:start] + self._variable("URL_SECRET", text[start:end]) + text[end:]
        # Only on the web can a part of the path be a key.
        patterns = _IN_ADDRESS if re.match(r"\S*https?://", text) else _IN_ADDRESS[:-1]
        for pattern in (*(patterns if "://" in text else ()), _IN_SETTINGS):
            text = pattern.sub(in_match, text)
        for secret in sorted(self._names, key=len, reverse=True):
            if len(secret) >= 8 and secret in text:
                text = text.replace(secret, self._variable("", secret))
        return text

    def _argument(self, before: str, word: str) -> str:
        """A short secret cannot be searched for, so it is replaced where it stands."""
        option = _OPTION.fullmatch(word)
        name, value = option.groups() if option else (before, word)
        is_value = option or (re.fullmatch(r"-[\w-]+", before) and not word.startswith("-"))
        if is_value and credentials.is_secret_name(name):
            return word.removesuffix(value) + self._variable("SERVER_SECRET", value)
        return word

    def _setting(self, name: str, value: str) -> str:
        secret = credentials.is_secret_name(name) or _TOKEN.fullmatch(value.rpartition(" ")[2])
        for inner in () if secret or "://" in value else credentials.in_setting(value):
            self._variable("SERVER_SECRET", inner)  # `in_text` then finds it.
        return self._variable(name, value) if secret else value

    def _variable(self, name: str, value: str) -> str:
        if "${" in value or not value:
            return value
        if value not in self._names:
            name = re.sub(r"\W", "_", name.strip("-"), flags=re.ASCII)
            name = name if re.match(r"[A-Za-z_]", name) else f"_{name}"
            while name in self._names.values() or os.environ.get(name, value) != value:
                name += "_"
            self._names[value] = name
        self.used.add(self._names[value])
        return f"${{{self._names[value]}}}"
