"""Something that is wrong with an app, or probably not what was meant."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    level: Literal["error", "warning"]
    path: str
    """A config key, or a file with perhaps a line."""
    message: str
    code: str | None = None
    """B4's own, where it has one for this."""

    def __str__(self) -> str:
        text = f"{self.path}: {self.message}" if self.path else self.message
        return f"{text} [{self.code}]" if self.code else text
