"""A child's side of its talk with the supervisor: JSON lines on the socket that is its stdin."""

from __future__ import annotations

import json
import logging
import os
import signal
import socket
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn

from b4tui.core.app.description import AppDescription
from b4tui.core.app.folder import App
from b4tui.core.env.env_file import env_path
from b4tui.core.errors import AppError, B4Error
from b4tui.core.text.json_text import JsonObject
from b4tui.core.text.secrets import environment_secrets
from b4tui.runtime.debugging.tracebacks import TracebackFormatter, app_file, traceback_text
from b4tui.runtime.loading.config_file import env_file_in_source


class SupervisorChannel:
    """The socket, taken off stdin so that app code and its subprocesses cannot read it."""

    def __init__(self) -> None:
        self._socket = socket.socket(fileno=os.dup(0))
        self._lines = self._socket.makefile("rb")
        self._env_file: Path | None = None
        with Path(os.devnull).open("rb") as nothing:
            os.dup2(nothing.fileno(), 0)

    def fileno(self) -> int:
        return self._socket.fileno()

    def send(self, event: str, **fields: Any) -> None:
        self._socket.sendall(json.dumps({"event": event, **fields}).encode() + b"\n")

    def receive(self) -> JsonObject:
        """The next request. Exits if the supervisor has gone."""
        line = self._lines.readline()
        if not line:
            raise SystemExit(0)
        request: JsonObject = json.loads(line)
        return request

    def fail(self, error: B4Error) -> NoReturn:
        fault = error if isinstance(error, AppError) else AppError(str(error))
        # The supervisor does not know these yet if the config computes its env file's name.
        secrets = environment_secrets()
        if error.__cause__:
            print(secrets.mask(traceback_text(error.__cause__, Path.cwd())), file=sys.stderr)
        self.send("failed", message=secrets.mask(fault.message), file=fault.file, line=fault.line)
        os._exit(1)  # Half-loaded code may have left threads that would never end.

    @contextmanager
    def loading(self, request: JsonObject) -> Iterator[tuple[App, Path | None]]:
        """The request's app and env file. A fault, or taking too long, is reported and fatal."""
        app = App(Path(request["root"]), request["kind"])
        env_file = Path(request["env_file"]) if request["env_file"] else None
        limit = request["time_limit"]
        if logging.lastResort:  # It writes the log, unless the app sets up its own.
            logging.lastResort.setFormatter(TracebackFormatter(app.root))
        signal.signal(signal.SIGALRM, lambda _, frame: self.fail(_too_slow(app, frame, limit)))
        signal.setitimer(signal.ITIMER_REAL, limit)
        self._announce_env_file(env_path(app, env_file) if env_file else env_file_in_source(app))
        try:
            yield app, env_file
        except B4Error as error:
            self.fail(error)
        signal.setitimer(signal.ITIMER_REAL, 0)

    def report(self, description: AppDescription) -> None:
        if description.env_file != self._env_file:
            self._announce_env_file(description.env_file)
        self.send("loaded", description=description.to_json())

    def _announce_env_file(self, file: Path) -> None:
        """Let the supervisor learn the file's secrets before app code can print them."""
        self._env_file = file
        self.send("env_file", file=str(file))
        self.receive()


def _too_slow(app: App, frame: FrameType | None, limit: float) -> AppError:
    message = (
        f"The app was still loading after {limit:g} s. "
        "Move slow or endless work into a tool or a function."
    )
    for place in reversed(traceback.extract_stack(frame)):
        if file := app_file(place.filename, app.root):
            return AppError(message, file, place.lineno)
    return AppError(message)
