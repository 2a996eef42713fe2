"""A Python app's verdict on a call: its rules, its protected paths and its confinement together.

The runtime's gates and the console's rule tester both ask this, so they cannot disagree.
"""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from pathlib import Path

from b4tui.core.permissions.confinement import Confinement
from b4tui.core.permissions.path_comparison import (
    is_linked_into,
    is_within,
    overlaps,
    real_path,
    starts_with,
)
from b4tui.core.permissions.prompt_links import markdown_only
from b4tui.core.permissions.protected_paths import ProtectedPaths
from b4tui.core.permissions.rules import BASH_KEYS, BYPASSED, PATH_KEYS, Mode, Policy, Rule, Verdict
from b4tui.core.permissions.store_policy import StorePolicy

_ASKED_FOR_UNCONFINED = (
    "The agent asks to run this unconfined. It starts in the workspace, where the agent may have "
    "changed a script or git's settings."
)


@dataclass(frozen=True)
class Access:
    """The rules as they stood at one moment. Every call may read the disk."""

    policy: Policy | StorePolicy
    protected: ProtectedPaths
    confinement: Confinement

    @property
    def mode(self) -> Mode:
        return self.policy.mode

    def check(self, key: str, candidate: str) -> Verdict:
        """Judge a call. A path must be absolute, and an unconfined command is `hostBash`."""
        if self.mode == "bypass":
            return BYPASSED
        if key in BASH_KEYS:
            return self._check_command(candidate, unconfined=key == "hostBash")
        if key in PATH_KEYS:
            return self._check_path(key, Path(candidate))
        return self.policy.check(key, candidate)

    def link_refusal(self, target: Path) -> str:
        """Why a prompt file may not lead to this file; empty if it may."""
        verdict = self.check("readFile", str(target))
        if verdict.decision == "allow":
            return ""
        if verdict.decision == "deny":
            return "a deny rule covers"
        return f"is {verdict.protected}" if verdict.protected else markdown_only(target)

    def suspension(self) -> str:
        """Why `bash` and `exactBash` rules admit nothing now; empty if they count."""
        if self.confinement.state != "on":
            return self.confinement.reason if self.confinement.state == "unavailable" else ""
        for denial in self.policy.path_denials():
            granted = self.confinement.write if denial.key == "writeFile" else self.confinement.read
            prefixes = self._prefixes(denial.pattern)
            # Of a relative rule's two readings, one that exists is the one that was meant.
            for prefix in [p for p in prefixes if os.path.lexists(p)] or prefixes:
                for folder in granted:
                    if overlaps(folder, prefix):
                        return (
                            f"Commands are granted {folder}, and could get round the rule "
                            f"{denial}. While that rule stands, every command asks."
                        )
        return ""

    def _check_command(self, line: str, *, unconfined: bool) -> Verdict:
        state, why = self.confinement.state, self.confinement.reason
        if state == "unavailable" or (unconfined and state == "on"):
            verdict = self.policy.check("hostBash", line)
            return replace(verdict, confined=False, reason=why or _ASKED_FOR_UNCONFINED)
        verdict = self.policy.check("bash", line)
        if state == "off":
            if verdict.decision == "unknown":
                on_host = self.policy.check("hostBash", line)
                verdict = on_host if on_host.decision == "allow" else verdict
            reason = why if verdict.suggestion else f"{why} {verdict.reason}".strip()
            return replace(verdict, confined=False, reason=reason)
        if verdict.decision != "deny" and (suspension := self.suspension()):
            return Verdict("unknown", reason=suspension, confined=True)
        return replace(verdict, confined=True)

    def _check_path(self, key: str, path: Path) -> Verdict:
        for denial in self.policy.path_denials():
            if denial.key == key and self._covers(denial.pattern, path):
                return Verdict("deny", (denial,))
        verdict = self.policy.check(key, str(path))
        if verdict.decision == "deny":
            return verdict
        if place := self.protected.find(path, writing=key == "writeFile"):
            return self.policy.allow_by_name(key, str(path)) or Verdict(
                "unknown",
                suggestion=Rule(key, str(path)),
                reason=f"This is {place.label}. Only a rule for this very path admits it.",
                protected=place.label,
            )
        if path.is_relative_to(real_path(self.protected.app.workspace)):
            return Verdict("allow", reason="A path inside the workspace needs no rule.")
        if key != "listDir" and os.path.isdir(path):  # noqa: PTH112 - it takes any path
            # The call would fail, and the rule would admit every file in the folder.
            return replace(verdict, suggestion=None, reason="This is a folder, not a file.")
        return verdict

    def _covers(self, pattern: str, path: Path) -> bool:
        return any(
            starts_with(path, prefix)
            or is_within(path, Path(prefix))
            or is_linked_into(path, Path(prefix))
            for prefix in self._prefixes(pattern)
        )

    def _prefixes(self, pattern: str) -> list[str]:
        """The real paths that a deny rule may mean.

        People write a relative one from the app's root, or from the workspace as a tool would.
        """
        app = self.protected.app
        written = Path(os.path.expanduser(pattern or "/"))  # noqa: PTH111 - it never raises
        from_root = written.is_absolute() or written.parts[:1] == (app.workspace.name,)
        ending = "/" if pattern.rpartition("/")[2] in ("", ".", "..") else ""
        return [
            f"{real_path(start / written)}{ending}".replace("//", "/")
            for start in ((app.root,) if from_root else (app.root, app.workspace))
        ]
