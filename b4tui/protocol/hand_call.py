"""A tool call that a person makes, in place of a model."""

from __future__ import annotations

from dataclasses import dataclass, field

from b4tui.core.text.json_text import JsonObject


@dataclass(frozen=True)
class HandCall:
    name: str
    args: JsonObject
    params: JsonObject = field(default_factory=dict)
    """The values of the route's dynamic segments."""

    @property
    def message(self) -> str:
        """The user's message that opens the call's turn."""
        return f"Call {self.name} by hand."
