"""What can go wrong on the wire. The kinds differ in whether the server may have acted."""

from __future__ import annotations

from b4tui.core.errors import B4Error


class ClientError(B4Error):
    """Any failure to talk to the runtime."""


class UnreachableError(ClientError):
    """No connection was made, so the server saw nothing."""


class ConnectionLostError(ClientError):
    """The request may have been acted on. Reattach; never send it again."""


class ProtocolError(ClientError):
    """The answer is not the Agent Protocol."""


class RefusedError(ClientError):
    """The server answered with an error status."""

    def __init__(self, message: str, status: int, code: str | None) -> None:
        super().__init__(message)
        self.status = status
        self.code = code


class UnsupportedError(RefusedError):
    """This runtime has no such endpoint."""
