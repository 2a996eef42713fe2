"""A failure's traceback, with the app's frames first and the innermost at the top."""

from __future__ import annotations

import linecache
import logging
import re
import textwrap
from collections.abc import Iterator, Sequence
from itertools import dropwhile, islice
from pathlib import Path
from traceback import FrameSummary, extract_tb, format_exception_only
from typing import Any

from b4tui.core.errors import B4Error
from b4tui.core.text.characters import well_formed
from b4tui.core.text.secrets import environment_secrets
from b4tui.protocol.diagnostics import Diagnostics

MAX_ERRORS = 4
MAX_FRAMES = 12
MAX_LINE_CHARS = 200
CONTEXT_LINES = 2

_LIBRARY_FOLDER = r".*/(site-packages|lib/python3\.\d+)/"


def diagnose(error: BaseException, root: Path) -> Diagnostics:
    """Reads the source files. An error of the runtime's own, such as a bad argument, has none."""
    lines: list[str] = []
    places: list[FrameSummary] = []
    for heading, each in islice(_chain(error), MAX_ERRORS):
        frames = extract_tb(each.__traceback__)
        own = [frame for frame in reversed(frames) if app_file(frame.filename, root)]
        # What lies above the app's first frame is only how the runtime called it.
        called = list(dropwhile(lambda frame: not app_file(frame.filename, root), frames)) or frames
        others = [
            frame
            for frame in reversed(called)
            if not app_file(frame.filename, root) and not frame.filename.startswith("<frozen ")
        ]
        if isinstance(each, SyntaxError) and app_file(each.filename or "", root):
            own, others = [FrameSummary(each.filename or "", each.lineno, "<module>"), *own], []
        lines += [*heading, *_frame_lines(own, others, root)]
        places += own[:1]
    if not places and isinstance(error, B4Error):
        return Diagnostics()
    masked = well_formed(environment_secrets().mask("\n".join(lines)))
    text = "\n".join(line[:MAX_LINE_CHARS] for line in masked.split("\n"))
    if not places:
        return Diagnostics(traceback=text)
    return Diagnostics("", text, app_file(places[0].filename, root), places[0].lineno or 0)


def traceback_text(error: BaseException, root: Path) -> str:
    """The error and its traceback, for the log."""
    try:
        summary = format_exception_only(error)[-1].rstrip()
    except Exception:  # To explain a missing submodule, Python 3.15 imports its package again.
        summary = f"{type(error).__name__}: {error}"
    summary = environment_secrets().mask(summary)
    return f"{summary}\n{diagnose(error, root).traceback}".rstrip()


class TracebackFormatter(logging.Formatter):
    def __init__(self, root: Path) -> None:
        super().__init__()
        self._root = root

    def formatException(self, exc_info: Any) -> str:  # noqa: N802
        return traceback_text(exc_info[1], self._root) if exc_info[1] else ""


def app_file(filename: str, root: Path) -> str:
    """The file's path from the app's root, or "" if it is not the app's own code."""
    file = Path(filename)
    is_own = file.is_relative_to(root) and "site-packages" not in file.parts
    return well_formed(str(file.relative_to(root))) if is_own else ""


def _chain(
    error: BaseException, heading: Sequence[str] = ()
) -> Iterator[tuple[Sequence[str], BaseException]]:
    """The error, its members and its causes. It can be endless, as a cause can lead back."""
    yield heading, error
    for member in error.exceptions if isinstance(error, BaseExceptionGroup) else ():
        yield from _chain(member, [f"It holds {type(member).__name__}:"])
    if cause := error.__cause__ or (None if error.__suppress_context__ else error.__context__):
        yield from _chain(cause, [f"It followed {type(cause).__name__}:"])


def _frame_lines(
    own: Sequence[FrameSummary], others: Sequence[FrameSummary], root: Path
) -> Iterator[str]:
    for index, frame in enumerate(own[:MAX_FRAMES]):
        place = f"{app_file(frame.filename, root)}:{frame.lineno} in {frame.name}"
        yield f"called from {place}" if index else place
        yield from _source(frame, 0 if index else CONTEXT_LINES)
    for frame in others[:MAX_FRAMES]:
        file = re.sub(_LIBRARY_FOLDER, "", frame.filename)
        yield f"library {file}:{frame.lineno} in {frame.name}"
    if hidden := len(own[MAX_FRAMES:]) + len(others[MAX_FRAMES:]):
        yield f"… and {hidden} more"


def _source(frame: FrameSummary, around: int) -> Iterator[str]:
    failed = frame.lineno or 0
    first = max(1, failed - around)
    source = textwrap.dedent(
        "".join(linecache.getlines(frame.filename)[first - 1 : failed + around])
    )
    for number, line in enumerate(source.rstrip().split("\n") if source else (), first):
        yield f"{'→' if number == failed else ' '} {number:>4}  {line}".rstrip()
