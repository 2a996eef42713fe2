"""One thread's sandbox as a `WorkspaceBackend`. Until it is started, every use fails."""

from __future__ import annotations

import hashlib
import re
import time
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from b4tui.core.errors import B4Error
from b4tui.core.offloads.output_folder import FOLDER, MAX_NAME_CHARS, file_name
from b4tui.core.permissions.rules import Policy, Rule, RuleSet
from b4tui.core.permissions.sandbox_access import SandboxAccess
from b4tui.core.system_prompt.prompt_files import PromptFile
from b4tui.core.text.json_text import JsonObject
from b4tui.runtime.loading.app_loader import LoadedApp
from b4tui.runtime.sandboxes.records import SandboxRecord, SandboxRecords
from b4tui.runtime.sandboxes.settings import MAX_PATTERN_CHARS, policy_for
from b4tui.runtime.tools.offloading import Offloader
from b4tui.runtime.tools.tool import ToolError, call_app
from b4tui.sdk.sandbox import (
    WORKSPACE,
    SandboxFiles,
    SandboxHandle,
    SandboxPolicy,
    SandboxUnavailableError,
)

_OWN_NOTES = (
    "These are your notes for this conversation as they stand now, so there is no need to read "
    'the file. To change them, save the revised notes with writeFile to the path "AGENTS.md".'
)
_SAVED_OUTPUT = re.compile(r".*-[0-9a-f]{16}\.txt")


class ThreadSandbox:
    confined = True
    takes_unconfined = False

    def __init__(self, loaded: LoadedApp, records: SandboxRecords, thread_id: str) -> None:
        self.thread_id = thread_id
        self.started: tuple[SandboxRecord, SandboxPolicy, SandboxHandle] | None = None
        self.rules = SandboxRules(loaded, records, self)
        self.offloader = Offloader(_Outputs(self), loaded.config.tool_output)
        self._loaded = loaded
        self._records = records

    @property
    def handle(self) -> SandboxHandle:
        if self.started is None:
            raise SandboxUnavailableError("it is not running, since its run has ended.")
        return self.started[2]

    @property
    def root(self) -> Path:
        return WORKSPACE if self.started is None else self.handle.workspace_root

    @property
    def filesystem(self) -> SandboxFiles:
        return self.handle.filesystem

    def has_workspace(self) -> bool:
        return True

    def needs_permission(self, path: Path, *, inside: bool, writing: bool) -> bool:
        if not inside:
            raise ToolError(f"File tools reach only {self.root}, and {path} is outside it.")
        return False

    def command_limits(self) -> str:
        block = self._loaded.config.sandbox
        assert block is not None
        policy = self.started[1] if self.started else policy_for(self._loaded.app, block)
        return (
            f" It runs in this conversation's own sandbox, whose files in {self.root} last."
            f" It has {'the' if policy.network == 'allow' else 'no'} network, and is "
            f"stopped after {policy.timeout_ms / 1000:g} s."
        )

    async def run(self, command: str, *, unconfined: bool = False) -> JsonObject:
        result = await call_app(partial(self.handle.exec.run_command, command, self.root))
        return {"stdout": result.stdout, "stderr": result.stderr, "exitCode": result.exit_code}

    def own_notes(self, file: PromptFile) -> str | None:
        """The sandbox's `AGENTS.md`, for the prompt. None leaves the host's there. Blocks."""
        if not self._loaded.config.agents_md.writable:
            # A command could rewrite the file, so only what the app wrote counts.
            digest = self.started[0].digest if self.started else None
            seeded = self._records.content(digest, file.path.name)
            return None if seeded is None else file.fragment_of(seeded, len(seeded))
        file = replace(file, introduction=_OWN_NOTES)
        try:
            path = self.filesystem.real_path(self.root / file.path.name)
            is_link = path != self.root / file.path.name
            if is_link and self.rules.current().check("readFile", str(path)).decision == "deny":
                return ""
            length = self.filesystem.stat(path).size
            return file.fragment_of(self.filesystem.read_file(path, file.max_bytes), length)
        except FileNotFoundError:
            return file.fragment(self._loaded.rules.link_refusal)
        except (OSError, B4Error):
            return ""


class SandboxRules:
    """The app's rules, or the thread's own if `sandbox.thread` gave it any. Every call blocks."""

    def __init__(self, loaded: LoadedApp, records: SandboxRecords, sandbox: ThreadSandbox) -> None:
        self._loaded = loaded
        self._records = records
        self._sandbox = sandbox

    def current(self) -> SandboxAccess:
        rules, policy = self._loaded.rules, None
        if (own := self._own()) is not None:
            policy = Policy(rules.mode, own, self._records.saved_rules(self._sandbox.thread_id))
        return SandboxAccess(self._loaded.app, self._sandbox.root, rules.current().policy, policy)

    def allow(self, rules: Iterable[Rule]) -> None:
        if self._own() is None:
            self._loaded.rules.allow(rules)
        else:
            storable = [rule for rule in rules if len(rule.pattern) <= MAX_PATTERN_CHARS]
            self._records.save_rules(self._sandbox.thread_id, storable)

    def _own(self) -> RuleSet | None:
        started = self._sandbox.started
        record = started[0] if started else self._records.get(self._sandbox.thread_id)
        given = record.settings.permissions if record and record.settings else None
        return None if given is None else RuleSet(given.allow, given.deny)


class _Outputs:
    """`tool-outputs/` in a sandbox. A digest in its name marks a file that may be deleted."""

    def __init__(self, sandbox: ThreadSandbox) -> None:
        self._sandbox = sandbox

    def save(self, tool: str, call_id: str, content: str) -> str:
        data = content.encode()
        name = file_name(tool, hashlib.sha256(data).hexdigest()[:16])[-MAX_NAME_CHARS:]
        self._sandbox.filesystem.write_file(self._sandbox.root / FOLDER / name, data)
        return f"{FOLDER}/{name}"

    def collect(self, *, ttl_ms: int, max_bytes: int, keep: str) -> None:
        files, root = self._sandbox.filesystem, self._sandbox.root
        oldest_ns, total = time.time_ns() - ttl_ms * 10**6, 0
        for entry in sorted(files.walk(root / FOLDER), key=lambda entry: -entry.modified_ns):
            if entry.kind == "file" and _SAVED_OUTPUT.fullmatch(entry.path.name):
                total += entry.size
                if entry.path != root / keep and (
                    total > max_bytes or entry.modified_ns < oldest_ns
                ):
                    files.remove(entry.path)
