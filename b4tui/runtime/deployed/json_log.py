"""The log of `start`: one JSON object a line on stdout, with secrets masked."""

from __future__ import annotations

import io
import json
import logging
import os
import sys
import threading
import time
import weakref
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any, TextIO

from starlette.datastructures import Headers
from starlette.requests import cookie_parser
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from b4tui.core.text.secrets import Secrets, environment_secrets, secret_values
from b4tui.runtime.http.guarded_routes import PROBES
from b4tui.runtime.loading.importer import PACKAGE

MAX_LINE_CHARS = 1024 * 1024

_request: ContextVar[Scope | None] = ContextVar("logged_request", default=None)
_requests = logging.getLogger("b4tui.requests")


class JsonFormatter(logging.Formatter):
    def __init__(self) -> None:
        super().__init__()
        self._secrets = environment_secrets()

    def read_environment(self) -> None:
        """Learn the secrets that app code has put in the environment as it loaded."""
        self._secrets.add(secret_values(os.environ))

    def format(self, record: logging.LogRecord) -> str:
        fields = {"message": record.getMessage(), **getattr(record, "fields", {})}
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        callers = _callers_secrets()
        for name, value in fields.items():
            if isinstance(value, str):
                fields[name] = callers.mask(self._secrets.mask(value))
        when = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        head = {"time": when, "level": record.levelname.lower(), "logger": record.name}
        return json.dumps(head | fields)


def _callers_secrets() -> Secrets:
    """The credentials of the request that this code serves, which an app's error may quote."""
    secrets = Secrets()
    if scope := _request.get():
        for name, value in Headers(scope=scope).items():
            secrets.add(secret_values({name: value}))
            if name == "cookie":
                secrets.add(dict.fromkeys(cookie_parser(value).values(), name))
    return secrets


class _PartialLine:
    """What one thread has printed since its last line end."""

    def __init__(self, name: str, handler: logging.Handler) -> None:
        self._name, self._handler = name, handler
        self._text = ""
        self._request: Scope | None = None

    def add(self, text: str) -> None:
        if self._request is not _request.get():
            self.end()
            self._request = _request.get()
        *lines, rest = (self._text + text).split("\n")
        self._text = rest[:MAX_LINE_CHARS]
        for line in filter(str.strip, lines):
            # Past the loggers, since an app's own handler may write to this stream.
            self._handler.handle(logging.LogRecord(self._name, logging.INFO, "", 0, line, (), None))

    def end(self) -> None:
        """Log the text as part of the request that printed it, whose secrets it may hold."""
        token = _request.set(self._request)
        self.add("\n")
        _request.reset(token)


class _PrintedLines(io.TextIOBase):
    """A stream that logs each line written to it. A line is whole before it is masked."""

    encoding = "utf-8"

    def __init__(self, name: str, handler: logging.Handler, real: TextIO) -> None:
        self._name = name
        self._handler = handler
        self._real = real
        self._of_thread = threading.local()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def fileno(self) -> int:
        return self._real.fileno()

    def writable(self) -> bool:
        return True

    def write(self, text: str) -> int:
        if (line := getattr(self._of_thread, "line", None)) is None:
            line = self._of_thread.line = _PartialLine(self._name, self._handler)
            weakref.finalize(threading.current_thread(), line.end)  # This also runs at exit.
        line.add(text)
        return len(text)


def log_as_json() -> JsonFormatter:
    """Send records, warnings and whatever Python code prints to stdout as JSON."""
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(formatter := JsonFormatter())
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.raiseExceptions = False  # A failed write would be reported to the stream that failed.
    for name in ("b4tui", PACKAGE):
        logging.getLogger(name).setLevel(logging.INFO)
    for name in ("stdout", "stderr"):
        setattr(sys, name, _PrintedLines(name, handler, getattr(sys, name)))
    return formatter


class RequestLog:
    """Logs each request as it ends, without its query, headers or body."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        began, status = time.monotonic(), 500
        method, path = scope["method"], scope["path"]

        async def note_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        _request.set(scope)  # Never reset: the request has a task of its own.
        try:
            await self._app(scope, receive, note_status)
        finally:
            if status != 200 or path not in PROBES:
                ms = round((time.monotonic() - began) * 1000)
                fields = {"method": method, "path": path, "status": status, "ms": ms}
                _requests.info("request", extra={"fields": fields})
