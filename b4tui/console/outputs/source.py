"""An output's bytes."""

from __future__ import annotations

import os
import threading

from b4tui.console.outputs.forms import form_of
from b4tui.core.app.folder import App
from b4tui.core.offloads.output_folder import OutputError, OutputFolder

HEAD_BYTES = 64 * 1024


class OutputBytes:
    """Every call blocks, and any thread may make it.

    The file stays open, so it can be read to the end even if the runtime collects it. It is not
    mapped, since touching the map of a file that has shrunk kills the process.
    """

    def __init__(self, app: App, stub_path: str) -> None:
        self._lock = threading.Lock()
        try:
            path = OutputFolder(app).resolve(stub_path)
            # A link or a pipe may have taken the file's place since it was checked.
            descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            self._file = os.fdopen(descriptor, "rb", buffering=0)
        except OSError as error:
            raise OutputError(f"Cannot open {stub_path}: {error.strerror}.") from error
        self.name = path.name
        self.size = os.fstat(descriptor).st_size
        self.form = form_of(self.read(0, HEAD_BYTES), whole=self.size <= HEAD_BYTES)

    def read(self, offset: int, length: int) -> bytes:
        """Of the bytes that the file had when it was opened."""
        length = min(length, self.size - offset)
        with self._lock:
            if self._file.closed:
                raise OutputError(f"{self.name} is closed.")
            try:
                data = os.pread(self._file.fileno(), length, offset)
            except OSError as error:
                raise OutputError(f"Cannot read {self.name}: {error.strerror}.") from error
        if len(data) < length:
            raise OutputError("The file has shrunk since it was opened. Open it again.")
        return data

    def close(self) -> None:
        with self._lock:
            self._file.close()
