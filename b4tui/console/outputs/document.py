"""An output's bytes, and their text in one form, cut into pages that can each be read alone."""

from __future__ import annotations

import os
import tempfile
import threading
from collections.abc import Iterator
from itertools import count, takewhile
from typing import IO

from b4tui.console.outputs.forms import INDENTED, Mark, OutputForm, form_of
from b4tui.console.outputs.page import OutputPage
from b4tui.core.app.folder import App
from b4tui.core.offloads.output_folder import OutputError, OutputFolder
from b4tui.core.text import safe
from b4tui.core.text.safe import SECRETS

HEAD_BYTES = 64 * 1024
PAGE_BYTES = 16 * 1024
SECRET_BYTES = 4 * 1024
"""The longest secret that is sure not to be cut by the end of a page."""
_RETREAT_BYTES = 256


class OutputBytes:
    """An output's open file. Every call blocks, and any thread may make it.

    The file stays open, so it can be read to the end even if the runtime collects it. It is not
    mapped, since touching the map of a file that has shrunk kills the process.
    """

    def __init__(self, origin: App | bytes, stub_path: str) -> None:
        """Open an app's output, or hold the bytes of one that was fetched from a sandbox."""
        self._lock = threading.Lock()
        try:
            self._file = (
                _holding(origin) if isinstance(origin, bytes) else _opened(origin, stub_path)
            )
        except OSError as error:
            raise OutputError(f"Cannot open {stub_path}: {error.strerror}.") from error
        self.name = stub_path.rpartition("/")[2]
        self.size = os.fstat(self._file.fileno()).st_size
        self.form = form_of(self.read(0, HEAD_BYTES), whole=self.size <= HEAD_BYTES)

    def read(self, offset: int, length: int) -> bytes:
        """Read a range of the bytes that the file had when it was opened."""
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


def _opened(app: App, stub_path: str) -> IO[bytes]:
    path = OutputFolder(app).resolve(stub_path)
    # A link or a pipe may have taken the file's place since it was checked.
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    return os.fdopen(descriptor, "rb", buffering=0)


def _holding(content: bytes) -> IO[bytes]:
    file = tempfile.TemporaryFile()  # noqa: SIM115
    file.write(content)
    file.flush()
    return file


class OutputDocument:
    """An output's pages. Methods block, properties do not, and any thread may use either.

    All that is kept is a mark for each page, found in one pass that goes only as far as asked.
    """

    def __init__(self, source: OutputBytes, form: OutputForm) -> None:
        self.source = source
        self.form = form
        self.marks = [Mark()]
        """Where each page found so far starts, and where the last of them ends."""
        self._lock = threading.Lock()

    @property
    def is_complete(self) -> bool:
        return self.marks[-1].offset == self.source.size

    @property
    def line_count(self) -> int:
        """The number of lines in the pages found so far."""
        last = self.marks[-1]
        return last.line - (not last.mid_line)

    def progress(self, page: int) -> float:
        return self.marks[page].offset / max(self.source.size, 1)

    def has(self, page: int) -> bool:
        while page >= len(self.marks) - 1 and not self.is_complete:
            with self._lock:
                if not self.is_complete:
                    self.marks.append(self._next_mark(self.marks[-1]))
        return 0 <= page < len(self.marks) - 1

    def numbers(self, first: int = 0) -> Iterator[int]:
        return takewhile(self.has, count(first))

    def characters(self, page: int) -> str:
        """A page's raw text, unmasked, so only for ruling the page out of a search."""
        return self.form.characters(self._data(page), self.marks[page])

    def content(self, page: int) -> bytes:
        """A page's text for a file: secrets are masked, and nothing else is touched."""
        text = self.form.text(self._data(page), self.marks[page])
        return SECRETS.mask(text).encode(errors=self.form.errors)

    def text(self, page: int) -> safe.Text:
        """A page's text, safe for a terminal."""
        text = self.content(page).decode(errors="replace")
        if self.form is INDENTED:
            return safe.json(text)
        # As line ends, these would put the line numbers out.
        return safe.prose(text.replace("\u2028", "¶").replace("\u2029", "¶"))

    def texts(self) -> Iterator[str]:
        return map(self.text, self.numbers())

    def shown(self, page: int) -> str:
        """A page's text for the viewer, whose places are offsets in it."""
        return self.text(page).expandtabs(4)

    def page(self, page: int) -> OutputPage:
        return OutputPage(self.shown(page), self.marks[page], is_json=self.form is INDENTED)

    def _data(self, page: int) -> bytes:
        start, end = self.marks[page].offset, self.marks[page + 1].offset
        return self.source.read(start, end - start)

    def _next_mark(self, mark: Mark) -> Mark:
        data = self.source.read(mark.offset, PAGE_BYTES + SECRET_BYTES)
        if mark.offset + len(data) < self.source.size:
            data = data[: self._cut(data[: self.form.whole(data)], mark)]
        return self.form.after(data, mark)

    def _cut(self, data: bytes, mark: Mark) -> int:
        """Where a page ends. Pages are masked one by one, so none may end inside a secret."""
        form, mask = self.form, SECRETS.mask
        cut, longest = form.cut(data[:PAGE_BYTES], mark), form.whole(data[:PAGE_BYTES])
        for _ in range(SECRET_BYTES // _RETREAT_BYTES):
            before = form.characters(data[:cut], mark)[-SECRET_BYTES:]
            after = form.characters(data[cut:], Mark(cut))[:SECRET_BYTES]
            if mask(before) + mask(after) == mask(before + after):
                break
            cut = form.cut(data[: max(cut - _RETREAT_BYTES, 0)], mark) or longest
        return cut
