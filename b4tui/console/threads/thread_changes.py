"""What the thread on screen has changed in its sandbox, kept current while someone looks."""

from __future__ import annotations

import asyncio
import math
import time
from dataclasses import dataclass

from b4tui.console.approvals.file_diffs import MAX_FILE_BYTES, content_diff
from b4tui.console.background.latest_task import LatestTask
from b4tui.console.sandbox.file_sources import FileSource, LiveFiles, open_files
from b4tui.console.session.services import Services
from b4tui.console.threads.conversation import Conversation
from b4tui.core.errors import B4Error
from b4tui.core.text.quantities import count, size
from b4tui.protocol.sandboxes import FileChange

PAUSE_FACTOR = 10
"""The runtime compares files by content, so the pause after a read is this many times as long."""

NO_CHANGES = "Nothing in this thread's sandbox has changed since it was seeded."
NO_SEED = "B4 does not say what a sandbox started with, so these are all its files. r reads again."


@dataclass(frozen=True)
class SandboxFile:
    change: FileChange
    status: str
    """The change's own, or `output` for an offloaded one, or `present` if the seed is unknown."""


@dataclass(frozen=True)
class FileDetail:
    file: SandboxFile
    note: str = ""
    diff: str = ""


class ThreadChanges:
    def __init__(self, services: Services) -> None:
        self.conversation: Conversation | None = None
        self.source: FileSource | None = None
        """None until the thread's files have been read."""
        self.files: list[SandboxFile] = []
        self.truncated = False
        self.detail: FileDetail | None = None
        self._services = services
        self._listing, self._detailing = LatestTask(services), LatestTask(services)
        self._wanted: SandboxFile | None = None
        self._seen: object = None
        self._due = 0.0

    @property
    def problem(self) -> str:
        return self._listing.problem

    @property
    def totals(self) -> str:
        statuses = [file.status for file in self.files]
        parts = [
            *(f"{n:,} {s}" for s in ("added", "changed", "removed") if (n := statuses.count(s))),
            *(
                count(n, noun)
                for status, noun in (("present", "file"), ("output", "output"))
                if (n := statuses.count(status))
            ),
            *(["more were added than are listed"] if self.truncated else []),
        ]
        return " · ".join(parts)

    def follow(self, conversation: Conversation) -> bool:
        """Read the thread's files if that is due. Returns whether it is another thread."""
        if is_other := conversation is not self.conversation:
            self._listing.cancel()
            self._detailing.cancel()
            self._listing = LatestTask(self._services)
            self.conversation, self.source, self.files = conversation, None, []
            self.truncated, self.detail, self._wanted = False, None, None
        seen = conversation, conversation.thread_id, conversation.busy
        # B4's inspection could take the run slot from a run that is about to start.
        may_read = conversation.sandbox or not (
            conversation.busy and self._services.target.traits.run_by_b4
        )
        is_due = seen != self._seen or time.monotonic() >= self._due
        if is_due and may_read and not self._listing.busy:
            self._seen = seen
            self.read_again()
        return is_other

    def read_again(self) -> None:
        if (conversation := self.conversation) and (thread_id := conversation.thread_id):
            self._due = math.inf
            self._listing.start(lambda: self._list(conversation, thread_id))

    def choose(self, file: SandboxFile | None) -> None:
        """Make `detail` that of this file, soon."""
        if file != self._wanted and (source := self.source):
            self._wanted = file
            if file is not None:
                self._detailing.start(lambda: self._describe(source, file))

    async def _list(self, conversation: Conversation, thread_id: str) -> None:
        started = time.monotonic()
        try:
            source = await open_files(self._services, thread_id)
            if isinstance(source, LiveFiles):
                conversation.sandbox = source.info
            found = await source.changes()
        except B4Error:
            self.source, self.files = None, []
            raise
        finally:
            # An inspection holds the thread's run slot, so it is never repeated unasked.
            if conversation.sandbox is not None and conversation is self.conversation:
                now = time.monotonic()
                self._due = now + max(1, PAUSE_FACTOR * (now - started))
        files = [
            *(SandboxFile(c, c.status if source.is_live else "present") for c in found.changes),
            *(SandboxFile(output, "output") for output in found.outputs),
        ]
        if not source.is_live:  # It has no times, so a file may differ though its row does not.
            self._wanted = None
        self.source, self.truncated = source, found.truncated
        self.files = self.files if files == self.files else files

    async def _describe(self, source: FileSource, file: SandboxFile) -> None:
        try:
            self.detail = FileDetail(file, *await _note_and_diff(source, file))
        except B4Error as error:
            self.detail = FileDetail(file, str(error))


async def _note_and_diff(source: FileSource, file: SandboxFile) -> tuple[str, str]:
    change = file.change
    if change.kind == "link":
        return f"A link to {change.target}. It is not followed, and cannot be copied out.", ""
    if change.kind == "other":
        return "A pipe, socket or device. It cannot be read or copied out.", ""
    if file.status == "output":
        return "A tool's output that was too long for the model. Enter reads it.", ""
    if change.size > MAX_FILE_BYTES:
        return f"It is over {size(MAX_FILE_BYTES)}, so there is no diff. Enter reads it.", ""
    old = None if change.status == "added" else await source.read(change.path, seeded=True)
    new = None if change.status == "removed" else await source.read(change.path)
    diff = await asyncio.to_thread(content_diff, old or b"", new or b"")
    if diff is None:
        return "It is not text, or has too many lines for a diff.", ""
    if not diff and change.status == "changed":
        return f"It is {'now' if change.executable else 'no longer'} executable.", ""
    return "" if diff else "It is empty.", diff
