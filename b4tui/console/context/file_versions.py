"""Every version of a prompt file that the console has seen."""

from __future__ import annotations

from dataclasses import dataclass

from b4tui.console.context.file_text import Content
from b4tui.core.clock import now_iso
from b4tui.core.storage.journal_file import JournalFile

KEPT_VERSIONS = 200
FIRST_SEEN = "first seen"
SET_ASIDE = "your edit, not saved"


@dataclass(frozen=True)
class FileVersion:
    id: int
    path: str
    """From the app's root."""
    seen_at: str
    origin: str
    thread_id: str | None
    content: Content
    before: Content
    """What the file held until then."""


class FileHistory:
    """The journal's versions. One with a masked secret cannot be put back. Every call blocks."""

    def __init__(self, journal: JournalFile) -> None:
        self._journal = journal

    def note(self, path: str, content: Content, origin: str, thread_id: str | None = None) -> bool:
        """Record the file's content, and return whether it had changed."""
        stored = content and self._journal.storable_bytes(content)
        on_disk = (
            "SELECT content FROM file_versions WHERE path = ? AND origin != ? ORDER BY id DESC"
        )
        latest = self._journal.read(f"{on_disk} LIMIT 1", (path, SET_ASIDE))
        if stored == (latest[0][0] if latest else None):
            return False
        with self._journal.transaction() as connection:
            connection.execute(
                "INSERT INTO file_versions VALUES (NULL, ?, ?, ?, ?, ?)",
                (path, now_iso(), origin, thread_id, stored),
            )
            pruned = connection.execute(
                "DELETE FROM file_versions WHERE path = ?1 AND id <= "
                "(SELECT id FROM file_versions WHERE path = ?1 ORDER BY id DESC LIMIT 1 OFFSET ?2)",
                (path, KEPT_VERSIONS),
            )
            if pruned.rowcount:  # What came before the oldest is no longer known.
                connection.execute(
                    "UPDATE file_versions SET origin = ?1 WHERE id = "
                    "(SELECT min(id) FROM file_versions WHERE path = ?2 AND origin != ?3)",
                    (FIRST_SEEN, path, SET_ASIDE),
                )
        return True

    def knows(self, path: str) -> bool:
        return bool(
            self._journal.read("SELECT 1 FROM file_versions WHERE path = ? LIMIT 1", (path,))
        )

    def versions(self, limit: int) -> list[FileVersion]:
        """The versions of all the files, newest first."""
        rows = self._journal.read(
            """SELECT *, (
                SELECT content FROM file_versions WHERE path = this.path AND id < this.id
                AND origin != ? ORDER BY id DESC LIMIT 1
            ) FROM file_versions AS this ORDER BY id DESC LIMIT ?""",
            (SET_ASIDE, limit),
        )
        return [FileVersion(*row) for row in rows]
