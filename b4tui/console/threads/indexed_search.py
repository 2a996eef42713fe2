"""The part of a search of every thread that needs no runtime: what the index can settle.

The index's copy of a thread counts only while the thread's row is as it was. It is shown only if
anyone could read that history. Otherwise it just tells which threads to ask the runtime for.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from b4tui.console.journal.thread_notes import Journal
from b4tui.console.session.target import Target
from b4tui.console.stores import Stores
from b4tui.console.threads.thread_list import ThreadDirectory, ThreadEntry, titled
from b4tui.core.app.folder import App
from b4tui.core.errors import StoreError
from b4tui.core.text import safe
from b4tui.core.threads.thread_store import SqliteThreadStore, Thread

CONTEXT_CHARS = 30
EXCERPT_CHARS = 160
FIRST_BATCH = 16
BATCH = 128

_ACCESS_FILES = ("auth", "middleware", "thread_access", "thread-access")


@dataclass(frozen=True)
class Hit:
    """A block that has the text."""

    index: int
    depth: float
    """How far into the block it first comes, from 0 to 1."""
    excerpt: str


class Found(NamedTuple):
    entry: ThreadEntry
    hits: list[Hit]


def hits_in(blocks: Iterable[str], text: str) -> list[Hit]:
    """The blocks that have the text, in any letter case."""
    hits, wanted = [], text.lower()
    for index, whole in enumerate(blocks if wanted.strip() else ()):
        if (lowered_at := whole.lower().find(wanted)) >= 0:
            at = _before_lowering(whole, lowered_at)
            start = max(at - CONTEXT_CHARS, 0)
            hits.append(
                Hit(index, at / len(whole), safe.line(whole[start : start + EXCERPT_CHARS]))
            )
    return hits


def _before_lowering(text: str, place: int) -> int:
    """Where a place in the lowered text is in the text. Only İ lowers to two characters."""
    if "İ" not in text:
        return place
    return bisect_left(range(place), place, key=lambda at: at + text.count("İ", 0, at))


def newest_first(found: Iterable[Found]) -> list[Found]:
    return sorted(found, key=lambda each: each.entry.thread.updated_at, reverse=True)


class IndexedSearch:
    """One search. `from_index` gives what it can, and adds the rest to `unsettled` as it goes."""

    def __init__(self, target: Target, journal: Journal, stores: Stores | None, text: str) -> None:
        self.text = text
        self.unsettled: deque[str] = deque()
        """The ids of the threads to ask the runtime about, the likeliest first."""
        self.is_open_to_all = False
        """Whether the runtime is the app's own, and lets anyone read any thread."""
        self.can_ask_early = False
        """Whether the index will give no rows, so none is held up by asking between its batches."""
        self._target = target
        self._journal = journal
        self._stores = stores
        self._total = 0
        self._indexed: dict[str, str] = {}
        self._candidates: set[str] = set()
        self._journal_versions: dict[str, str] = {}

    @property
    def searched(self) -> int:
        return self._total - len(self.unsettled)

    def from_index(self) -> Iterator[list[Found]]:
        """Batches of the threads that are known to have the text, newest first. It blocks."""
        target, index = self._target, self._journal.text_index
        self.is_open_to_all = not target.address and not _limits_access(target.local_app)
        self._journal_versions = self._journal.transcript_versions()
        candidates = index.candidates(self.text)
        self._candidates = set(candidates)
        self.can_ask_early = not (self.is_open_to_all and candidates)
        to_ask: list[Thread] = []
        # Listing thousands of threads takes longer than the rest, so a screenful goes first.
        first = self._first_threads(candidates)
        self._total = len(first)
        if self.can_ask_early:
            self.unsettled += (t.thread_id for t in first if self._may_have_text(t))
            yield []
        else:
            yield self._settle(first, to_ask)
        self._indexed, listed = index.versions(), self._threads()
        self._total, taken = len(listed), {thread.thread_id for thread in first}
        threads = [thread for thread in listed if thread.thread_id not in taken]
        likely = [thread for thread in threads if thread.thread_id in self._candidates]
        if self.is_open_to_all:
            for start in range(0, len(likely), BATCH):
                yield self._settle(likely[start : start + BATCH], to_ask)
        else:
            to_ask += likely
        others = (t for t in threads if t.thread_id not in self._candidates)
        to_ask += filter(self._may_have_text, others)
        self.unsettled += (thread.thread_id for thread in to_ask)
        with suppress(StoreError):  # A read-only app's index cannot be changed.
            index.forget(self._indexed.keys() - {thread.thread_id for thread in listed})

    def version_of(self, thread: Thread) -> str | None:
        """A value that grows with the thread's transcript. A busy thread has none."""
        if thread.status == "busy":
            return None
        added = self._journal_versions.get(thread.thread_id, "")
        return f"{thread.updated_at} {thread.created_at} {added}"

    def is_known_to_lack_text(self, thread: Thread) -> bool:
        id = thread.thread_id
        return id not in self._candidates and self._indexed.get(id, "") == self.version_of(thread)

    def _may_have_text(self, thread: Thread) -> bool:
        # The local rows say nothing of the threads of a server that was attached by its URL.
        return bool(self._target.address) or not self.is_known_to_lack_text(thread)

    def _first_threads(self, candidates: list[str]) -> list[Thread]:
        """The first candidates, or else the newest threads, where a few can be read alone."""
        if self._stores is None or self._stores.custom("threads"):
            return []
        store, index = SqliteThreadStore(self._stores.app), self._journal.text_index
        ids = candidates[:FIRST_BATCH]
        first = store.get_threads(ids) if ids else store.list_threads(FIRST_BATCH)
        self._indexed = index.versions([thread.thread_id for thread in first])
        return first

    def _threads(self) -> list[Thread]:
        if self._stores is None:
            return [entry.thread for entry in ThreadDirectory(None, self._journal).entries()]
        return self._stores.threads().rows(None)

    def _settle(self, threads: list[Thread], to_ask: list[Thread]) -> list[Found]:
        copies = self._journal.text_index.read([thread.thread_id for thread in threads])
        found = []
        for entry in titled(threads, self._journal):
            copy = copies.get(entry.thread.thread_id)
            if not (copy and copy.anonymous and copy.version == self.version_of(entry.thread)):
                to_ask.append(entry.thread)
            elif hits := hits_in(copy.blocks, self.text):
                found.append(Found(entry, hits))
        return found


def _limits_access(app: App) -> bool:
    """Whether the app has a file by which either runtime could refuse a caller."""
    files = (*app.root.glob("*.*"), *app.root.glob("src/*.*"))
    return any(file.stem in _ACCESS_FILES for file in files)
