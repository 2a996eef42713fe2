"""Whether the kernel confines an app's commands, as plain data for the rules and the console."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from b4tui.core.text.json_text import JsonObject

SANDBOX_WORKSPACE = Path("/workspace")


@dataclass(frozen=True)
class Confinement:
    """How an app's commands are confined. With no arguments, as in a Node app."""

    state: Literal["on", "off", "unavailable"] = "off"
    """`off` is the app's choice, and `bash` rules then admit commands that can do anything.

    `unavailable` is not its choice, so each command counts as one that asked for `unconfined`.
    """
    reason: str = ""
    """Why it is not on, and what to do if it is unavailable. Whole sentences."""
    read: tuple[str, ...] = ()
    """The real paths that a confined command can read, with all below them. Includes `write`."""
    write: tuple[str, ...] = ()
    """Those that it can change: the workspace, then `shell.write`."""
    network: bool = False
    sandbox: str = ""
    """The name of the provider, if each thread has a sandbox. No path of the host is then open."""

    @property
    def summary(self) -> str:
        """The confinement in a sentence or two. Empty for a Node app."""
        network = f"with {'' if self.network else 'no '}network access"
        if self.sandbox:
            return f"Each thread has a sandbox of its own ({self.sandbox}), {network}."
        if self.state == "on":
            return f"Commands are confined, {network}."
        if self.state == "off" and self.reason:
            return f"Commands are not confined. {self.reason}"
        return self.reason

    @classmethod
    def from_json(cls, data: JsonObject) -> Confinement:
        paths: JsonObject = {key: tuple(data.get(key, ())) for key in ("read", "write")}
        return cls(**data | paths)
