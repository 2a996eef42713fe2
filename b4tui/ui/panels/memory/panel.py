"""The Memory panel: four views of the app's memory, what they share, and its LangGraph store."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Input

from b4tui.console.memory import change_wording
from b4tui.console.memory.views.memory_model import MemoryModel
from b4tui.console.session.console_model import ConsoleModel
from b4tui.core.text import safe
from b4tui.core.text.quantities import age, count
from b4tui.ui.panels.base_panel import TabbedPanel
from b4tui.ui.panels.memory.browse_pane import BrowsePane, TimelinePane
from b4tui.ui.panels.memory.pane import CandidateChosen, Pane, RecordChosen
from b4tui.ui.panels.memory.recall_pane import RecallPane
from b4tui.ui.panels.memory.review_pane import ReviewPane
from b4tui.ui.panels.memory.store_view import StoreView
from b4tui.ui.widgets.bar import Bar, LiveText, Span, joined
from b4tui.ui.widgets.dialogs import Confirm
from b4tui.ui.widgets.key_guard import PRESS_AGAIN, key_guard
from b4tui.ui.widgets.picker import Choice, Picker

_CHANGE_VIEW = ("show_view", "turn")
_ON_MEMORY = ("answer", "undo", "history", "prune", "pause")


class MemoryPanel(TabbedPanel):
    DEFAULT_CSS = Path(__file__).with_suffix(".tcss").read_text()
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("1", "show_view(0)", tooltip="Review the candidates", show=False),
        Binding("2", "show_view(1)", tooltip="Browse all memory", show=False),
        Binding("3", "show_view(2)", tooltip="Show the timeline of episodes", show=False),
        Binding("4", "show_view(3)", tooltip="See what a query would recall, and why", show=False),
        Binding("5", "show_view(4)", tooltip="Browse the LangGraph store", show=False),
        Binding("u", "answer", "undo", tooltip="Undo the last change"),
        Binding("ctrl+underscore", "undo", tooltip="Undo the last change to memory", show=False),
        Binding("h", "history", tooltip="List the changes that can be undone", show=False),
        Binding("P", "prune", tooltip="Prune what is expired or past the cap", show=False),
        Binding("M", "move", tooltip="Move the records from before a rename", show=False),
        Binding("L", "pause", tooltip="Pause or resume live updates", show=False),
    ]

    view: Pane | StoreView

    def __init__(self, model: ConsoleModel) -> None:
        memory = MemoryModel(model.services)
        panes: list[Pane] = [ReviewPane(memory, self._guarded)]
        if memory.local:
            panes += [BrowsePane(memory), TimelinePane(memory), RecallPane(memory)]
        views: list[Pane | StoreView] = [*panes]
        traits = model.services.target.traits
        if not traits.run_by_b4:
            views = [*([] if traits.lists_graphs else panes), StoreView(model.services)]
        super().__init__(model, views)
        self._pane = panes[0]
        """The view of memory that was last shown."""
        self.memory = memory
        self._titles = [view.title for view in views]
        self._notice = LiveText(id="notice")
        self._outcome = Bar(id="outcome")
        self._ignored = False

    def titles(self) -> list[str]:
        return self._titles

    def note(self) -> Sequence[Span]:
        if isinstance(self.view, StoreView):
            return [(self.view.namespace, "$text-accent")]
        counts = change_wording.by_status(self.memory.counts)
        paused = "" if self.memory.live else "paused"
        return joined((paused, "$text-warning"), *((text, "$foreground-muted") for text in counts))

    def compose(self) -> ComposeResult:
        yield from (self._tabs, self._notice, self.view, self._outcome)

    def on_mount(self) -> None:
        self._refreshing = self.model.services.spawn(self.memory.run())

    def on_unmount(self) -> None:
        self._refreshing.cancel()

    def on_hide(self) -> None:
        self.memory.visible = False

    def key_groups(self) -> Sequence[tuple[str, Widget]]:
        return [(self.view.title, self.view), ("Memory", self)]

    def enter(self) -> None:
        if isinstance(self.view, Pane):
            self._pane = self.view
            self.memory.show(self.view.rows)
        else:
            self.memory.visible = False
        self.view.enter()

    def sync(self) -> None:
        self._outcome.display = isinstance(self.view, Pane)
        if isinstance(self.view, Pane):
            self._sync_notices(self.view)
        else:
            self._notice.display = False
        super().sync()

    def _sync_notices(self, pane: Pane) -> None:
        memory, memory_service = self.memory, self.memory.memory_service
        problem = memory.problem or pane.rows.loading.problem
        notice = problem or (memory_service.notice if memory_service else "")
        if not notice and memory.former_workspace:
            notice = f"{change_wording.stranded(memory.former_workspace)} Press M to move them."
        notice = safe.prose(notice)
        self._notice.display = bool(notice)
        self._notice.show(Content.styled(notice, "$text-error" if problem else "$text-warning"))
        outcome = memory.done or (memory_service.origin.limits if memory_service else "")
        self._outcome.show(
            [(pane.line(outcome), "$foreground-muted")],
            [(PRESS_AGAIN if self._ignored else "", "$text-warning")],
        )

    def is_idle_action(self, action: str) -> bool:
        return action == "answer" and not self.memory.can_undo

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "undo" and isinstance(self.screen.focused, Input):
            return False  # There it is meant for the text.
        if action in _CHANGE_VIEW:
            return len(self._titles) > 1
        on_memory = self.memory.local and isinstance(self.view, Pane)
        if action == "move":
            return on_memory and self.memory.former_workspace is not None
        return on_memory or action not in _ON_MEMORY

    async def action_show_view(self, index: int) -> None:
        if index >= len(self._titles):  # A Node app has no store.
            return
        self._ignored = False
        await super().action_show_view(index)
        if isinstance(self.view, RecallPane) and not self.view.rows.text:
            self.view.action_search()  # Or the letters of a query would be taken for keys.

    def action_answer(self) -> None:
        self._guarded("u", 0, self.action_undo)

    def action_undo(self) -> None:
        self._pane.spawn(self._undo())

    def action_history(self) -> None:
        self._pane.spawn(self._show_history())

    def action_prune(self) -> None:
        self._pane.spawn(self._prune())

    def action_move(self) -> None:
        if former := self.memory.former_workspace:
            title = self._pane.line(f'Move the records of "{former}" to this app?')
            question = Confirm(title, "The agent can then recall them. Undo reverses this.", "move")
            self._pane.ask(question, lambda: self.memory.move_from(former))

    def action_pause(self) -> None:
        self.memory.live = not self.memory.live
        self.enter()

    async def on_record_chosen(self, message: RecordChosen) -> None:
        self.memory.browser.follow(message.record_id)
        await self.action_show_view(1)

    async def on_candidate_chosen(self, message: CandidateChosen) -> None:
        self.memory.review.search("")
        self.memory.review.point_at([message.record_id])
        self.memory.review.reload()
        await self.action_show_view(0)

    def _guarded(self, key: str, shown_at: float, action: Callable[[], None]) -> None:
        def judged(meant: bool) -> None:
            self._ignored = not meant
            self.sync()
            if meant:
                action()

        key_guard(self).decide(self, key, shown_at, judged)

    async def _undo(self) -> None:
        undo = await self.memory.on_service(lambda memory_service: memory_service.plan_undo())
        if not undo.warnings:
            await self.memory.undo(undo)
            return
        line = self._pane.line
        message = f"{line(undo.entry.summary)}\n\n{change_wording.some_of(undo.warnings, line)}"
        question = Confirm("Undo over a later change?", message, "undo anyway")
        self._pane.ask(question, lambda: self.memory.undo(undo))

    async def _show_history(self) -> None:
        entries = await self.memory.on_service(
            lambda memory_service: memory_service.change_log.entries()
        )
        choices = [Choice(e.id, "", self._pane.line(e.summary), age(e.made_at)) for e in entries]
        if choices:
            self._pane.pick(Picker("Changes, in the order of undoing", choices), lambda _: None)
        else:
            self.notify("There is nothing to undo.", timeout=3)

    async def _prune(self) -> None:
        due = await self.memory.on_service(lambda memory_service: memory_service.due())
        if records := [*due.expired, *due.over_cap]:
            listed = change_wording.some_of(records, self._pane.brief)
            message = f"{change_wording.pruned(due)}.\n\n{listed}\n\nUndo reverses this."
            question = Confirm(f"Prune {count(len(records), 'record')}?", message, "prune")
            self._pane.ask(question, lambda: self.memory.prune(due))
        else:
            self.notify("Nothing is expired or past the cap.", timeout=3)
