"""A thread's sandbox and its files, as the Python runtime reports them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from b4tui.core.text.json_text import JsonObject

TOKEN_KEY = "b4tui:sandbox"
"""In a thread's metadata once it has a sandbox, so that a runtime without its files knows that."""


@dataclass(frozen=True)
class SandboxInfo:
    provider: str
    state: Literal["none", "running", "released", "lost"]
    """It is `none` until the thread's first run, and then has the app's limits."""
    root: str
    """Where commands and approval requests see the workspace."""
    network: Literal["allow", "deny"]
    timeout_ms: int
    pids_limit: int
    idle_timeout_ms: int
    memory_mb: float | None = None
    cpus: float | None = None
    disk_gb: float | None = None
    image: str | None = None
    """The image that was chosen for this thread, if one was."""
    variables: list[str] = field(default_factory=list)
    """The variables' names, without their values."""
    source_digest: str | None = None
    """The digest of the files that seeded it. None if it started empty."""
    permissions: JsonObject | None = None
    """The thread's own `allow`, `deny` and `saved` rules. None if the app's apply."""


@dataclass(frozen=True)
class FileChange:
    path: str
    """Relative to the workspace. A command chose it, so it may hold any character."""
    status: Literal["added", "changed", "removed"]
    kind: Literal["file", "link", "other"] = "file"
    size: int = 0
    """Its size now, or else the seeded size of what was removed."""
    executable: bool = False
    modified: float | None = None
    """When it was last modified, in epoch seconds."""
    target: str | None = None
    """Where a link leads, inside the sandbox."""


@dataclass(frozen=True)
class SandboxChanges:
    changes: list[FileChange]
    """The changes by path, without `tool-outputs/` and the `.git/` of a baseline."""
    outputs: list[FileChange]
    """What is in `tool-outputs/`."""
    truncated: bool = False
    """Whether more files were added than are listed."""
