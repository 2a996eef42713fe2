"""The journal's file lives in `core`, since the runtime writes to it too."""

from b4tui.core.journal_file import JournalFile

__all__ = ["JournalFile"]
