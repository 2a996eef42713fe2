"""The one switch for what only an app's developer should have. A deployed runtime turns it off.

It belongs to the process, which serves one app, so it also holds in threads that app code starts.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from b4tui.runtime.errors import RequestError

_runtimes_without = 0


def debugger_is_on() -> bool:
    return not _runtimes_without


def require_debugger(feature: str) -> None:
    if not debugger_is_on():
        raise refusal_of(feature)


def with_allowed_diagnostics(stored: Any) -> Any:
    """Stored JSON, less its tracebacks and printed text if the debugger is off.

    A thread has those if it ran under `dev`.
    """
    return stored if debugger_is_on() else _without_diagnostics(stored)


def _without_diagnostics(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_without_diagnostics, value))
    if not isinstance(value, dict):
        return value
    is_step_or_node_end = "toolCallId" in value or {"update", "settledAt"} <= value.keys()
    hidden = "diagnostics" if is_step_or_node_end else None
    return {key: _without_diagnostics(item) for key, item in value.items() if key != hidden}


def refusal_of(feature: str) -> RequestError:
    message = f"{feature} is off in a deployed app. To allow it, set debugger in the config"
    return RequestError(403, message, "debugger_off")


@contextmanager
def debugger_off() -> Iterator[None]:
    global _runtimes_without
    _runtimes_without += 1
    try:
        yield
    finally:
        _runtimes_without -= 1
