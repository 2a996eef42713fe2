"""The prompt files of an open console, kept current whoever changes them."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from b4tui.console.background.file_poller import REST_S
from b4tui.console.background.pause import pause
from b4tui.console.context import file_text
from b4tui.console.context.file_text import Content
from b4tui.console.context.file_versions import FIRST_SEEN, FileHistory
from b4tui.console.rules.rule_service import link_refusal
from b4tui.console.session.services import Services
from b4tui.console.stores import Stores
from b4tui.console.threads.conversation import Conversation
from b4tui.console.threads.open_threads import Threads
from b4tui.console.transcript.blocks import tool_calls
from b4tui.core.app.description import AppDescription, value_at
from b4tui.core.app.findings import Finding
from b4tui.core.app.folder import App
from b4tui.core.app.routes import Route, prompt_files
from b4tui.core.errors import B4Error
from b4tui.core.storage.files import file_version
from b4tui.core.system_prompt.prompt_files import PromptFile
from b4tui.core.system_prompt.skills import SKILL_FILE, Skill, skill_paths


@dataclass(frozen=True)
class FileState:
    name: str
    """Its path from the app's root."""
    file: PromptFile
    version: tuple[int, ...]
    content: Content
    warning: str
    problem: str = ""

    @property
    def size(self) -> int:
        return self.version[1] if self.version else 0

    @property
    def is_skill(self) -> bool:
        return self.file.path.name == SKILL_FILE

    @property
    def over_limit(self) -> bool:
        return not self.is_skill and self.size > self.file.max_bytes


def notes_are_writable(description: AppDescription | None) -> bool:
    return value_at(description and description.config, "agentsMd", "writable") is not False


class PromptFiles:
    def __init__(self, services: Services, threads: Threads) -> None:
        self.states: list[FileState] = []
        """AGENTS.md, then the memory.md of each agent route, then the skills."""
        self.history = FileHistory(services.journal.file)
        self._services = services
        self._threads = threads
        self._stale = asyncio.Event()
        self._ran: set[Conversation] = set()
        """The conversations that have run since the files were last read."""
        self._untold: set[Conversation] = set()
        threads.moved.connect(self._note_runs)
        services.connection.changed.connect(self._stale.set)

    async def run(self) -> None:
        """Keep the files' states current until cancelled."""
        with suppress(B4Error):  # By then the secrets are known, which the history must not keep.
            await self._services.connection.described()
        if self._services.target.app:
            self._services.file_poller.watch(
                lambda: [s.file.path for s in self.states], self._stale
            )
        while stores := self._services.stores:
            self._stale.clear()
            ran, self._ran = self._ran, self._running()
            thread_id = next(iter(ran)).thread_id if len(ran) == 1 else None
            origin = "during a run" if ran else "elsewhere"
            states, changed = await self._services.on_disk(self._look, stores, origin, thread_id)
            if states != self.states:
                self.states = states
                self._untold |= ran if states[0].name in changed else set()
                self._services.changed.emit()
            # Only after the run, since a call's event may arrive later than its effect.
            ended = self._untold - self._running()
            self._untold -= ended
            self._tell(ended)
            await pause(REST_S, unless=self._stale)

    async def save(self, state: FileState, new: Content, *, over: Content, origin: str) -> None:
        """Save a file. Raises `ChangedMeanwhileError` unless it still holds `over`."""

        def write() -> None:
            self.history.note(state.name, file_text.read(state.file.path), "elsewhere")
            file_text.write(state.file.path, new, over=over)
            self.history.note(state.name, new, origin)

        await self._services.on_disk(write)
        self._stale.set()

    def _running(self) -> set[Conversation]:
        return {c for c in self._threads.opened if c.running}

    def _note_runs(self) -> None:
        self._ran |= self._running()
        self._stale.set()

    def _look(
        self, stores: Stores, origin: str, thread_id: str | None
    ) -> tuple[list[FileState], set[str]]:
        description, known = self._services.connection.description, {s.file: s for s in self.states}
        routes = description.routes if description else ()
        files = [*prompt_files(stores.app, routes), *_skill_files(routes)]
        states, changed = [], set()
        for file in files:
            state, version = known.get(file), file_version(file.path)
            if state is None or state.version != version:
                state = _read(stores, file, version)
                with suppress(B4Error):  # The thread list reports a journal that is out of order.
                    seen = file in known or self.history.knows(state.name)
                    noted = (origin, thread_id) if seen else (FIRST_SEEN, None)
                    if (
                        not state.problem
                        and self.history.note(state.name, state.content, *noted)
                        and seen
                    ):
                        changed.add(state.name)
            states.append(state)
        return states, changed

    def _tell(self, ran: Iterable[Conversation]) -> None:
        """Note a change of AGENTS.md in each thread, unless a file tool's card says so."""
        for transcript in (conversation.transcript for conversation in ran):
            calls = tool_calls(transcript.blocks[transcript.turn_start :])
            if not notes_are_writable(self._services.connection.description):
                text = "AGENTS.md is meant to be read-only, and changed during this run."
                transcript.note(text, "warning", "revert_notes")
            elif not any(call.writes_notes for call in calls):
                transcript.note("AGENTS.md changed during this run.", "info", "see_notes_change")
            self._services.changed.emit()


def skill_findings(app: App, routes: Iterable[Route]) -> Iterator[Finding]:
    for file in _skill_files(routes):
        if warning := _skill_warning(app, file):
            yield Finding("error", os.path.relpath(file.path, app.root), warning)


def _skill_files(routes: Iterable[Route]) -> list[PromptFile]:
    """The skills' files. They have no limit or heading, as the model reads them with a tool."""
    folders = (Path(route.entry_file).parent for route in routes if route.kind == "agent")
    return [PromptFile(path, "", "", "", 0) for folder in folders for path in skill_paths(folder)]


def _skill_warning(app: App, file: PromptFile) -> str:
    problem = Skill.read(file.path, by_b4=app.traits.run_by_b4).problem
    return problem and f"This skill fails every run of its route. {problem}"


def _read(stores: Stores, file: PromptFile, version: tuple[int, ...]) -> FileState:
    name, check = os.path.relpath(file.path, stores.app.root), partial(link_refusal, stores)
    if refusal := file.refusal(check):  # Then its target is not shown, recorded or edited either.
        return FileState(name, file, version, None, "", refusal)
    warning = (
        _skill_warning(stores.app, file) if file.path.name == SKILL_FILE else file.warning(check)
    )
    try:
        return FileState(name, file, version, file_text.read(file.path), warning)
    except B4Error as error:
        return FileState(name, file, version, None, warning, str(error))
