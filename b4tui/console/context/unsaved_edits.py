"""Edits of prompt files that are not saved yet. They outlast the console."""

from __future__ import annotations

import json
from dataclasses import dataclass

from b4tui.console.context.file_text import Content, edited, text_of
from b4tui.console.context.file_versions import SET_ASIDE, FileVersion
from b4tui.console.context.files_model import FileState, PromptFiles
from b4tui.console.session.services import Services
from b4tui.core.errors import B4Error
from b4tui.core.text.secrets import MASK, refuse_masks


@dataclass
class Edit:
    state: FileState
    base: Content
    """What the file held when the edit began."""
    text: str

    @property
    def changed(self) -> bool:
        return self.text != text_of(self.base)


class Edits:
    def __init__(self, services: Services, files: PromptFiles) -> None:
        self.unsaved: dict[str, Edit] = {}
        self._services = services
        self._files = files
        self._restored: set[str] = set()

    def restore(self) -> None:
        """Take up what an earlier console left unsaved."""
        if states := [state for state in self._files.states if state.name not in self._restored]:
            self._restored.update(state.name for state in states)
            self._services.spawn(self._restore(states))

    def begin(self, state: FileState) -> Edit:
        if state.name in self.unsaved:
            return self.unsaved[state.name]
        if state.problem:
            raise B4Error(state.problem)
        try:
            return Edit(state, state.content, text_of(state.content, "strict"))
        except UnicodeDecodeError:
            raise B4Error(
                f"{state.name} is not UTF-8, so an edit would damage it. Convert it."
            ) from None

    def keep(self, edit: Edit, text: str) -> None:
        edit.text = text
        if not edit.changed:
            self._close(edit)
            return
        self.unsaved[edit.state.name] = edit
        base = None if edit.base is None else edit.base.decode(errors="replace")
        self._record(edit, json.dumps([base, text], ensure_ascii=False))

    async def save(self, edit: Edit, *, over: Content) -> None:
        """Save an edit. If that raises `ChangedMeanwhileError`, the edit is still there."""
        if MASK not in text_of(over):
            refuse_masks(edit.text)
        await self._files.save(edit.state, edited(edit.base, edit.text), over=over, origin="you")
        self._close(edit)

    def set_aside(self, edit: Edit) -> None:
        """Give an edit up. It stays in the history, from where it can be put back."""
        if edit.changed:
            content = edited(edit.base, edit.text)
            self._services.record(self._files.history.note, edit.state.name, content, SET_ASIDE)
        self._close(edit)

    async def put_back(self, version: FileVersion, content: Content) -> None:
        state = next((s for s in self._files.states if s.name == version.path), None)
        if state is None:
            raise B4Error(f"The app no longer has the route of {version.path}.")
        if MASK.encode() in (content or b""):
            raise B4Error("That version held a secret, which was not recorded. Change it by hand.")
        await self._files.save(state, content, over=state.content, origin="you, from the history")

    async def _restore(self, states: list[FileState]) -> None:
        for state in states:
            if draft := await self._services.on_disk(self._services.journal.draft, _key(state)):
                base, text = json.loads(draft)
                self.unsaved.setdefault(
                    state.name, Edit(state, None if base is None else base.encode(), text)
                )
                self._services.changed.emit()

    def _close(self, edit: Edit) -> None:
        if self.unsaved.pop(edit.state.name, None):
            self._record(edit, "")
        self._services.changed.emit()

    def _record(self, edit: Edit, draft: str) -> None:
        self._services.record(self._services.journal.save_draft, _key(edit.state), draft)


def _key(state: FileState) -> str:
    return f"file:{state.name}"
