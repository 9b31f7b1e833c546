"""What the proxy needs of an OAuth client. The client itself is built above the proxy."""

from __future__ import annotations

from typing import Protocol


class NoToken(Exception):
    """The text says why, and what the user can do about it. It holds no secret."""

    def __init__(self, text: str, *, temporary: bool = False) -> None:
        super().__init__(text)
        self.temporary = temporary


class Credentials(Protocol):
    def account(self) -> list[str]:
        """Whom the tokens stand for. It outlasts a refresh, but not a new login."""

    async def token(self) -> str:
        """An access token that is not about to expire. Raises NoToken."""

    async def instead_of(self, token: str, challenge: str, *, insist: bool = False) -> str:
        """Another than the one that met this `WWW-Authenticate`. Raises NoToken.

        Unless we `insist`, it gives up on a server that has refused several in a short time.
        """
