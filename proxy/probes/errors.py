"""Why a state could not be read, in words that are safe to put in a record."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from urllib.parse import unquote

from lostreply.record.credentials import printable, without

_QUOTED = 400
_SECRET_NAME = re.compile("pass|secret|token|key|credential|auth", re.IGNORECASE)
_PASSWORDS = (
    re.compile(r"://[^:@\s]*:(.+)@"),
    re.compile(r"(?:password|secret|token|key)=('[^']*'|[^\s&]+)", re.IGNORECASE),
)


class ProbeError(Exception):
    """`quoted` is another program's own account, which may hold secrets until it is `shown`."""

    def __init__(self, message: str, quoted: str = "") -> None:
        super().__init__(message)
        self.quoted = quoted

    def shown(self, env: Mapping[str, str], settings: Iterable[str]) -> ProbeError:
        """This error with its quotation, less the secrets in `env` and in the probe's settings."""
        secrets = {value for name, value in env.items() if _SECRET_NAME.search(name)}
        secrets = {value for value in secrets if len(value) > 3}
        for text in (*settings, *env.values()):
            for password in (found for each in _PASSWORDS for found in each.findall(text)):
                # A driver that misreads an unescaped password quotes it in pieces.
                secrets |= {password, unquote(password), *re.split("[@/:?#']", password)}
        # Any variable may have been put into an argument, and a long value may be a credential.
        secrets |= {
            value
            for value in env.values()
            if len(value) > 7 and not re.match(r"/|[A-Za-z]:\\", value)
        }
        said = printable(without(self.quoted, filter(None, secrets)))
        said = " ".join(said.split())
        if len(said) > _QUOTED:
            said = f"{said[: _QUOTED // 2]} ... {said[-_QUOTED // 2 :]}"
        return ProbeError(f"{self} It said: {said}" if said else str(self))


def too_slow(what: str, timeout: float) -> ProbeError:
    return ProbeError(
        f"{what} gave no answer in {timeout:g} s. Raise `timeout` under `state` if it needs longer."
    )
