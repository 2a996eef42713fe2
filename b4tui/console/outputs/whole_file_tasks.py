"""Work that may pass over a whole output. Each scan blocks, and yields its progress as it goes."""

from __future__ import annotations

import asyncio
import os
import re
import threading
import time
from bisect import bisect_right
from collections.abc import Callable, Generator, Iterable
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import TypeVar, cast

from b4tui.console.outputs.document import OutputDocument
from b4tui.console.outputs.page import PagePosition
from b4tui.core.offloads.output_folder import OutputError

SLICE_S = 0.002
PROGRESS_S = 0.1

T = TypeVar("T")
Scan = Generator[float, None, T]


async def run(scan: Scan[T], on_progress: Callable[[float], object]) -> T:
    """Run a scan in a thread, a slice at a time, so that a cancel ends it and keys go first.

    Python makes a thread give up the GIL only if it has held it without a break. A scan lets go at
    each read, and has it back before a waiting thread wakes. So the event loop is sure of a turn
    only between slices, which is why they are short.
    """
    running = threading.Lock()

    def advance() -> float | StopIteration:
        deadline = time.monotonic() + SLICE_S
        with running:
            try:
                while True:
                    progress = next(scan)
                    if time.monotonic() > deadline:
                        return progress
            except StopIteration as end:
                return end

    def close() -> None:
        with running:
            scan.close()

    told = time.monotonic()
    try:
        while not isinstance(outcome := await asyncio.to_thread(advance), StopIteration):
            if (now := time.monotonic()) - told >= PROGRESS_S:
                told = now
                on_progress(outcome)
    except asyncio.CancelledError:
        await asyncio.to_thread(close)
        raise
    return cast(T, outcome.value)


def find_end(document: OutputDocument) -> Scan[PagePosition]:
    for page in document.numbers(len(document.marks) - 1):
        yield document.progress(page)
    last = max(len(document.marks) - 2, 0)
    return PagePosition(last, len(document.shown(last)) if document.has(last) else 0)


def find_line(document: OutputDocument, line: int) -> Scan[PagePosition]:
    """Find a line's start, or the last line's if there are fewer."""
    while document.marks[-1].line <= line and document.has(len(document.marks) - 1):
        yield document.progress(-1)
    line = min(line, document.line_count)
    starts = bisect_right(document.marks, (line, False), key=lambda m: (m.line, m.mid_line))
    page = max(min(starts, len(document.marks) - 1) - 1, 0)
    return PagePosition(page, document.page(page).offset_of(line) if document.has(page) else 0)


def pattern_of(query: str) -> re.Pattern[str]:
    return re.compile(re.escape(query), re.IGNORECASE)


def find_text(
    document: OutputDocument, query: str, start: PagePosition, *, back: bool
) -> Scan[PagePosition | None]:
    """The first match from `start` on, or the last before it. It goes round at the file's end."""
    search = _Search(document, query)
    here = search.matches(start.page) if document.has(start.page) else []
    if ahead := [place for place in here if (place < start) == back]:
        return ahead[-1 if back else 0]
    earlier = range(start.page)
    pages = reversed(earlier) if back else chain(document.numbers(start.page + 1), earlier)
    found = yield from search.first(pages, back=back)
    if back and found is None:
        last = (yield from find_end(document)).page
        found = yield from search.first(range(last, start.page, -1), back=True)
    return found or (here[-1 if back else 0] if here else None)


def save(document: OutputDocument, name: str) -> Scan[Path]:
    """Write the output to a new file, which is removed again if it cannot be finished."""
    # Unlike Path's method, this leaves `~nobody` alone instead of raising.
    path = Path(os.path.expanduser(name)).absolute()  # noqa: PTH111
    try:
        with path.open("xb") as file:
            try:
                for page in document.numbers():
                    file.write(document.content(page))
                    yield document.progress(page)
                file.flush()
            except BaseException:
                path.unlink()
                raise
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror}. Choose another name.") from error
    return path


class _Search:
    """A search of the text as shown, so no match is a secret, and `"id": 7` finds `"id":7`."""

    def __init__(self, document: OutputDocument, query: str) -> None:
        self._document = document
        self._pattern = pattern_of(query)
        self._overlap = len(query) - 1
        # Layout changes only what lies between these, so a page without them need not be laid out.
        self._words = re.findall(r"[^\s{}\[\],:¶•\ufffd\u2400-\u241f]+", query.casefold())
        self._folded = lru_cache(3)(lambda page: document.characters(page).casefold())

    def first(self, pages: Iterable[int], *, back: bool) -> Scan[PagePosition | None]:
        for page in pages:
            if found := self.matches(page):
                return found[-1 if back else 0]
            yield self._document.progress(page)
        return None

    def matches(self, page: int) -> list[PagePosition]:
        """The matches that start on a page. The last may run on to the next."""
        document = self._document
        pages = [page, page + 1] if document.has(page + 1) else [page]
        rough = "".join(map(self._folded, pages))
        if not all(word in rough for word in self._words):
            return []
        text, *rest = (document.shown(number) for number in pages)
        found = self._pattern.finditer(text + "".join(rest)[: self._overlap])
        return [PagePosition(page, match.start()) for match in found]
