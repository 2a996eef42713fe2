"""The commands. Each imports what it needs only when it runs, so that all start quickly."""

from b4tui.cli.program import main

__all__ = ["main"]
