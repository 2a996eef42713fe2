"""One model call on screen: what fills its window, and its text readable, changed or raw."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Sequence
from functools import cache, partial
from itertools import accumulate, cycle, pairwise
from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content

from b4tui.console.model_calls.call_list import ModelCall, call_before, call_replaced
from b4tui.console.model_calls.call_outline import CallRow
from b4tui.console.model_calls.call_passages import (
    Passage,
    changed_passages,
    first_to_read,
    raw_passages,
    readable_passages,
)
from b4tui.console.model_calls.call_report import call_facts
from b4tui.console.model_calls.opened_call import OpenedCall, WindowShare
from b4tui.console.session.console_model import ConsoleModel
from b4tui.console.threads.conversation import Conversation
from b4tui.core.app.folder import App
from b4tui.core.errors import B4Error
from b4tui.core.text import safe
from b4tui.ui.key_names import with_user_keys
from b4tui.ui.panels.base_panel import TabbedPanel
from b4tui.ui.panels.inspect.passage_view import PassageView, Reading
from b4tui.ui.shell.external_editor import edit_file
from b4tui.ui.widgets.bar import LiveText, Span

READABLE, CHANGES, RAW = range(3)
# Neighbours differ in fill as well as in colour, so that the bar reads without colour too.
_FILLS = ("█", "▓", "▒")
_COLOURS = ("$text-accent", "$text-primary", "$text-success", "$text-error")


class CallReader(TabbedPanel):
    DEFAULT_CSS = """
    CallReader > LiveText { padding: 0 1; }
    CallReader > TabBar { margin: 1 0 0 0; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("e", "edit", "edit file", tooltip="Edit this part's file in $EDITOR"),
        Binding("d", "changes", "changes", tooltip="Show only what changed since the call before"),
        Binding("u", "copy_curl", "curl", tooltip="Copy the request as curl"),
        Binding("c", "copy", "copy", tooltip="Copy the selected text, or the chosen part"),
    ]

    def __init__(
        self,
        model: ConsoleModel,
        app: App,
        conversation: Conversation,
        calls: list[ModelCall],
        row: CallRow,
        changes: bool,
    ) -> None:
        self._texts = [
            PassageView(model.services, read, self._name_file)
            for read in (self._readable, self._changes, self._raw)
        ]
        super().__init__(model, self._texts)
        self._folder, self._calls, self._row = app, calls, row
        self._thread = conversation.thread_id or ""
        self._origin = model.threads.origin_of(conversation)
        entry_file = conversation.route and conversation.route.entry_file
        route_folder = Path(entry_file).parent if entry_file else None
        self._open = partial(OpenedCall, app, route_folder=route_folder)
        self._opened = cache(partial(self._open, self._thread, row.call))
        """Gives the call with its bodies. It blocks."""
        self._shares: Sequence[WindowShare] = ()
        self._summary = LiveText()
        self._starts_on_changes = changes
        self._texts[READABLE].load()

    def titles(self) -> list[str]:
        return ["Readable", "Changes", "Raw JSON"]

    def compose(self) -> ComposeResult:
        yield from (self._summary, *super().compose())

    def on_mount(self) -> None:
        if self._starts_on_changes:
            self.call_later(self.action_show_view, CHANGES)

    def on_resize(self) -> None:
        self.sync()

    def sync(self) -> None:
        super().sync()
        facts = safe.line(call_facts(self._row.call, self._row.price))
        self._summary.show(Content.assemble(facts, *self._window_bar(self.app.size.width - 2)))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return action != "edit" or bool(self._chosen and self._chosen.file)

    async def action_changes(self) -> None:
        await self.action_show_view(READABLE if self.view is self._texts[CHANGES] else CHANGES)

    def action_edit(self) -> None:
        # A record only names the file. The Context panel's list says if it may be opened.
        path = self._chosen and self._chosen.file
        state = next((s for s in self.model.prompt_files.states if s.file.path == path), None)
        if state is None:
            rule = with_user_keys("Only the files that F6 lists can be edited")
            raise B4Error(f"{rule}, and not {path}.")
        if state.problem:
            raise B4Error(state.problem)
        self.model.services.spawn(self._edit(state.file.path))

    def action_copy(self) -> None:
        async def copy(text: str) -> None:
            self.app.copy_to_clipboard(await asyncio.to_thread(safe.prose, text))

        if text := self.screen.get_selected_text() or (self._chosen and self._chosen.text):
            self.model.services.spawn(copy(text))

    def action_copy_curl(self) -> None:
        async def copy() -> None:
            self.app.copy_to_clipboard(await asyncio.to_thread(lambda: self._opened().as_curl()))

        self.model.services.spawn(copy())

    @property
    def _chosen(self) -> Passage | None:
        return next(text for text in self._texts if text is self.view).chosen

    async def _edit(self, path: Path) -> None:
        await edit_file(self.app, path)
        self.notify("This record stays as it was. The next call gets the edit.", timeout=3)

    def _readable(self) -> Reading:
        self._shares = self._opened().window_shares()
        passages = readable_passages(self._opened())
        return Reading(passages, first_to_read(passages))

    def _raw(self) -> Reading:
        return Reading(raw_passages(self._opened()))

    def _changes(self) -> Reading:
        call, origin = self._row.call, self._origin
        if origin and (before := call_replaced(self._folder, origin, self._calls, call)):
            thread_id, since = origin.thread_id, "this call in the thread that it was forked from"
        elif before := call_before(self._calls, call):
            thread_id, since = self._thread, f"the call before, in turn {before.turn}"
        else:
            return Reading([], note="This is its caller's first call, so all of it is new.")
        passages = changed_passages(self._opened(), self._open(thread_id, before))
        return Reading(passages, note=f"Since {since}:" if passages else f"The same as {since}.")

    def _name_file(self, passage: Passage) -> str:
        return os.path.relpath(passage.file, self._folder.root) if passage.file else ""

    def _window_bar(self, width: int) -> list[Span]:
        """The input's parts as a bar, with a key. As wide as the window, most would not show."""
        if not (total := sum(share.tokens for share in self._shares)) or width < 1:
            return []
        looks = list(zip(self._shares, cycle(_FILLS), cycle(_COLOURS), strict=False))
        edges = [round(n / total * width) for n in accumulate(s.tokens for s in self._shares)]
        spans: list[Span] = [("\n", "")]
        for (_, fill, colour), (start, end) in zip(looks, pairwise([0, *edges]), strict=True):
            spans.append((fill * (end - start), colour))
        key = [
            [
                (fill, colour),
                (f" {safe.line(share.title)} ≈{share.tokens:,}  ", "$foreground-muted"),
            ]
            for share, fill, colour in looks
        ]
        if window := self._row.price.context_window:
            key.append([(f"{total / window:.0%} of a window of {window:,}", "")])
        room = 0
        for entry in key:
            if (length := sum(len(text) for text, _ in entry)) > room:
                spans.append(("\n", ""))
                room = width
            spans += entry
            room -= length
        return spans
