"""What an app's code can learn of the run that it is part of."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Protocol

from b4tui.sdk.auth import Principal


class WorkspaceFiles(Protocol):
    """Files by paths that start at the workspace, under the same rules as the file tools.

    Each method blocks. It raises `PermissionError` where a file tool would be refused or would ask.
    """

    def read_file(self, path: str) -> str:
        """The whole of a UTF-8 file."""

    def read_binary_file(self, path: str) -> bytes:
        """The whole of any file."""

    def write_file(self, path: str, content: str | bytes) -> None:
        """Create or replace a file, and any folders above it."""

    def list_dir(self, path: str = ".") -> list[str]:
        """The names in a folder, sorted."""


@dataclass(frozen=True)
class CurrentRun:
    thread_id: str
    params: dict[str, Any]
    """The values of the route's dynamic segments."""
    fs: WorkspaceFiles
    _read_state: Callable[[], dict[str, Any]] = field(default=dict, repr=False)
    principal: Principal | None = None
    """Who started this run, or resumed it. It is None in an app without `src/auth.py`."""
    middleware: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """The context that `src/middleware.py` allowed this run with."""

    @property
    def state(self) -> dict[str, Any]:
        """A copy of the fields of the agent's `state.py`, as they are now."""
        return self._read_state()


current_params: ContextVar[Mapping[str, Any]] = ContextVar("current_params")
running: ContextVar[CurrentRun] = ContextVar("running")


def route_params() -> dict[str, Any]:
    """Inside a tool of `/support/[tenant]`, `{"tenant": "acme"}`. The model cannot change them."""
    return dict(current_params.get({}))


def current_run() -> CurrentRun:
    """The run that called this code. The model cannot change any of it."""
    try:
        return running.get()
    except LookupError:
        raise RuntimeError("current_run() works only during a run, as in a tool.") from None
