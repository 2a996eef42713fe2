"""The JSON report of `run`, with the fields of B4's own."""

from __future__ import annotations

import os
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from b4tui.cli.support.printing import say_json
from b4tui.core.app.folder import App
from b4tui.core.app.routes import Route
from b4tui.core.clock import iso
from b4tui.core.text.json_text import JsonObject

ErrorKind = Literal[
    "app_discovery_error", "route_resolution_error", "server_transport_error", "execution_error"
]


class RunReport:
    """A run's report. It is filled in step by step, so that a failure at any step has one."""

    def __init__(self, app: App | None, asked_for: str) -> None:
        self.route: Route | None = None
        self.thread_id: str | None = None
        self._app = app
        self._asked_for = asked_for
        self._started = datetime.now(UTC)

    def passed(self, output: Any) -> None:
        self._print({"output": output, "status": "passed"})

    def failed(self, kind: ErrorKind, message: str) -> None:
        self._print({"error": {"kind": kind, "message": message}, "status": "failed"})

    def _print(self, result: JsonObject) -> None:
        app, route, finished = self._app, self.route, datetime.now(UTC)
        path = self._asked_for
        if app and route and route.entry_file:
            path = os.path.relpath(route.entry_file, app.root)
        fields = {
            "appRoot": str(app.root) if app else None,
            "durationMs": max(0, (finished - self._started) // timedelta(milliseconds=1)),
            "finishedAt": iso(finished),
            "startedAt": iso(self._started),
            "executionSource": "server",
            "mode": route.kind if route else None,
            "routeId": route.id if route else None,
            "routePath": path,
            "threadId": self.thread_id,
        }
        say_json(fields | result)
