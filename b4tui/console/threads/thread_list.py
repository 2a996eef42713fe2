"""The list of threads: the store's rows, with the journal's titles."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from b4tui.console.journal.thread_notes import Journal, ThreadNote
from b4tui.console.stores import Stores
from b4tui.core.app.folder import App
from b4tui.core.text.characters import has_words
from b4tui.core.threads.fork_origin import ForkOrigin
from b4tui.core.threads.thread_store import Thread


@dataclass(frozen=True)
class ThreadEntry:
    thread: Thread
    title: str
    depth: int = 0
    """How many forks it is from a listed thread that is no fork."""

    @property
    def state(self) -> str:
        """`running`, `waiting`, `cut short` or `idle`, as the store has it."""
        if self.thread.status == "busy":
            return "running"
        return "waiting" if self.thread.parked else self.resting_state

    @property
    def resting_state(self) -> str:
        """The state, given that nothing runs or waits."""
        return "cut short" if self.thread.cut_short else "idle"

    def matches(self, query: str) -> bool:
        return has_words(f"{self.title} {self.thread.thread_id} {self.thread.route or ''}", query)


class ThreadDirectory:
    """The app's threads or, since the wire lists none, those used on a bare server. Calls block."""

    def __init__(self, app: App | None, journal: Journal, stores: Stores | None = None) -> None:
        self._stores = stores or (Stores(app) if app else None)
        self._journal = journal

    def entries(self, limit: int | None = None, query: str = "") -> list[ThreadEntry]:
        """The threads that match, newest first."""
        if query.strip():
            return [entry for entry in self.entries() if entry.matches(query)][:limit]
        if self._stores is None:
            notes = self._journal.recent_notes(limit)
            return [ThreadEntry(_remembered(note), note.title) for note in notes]
        return titled(self._stores.threads().newest(limit), self._journal)


def titled(threads: Sequence[Thread], journal: Journal) -> list[ThreadEntry]:
    """The threads, each with the journal's title. It blocks."""
    notes = journal.notes([thread.thread_id for thread in threads])
    titles = {thread_id: note.title for thread_id, note in notes.items()}
    return [ThreadEntry(thread, titles.get(thread.thread_id, "")) for thread in threads]


def under_their_origins(entries: Sequence[ThreadEntry]) -> list[ThreadEntry]:
    """Each fork below its origin, if that is listed. A family stands where its newest did."""
    by_id = {entry.thread.thread_id: entry for entry in entries}
    forks: dict[str | None, list[str]] = {}
    placed: set[str] = set()
    for thread_id in by_id:
        line, wanted = set[str](), thread_id
        while wanted not in placed:
            line.add(wanted)
            placed.add(wanted)
            origin = ForkOrigin.of(by_id[wanted].thread)
            # Metadata is a client's to write, so origins can form a circle.
            is_listed = origin and origin.thread_id in by_id and origin.thread_id not in line
            parent = origin.thread_id if origin and is_listed else None
            forks.setdefault(parent, []).append(wanted)
            wanted = parent or wanted
    ordered, waiting = [], [(thread_id, 0) for thread_id in reversed(forks.get(None, []))]
    while waiting:
        thread_id, depth = waiting.pop()
        ordered.append(replace(by_id[thread_id], depth=depth))
        waiting += [(fork, depth + 1) for fork in reversed(forks.get(thread_id, []))]
    return ordered


def _remembered(note: ThreadNote) -> Thread:
    return Thread(
        note.thread_id, note.created_at, note.updated_at, {"route": note.route}, "unknown"
    )
