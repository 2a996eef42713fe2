"""The root of every error that is meant for the user's eyes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager


class B4Error(Exception):
    """A failure whose message names the cause and the next step. Shown without a traceback."""


class AppError(B4Error):
    """A fault in the user's app, with its place where that is known."""

    def __init__(self, message: str, file: str | None = None, line: int | None = None) -> None:
        super().__init__(message, file, line)
        self.message = message
        self.file = file
        self.line = line

    def __str__(self) -> str:
        if self.file is None:
            return self.message
        place = self.file if self.line is None else f"{self.file}:{self.line}"
        return f"{place}: {self.message}"


class StoreError(B4Error):
    """A file under `.b4/` cannot be read or written."""


@contextmanager
def reading_app_file(file: str) -> Iterator[None]:
    """Turn a failure to read one of the app's files as text into an `AppError` that names it."""
    try:
        yield
    except UnicodeDecodeError as error:
        raise AppError("This file is not UTF-8. Save it as UTF-8.", file) from error
    except OSError as error:
        raise AppError(f"Cannot read this file: {error.strerror}.", file) from error
