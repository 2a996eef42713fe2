"""The old home of `b4tui.protocol.turns`, until its importers have moved."""

from b4tui.protocol.turns import has_ended, subagent_events

__all__ = ["has_ended", "subagent_events"]
