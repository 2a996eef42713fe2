"""The workspace backend of an app that has users and no sandbox.

Users answer their own prompts, so no answer can admit what lies beyond the workspace: the stores
there hold everyone's threads. Only a rule can.
"""

from __future__ import annotations

import hashlib
import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from b4tui.core.offloads.output_folder import FOLDER, OutputError, OutputFolder
from b4tui.core.permissions.rules import BASH_KEYS, PATH_KEYS, Mode, Rule, Verdict
from b4tui.runtime.approvals.rule_sources import Judge, Rules
from b4tui.runtime.auth.caller import current_caller
from b4tui.runtime.loading.app_loader import LoadedApp
from b4tui.runtime.tools.local_backend import LocalBackend
from b4tui.runtime.tools.offloading import Offloader
from b4tui.runtime.tools.tool import ToolError

_ADVICE = 'Its developer can set sandbox.provider, or add "workspace" to `shared` in src/auth.py.'


class NotForUsersError(ToolError, PermissionError):
    """The model sees a failed call, and code that uses `current_run().fs` a `PermissionError`."""


class MultiUserBackend(LocalBackend):
    """Unless the app shares it on purpose, the workspace is read-only and no command runs."""

    def __init__(self, loaded: LoadedApp) -> None:
        super().__init__(loaded)
        self._read_only = loaded.hooks.keeps_apart("workspace")
        self.rules = _UserRules(loaded.rules, loaded)
        if self._read_only:
            self.offloader = Offloader(_UserOutputs(loaded.app), loaded.config.tool_output)

    def needs_permission(self, path: Path, *, inside: bool, writing: bool) -> bool:
        if self._read_only:
            if inside and writing:
                raise NotForUsersError(f"The workspace is read-only in this app. {_ADVICE}")
            # Letter case is ignored, as it is on a Mac's disk.
            outputs = str(self.filesystem.real_path(self.root / FOLDER)).casefold()
            if Path(str(path).casefold()).is_relative_to(outputs):
                raise NotForUsersError(
                    f"Only this user's own outputs in {FOLDER}/ can be read, by the path in their "
                    "stub. If this is one, it has expired: run its tool again."
                )
        return super().needs_permission(path, inside=inside, writing=writing)

    def command_limits(self) -> str:
        if self._read_only:
            return " Commands are turned off in this app, so do not call this."
        return f"{super().command_limits()} Here, only a rule can admit an unconfined command."


@dataclass(frozen=True)
class _UserRules:
    rules: Rules
    loaded: LoadedApp

    def current(self) -> Judge:
        return _UserJudge(self.rules.current(), self.loaded)

    def allow(self, rules: Iterable[Rule]) -> None:
        self.rules.allow(rules)


@dataclass(frozen=True)
class _UserJudge:
    """Fails a call where a user's own answer, or bypass mode, would take it past the workspace."""

    judge: Judge
    loaded: LoadedApp

    @property
    def mode(self) -> Mode:
        return self.judge.mode

    def check(self, key: str, candidate: str) -> Verdict:
        if key in BASH_KEYS and self.loaded.hooks.keeps_apart("workspace"):
            raise NotForUsersError(f"Commands are turned off in this app. {_ADVICE}")
        verdict = self.judge.check(key, candidate)
        no_rule = verdict.decision == "unknown" or self.mode == "bypass"
        if no_rule and self._reaches_out(key, candidate):
            raise NotForUsersError(
                "This reaches beyond the workspace. In an app with users only a rule can admit "
                "that, and no answer or mode can."
            )
        return verdict

    def _reaches_out(self, key: str, candidate: str) -> bool:
        if key in BASH_KEYS:
            is_confined = self.loaded.confinement.state == "on" and self.mode != "bypass"
            return key == "hostBash" or not is_confined
        if key not in PATH_KEYS:
            return False
        path, workspace = Path(candidate), self.loaded.app.workspace
        inside = any(map(path.is_relative_to, (workspace, workspace.resolve())))
        return not inside or bool(
            self.loaded.rules.protected.find(path, writing=key == "writeFile")
        )


class _UserOutputs(OutputFolder):
    """Offloaded outputs, each with a hash of its user's id in its name."""

    def save(self, tool: str, call_id: str, content: str) -> str:
        return super().save(tool, f"call_{_user_hash()}_{secrets.token_hex(8)}", content)

    def resolve(self, stub_path: str) -> Path:
        if not re.search(rf"-call_{_user_hash()}_[0-9a-f]{{16}}\.txt\Z", stub_path):
            raise OutputError("This output is not the caller's.")
        return super().resolve(stub_path)


def _user_hash() -> str:
    if (principal := current_caller().principal) is None:
        raise OutputError("An output belongs to a user, and this code runs for none.")
    return hashlib.sha256(principal.id.encode()).hexdigest()[:32]
