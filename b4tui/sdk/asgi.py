"""The runtime as an ASGI app."""

from __future__ import annotations

import os
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from starlette.types import Receive, Scope, Send

# The runtime is built on this package and loads LangChain, so it is named here and not imported.
_IMPLEMENTATION = "b4tui.runtime.deployed.mounted:MountedRuntime"


class RuntimeApp(Protocol):
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None: ...

    def lifespan(self, app: object = None) -> AbstractAsyncContextManager[None]:
        """For the web app's own `lifespan`: opens the stores, and at the end lets runs finish."""


def create_app(root: str | os.PathLike[str], *, no_auth: bool = False) -> RuntimeApp:
    """Load the app at `root` as `b4tui start` does, to be served or mounted. One to a process.

    An app with no `src/auth.py` serves only this machine, unless `no_auth` says that something
    in front of it authenticates.
    """
    runtime: RuntimeApp = resolve_name(_IMPLEMENTATION)(Path(root), no_auth=no_auth)
    return runtime
