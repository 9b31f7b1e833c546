"""Where OAuth tokens are stored: a folder for each server, which only the user can open."""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

from lostreply.record import versions
from lostreply.record.errors import InputError
from lostreply.record.files import write_atomically
from lostreply.record.jsonio import JsonObject, dumps, loads

_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


def folder_for(url: str) -> Path:
    """Under the home folder on every system: a desktop client passes on no other setting."""
    try:
        parts = urlsplit(url)
    except ValueError:
        raise InputError("the URL must start with http:// or https:// and a host.") from None
    host = parts.netloc.lower().removesuffix(_DEFAULT_PORTS.get(parts.scheme, ""))
    server = dumps([parts.scheme, host, parts.path.rstrip("/"), parts.query])
    home = Path(os.path.expanduser("~"))
    return home / ".lostreply" / "logins" / hashlib.sha256(server).hexdigest()[:32]


class TokenFile:
    """`entries` are the OAuth client's values. `login` is there once a person has logged in."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def of_login(cls, url: str) -> TokenFile:
        return cls(folder_for(url) / "login.json")

    def read(self) -> JsonObject:
        if not os.path.exists(self.path):
            return {"entries": {}}
        with self._locked():
            return self._read()

    @contextlib.contextmanager
    def changing(self) -> Iterator[JsonObject]:
        """The document. What is done to it is stored, with no other process in between."""
        with self._locked():
            document = self._read()
            yield document
            content = dumps(document | {"version": versions.CURRENT["login"]})
            write_atomically(self.path, content, 0o600)

    def remove(self) -> None:
        with self._locked():
            self.path.unlink(missing_ok=True)

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        from lostreply.record.locks import locked

        folder = self.path.parent
        try:
            folder.parent.mkdir(0o700, parents=True, exist_ok=True)
            folder.mkdir(0o700, exist_ok=True)
            with locked(folder / "lock") or contextlib.nullcontext():
                yield
        except OSError as error:
            raise InputError(
                f"cannot keep OAuth tokens here: {error.strerror}. Make the folder writable.",
                str(folder),
            ) from None

    def _read(self) -> JsonObject:
        try:
            document = loads(self.path.read_bytes())
        except FileNotFoundError:
            return {"entries": {}}
        except ValueError:
            document = None
        if isinstance(document, dict):
            document = versions.upgraded("login", document, document.get("version"), str(self.path))
            if isinstance(document.get("entries"), dict):
                return document
        raise InputError("this file of tokens is damaged. Delete it, and log in.", str(self.path))


def is_logged_in(url: str) -> bool:
    return "login" in TokenFile.of_login(url).read()
