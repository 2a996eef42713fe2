"""A request that cannot be served, in B4's terms."""

from __future__ import annotations

from typing import Any

from b4tui.core.text.json_text import JsonObject


class RequestError(Exception):
    def __init__(self, status: int, message: str, code: str | None = None, **details: Any) -> None:
        super().__init__(message)
        self.status = status
        self.details = {"code": code, **details} if code else details

    def to_json(self) -> JsonObject:
        kind = "execution_error" if self.status == 500 else "request_error"
        details = {"details": self.details} if self.details else {}
        return {"error": {"kind": kind, "message": str(self), **details}}


def thread_not_found() -> RequestError:
    return RequestError(404, "Thread not found", "thread_not_found")


def shutting_down() -> RequestError:
    return RequestError(503, "Server is shutting down")
