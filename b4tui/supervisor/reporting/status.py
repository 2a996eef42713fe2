"""What the runtime is doing, as the status line shows it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Phase = Literal["starting", "ready", "reloading", "failed", "crashed"]


@dataclass(frozen=True)
class RuntimeStatus:
    phase: Phase
    url: str | None = None
    # Reloading: what changed. Failed: `file:line: message`.
    # Crashed: the cause and the time to the retry on one line, then the last output.
    detail: str = ""
    # Still ready, but a reload waits for the runs that are streaming, whoever started them.
    reload_waiting: bool = False
    # Another console or command owns this runtime, or it is the user's own `b4 dev`.
    shared: bool = False
    debug_port: int | None = None

    @property
    def debug_warning(self) -> str:
        if not self.debug_port:
            return ""
        return (
            f"Debug port 127.0.0.1:{self.debug_port} is open: any local user can run code as you."
        )
