"""The verdict on a call in a sandbox, by the app's rules or by the thread's own.

The runtime's gates and the console's rule tester both ask this, so they cannot disagree.
"""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from pathlib import Path

from b4tui.core.app.folder import App
from b4tui.core.permissions.rules import (
    BASH_KEYS,
    BYPASSED,
    PATH_KEYS,
    Entry,
    Mode,
    Policy,
    Verdict,
)
from b4tui.core.permissions.store_policy import StorePolicy


@dataclass(frozen=True)
class SandboxAccess:
    """The rules as they stood at one moment. Paths are the sandbox's, and none is protected."""

    app: App
    root: Path
    app_policy: Policy | StorePolicy
    thread_policy: Policy | None = None
    """The thread's own rules. With them, only the app's deny rules count."""

    @property
    def mode(self) -> Mode:
        return self.app_policy.mode

    def check(self, key: str, candidate: str) -> Verdict:
        if key in PATH_KEYS and not Path(candidate).is_relative_to(self.root):
            return Verdict("deny", reason=f"In a sandbox, file tools reach only {self.root}.")
        if self.mode == "bypass":
            return BYPASSED
        for denial in self._path_denials() if key in PATH_KEYS else ():
            if denial.key == key and f"{candidate}/".startswith(self._prefix(denial.pattern)):
                return Verdict("deny", (denial,))
        verdict = self.app_policy.check(key, candidate)
        if self.thread_policy is not None and verdict.decision != "deny":
            verdict = self.thread_policy.check(key, candidate)
        if key in PATH_KEYS and verdict.decision != "deny":
            return Verdict("allow", reason="A path inside the workspace needs no rule.")
        if key not in BASH_KEYS:
            return verdict
        if verdict.decision != "deny" and (suspension := self.suspension()):
            verdict = Verdict("unknown", reason=suspension)
        return replace(verdict, confined=True)

    def suspension(self) -> str:
        """Why `bash` and `exactBash` rules admit nothing now; empty if they count."""
        if (exposed := self._within_reach_of_commands()) is None:
            return ""
        return f"A command could get round the rule {exposed}, so every command asks."

    def _path_denials(self) -> list[Entry]:
        own = self.thread_policy.path_denials() if self.thread_policy else []
        return [*own, *self.app_policy.path_denials()]

    def _within_reach_of_commands(self) -> Entry | None:
        for denial in self._path_denials():
            prefix, root = self._prefix(denial.pattern), f"{self.root}/"
            # A rule such as ".env" is about the app's own file, which no command can see.
            on_host = self.app.root / denial.pattern
            is_the_apps = (
                not on_host.is_relative_to(self.app.workspace)
                and on_host.is_relative_to(self.app.root)
                and on_host != self.app.root
                and os.path.lexists(on_host)
            )
            if not is_the_apps and (prefix.startswith(root) or root.startswith(prefix)):
                return denial
        return None

    def _prefix(self, pattern: str) -> str:
        """Where a deny rule lies in the sandbox. One about the host's workspace counts here too."""
        written = Path(os.path.expanduser(pattern or "/"))  # noqa: PTH111 - it never raises
        if (self.app.root / written).is_relative_to(self.app.workspace):
            written = (self.app.root / written).relative_to(self.app.workspace)
        ending = "/" if pattern.rpartition("/")[2] in ("", ".", "..") else ""
        return f"{os.path.normpath(self.root / written)}{ending}".replace("//", "/")
