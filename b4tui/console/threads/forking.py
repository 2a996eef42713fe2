"""Asking the runtime for a fork, and giving the fork what the journal has of its origin."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from b4tui.client.errors import UnsupportedError
from b4tui.console.journal.thread_notes import Journal, ThreadNote
from b4tui.console.session.services import Services
from b4tui.core.errors import B4Error
from b4tui.core.text.json_text import JsonObject, dump_json
from b4tui.core.threads.thread_store import Thread

WHY_NO_FORKS = (
    "This runtime cannot fork a thread: B4 has no request that copies a history, and takes only "
    "user messages as input."
)
PRESENT_FILES = "The fork gets the sandbox's files as they are now, not as they were at that point."


class NoForksError(B4Error):
    def __init__(self) -> None:
        super().__init__(f"{WHY_NO_FORKS} In the console, a retry sends its messages to a new one.")


async def fork_point(services: Services, thread_id: str, point: JsonObject) -> JsonObject:
    client = await services.connection.client()
    with _served():
        return await client.fork_point(thread_id, point)


async def fork_thread(
    services: Services, thread_id: str, body: JsonObject, title: str = ""
) -> Thread:
    """A new fork. With no title, it has its origin's."""
    client = await services.connection.client()
    with _served():
        fork = await client.fork_thread(thread_id, body)
    services.record(_copy_notes, services.journal, thread_id, fork, title)
    return fork


def _copy_notes(journal: Journal, origin_id: str, fork: Thread, title: str) -> None:
    note = journal.notes([origin_id]).get(origin_id, ThreadNote(""))
    journal.note_thread(fork.thread_id, title or note.title, fork.route, note.parameters)
    subagents = journal.subagents(origin_id).items()
    journal.note_subagents(fork.thread_id, {task: dump_json(work) for task, work in subagents})


@contextmanager
def _served() -> Iterator[None]:
    try:
        yield
    except UnsupportedError as error:
        raise NoForksError from error
