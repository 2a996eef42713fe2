"""The old home of `b4tui.protocol.messages`, until its importers have moved."""

from b4tui.protocol.messages import HISTORY_SHORTENED, as_object, as_text, json_or_text

__all__ = ["HISTORY_SHORTENED", "as_object", "as_text", "json_or_text"]
