"""The review queue: each candidate with what approving it will do."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import ClassVar

from rich.segment import Segment
from textual.binding import Binding, BindingType

from b4tui.console.memory import change_wording
from b4tui.console.memory.memory_service import Shown
from b4tui.console.memory.views.memory_model import MemoryModel
from b4tui.core.memory.records import Record
from b4tui.core.text.quantities import age, count
from b4tui.ui.panels.memory.detail_page import DetailPage
from b4tui.ui.panels.memory.effects import combined_effect, describe_candidate, verdict
from b4tui.ui.panels.memory.pane import RECORD_KEYS, Pane, Sides
from b4tui.ui.rendering.styles import ThemeStyles
from b4tui.ui.widgets.bar import Span
from b4tui.ui.widgets.dialogs import Confirm

Guard = Callable[[str, float, Callable[[], None]], None]
"""Runs an action if the key was meant for what has been on screen since the given time."""


class ReviewPane(Pane):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "answer('y')", "approve", tooltip="Approve it, or all that are ticked"),
        Binding("n", "answer('n')", "reject", tooltip="Reject it, or all that are ticked"),
        Binding("s", "skip", "skip", tooltip="Leave it for later"),
        Binding("space", "tick", "tick", tooltip="Tick it, to decide many at once"),
        Binding("ctrl+a", "tick_all", tooltip="Tick all that are listed, or none", show=False),
        *RECORD_KEYS,
    ]

    def __init__(self, memory: MemoryModel, guard: Guard) -> None:
        super().__init__(memory, memory.review, "Review")
        self._review = memory.review
        self._guard = guard
        self._offered: Shown = {}
        self._offered_at = 0.0

    def enter(self) -> None:
        super().enter()
        self._offered_at = time.monotonic()

    def sync(self) -> None:
        super().sync()
        if (offered := self._offer()) != self._offered:
            self._offered, self._offered_at = offered, time.monotonic()

    def summary(self) -> list[Span]:
        place = f"{self._review.cursor + 1:,} of " if len(self._review) else ""
        return [(place + count(len(self._review), "candidate") if self.view.loaded else "", "bold")]

    def when_empty(self) -> str:
        if self.view.text:
            return "No candidate matches. Esc clears the search."
        memory_service = self.memory.memory_service
        if memory_service and memory_service.settings.writes != "candidate":
            return (
                f'Nothing to review. With memory.writes set to "{memory_service.settings.writes}", '
                "only "
                "the insights of `b4tui memory reflect` wait here."
            )
        return (
            "Nothing to review.\n\nWhen an agent calls remember, what it proposes waits here, and "
            "is not recalled until you approve it. A route gets that tool from a memory.py or "
            "memory.ts beside it."
        )

    def draw_row(self, index: int, record: Record, styles: ThemeStyles) -> Sides:
        word, style = verdict(record, self._review.effects.get(record.id), styles)
        queue = self._review.queue
        group = queue[index].group
        above, below = (
            0 <= near < len(queue) and queue[near].group is group for near in (index - 1, index + 1)
        )
        brace = " ╰╭│"[above + 2 * below]
        left = [
            Segment(f"{word:10}" if self.memory.local else "", style),
            Segment(brace, styles.warning),
            Segment(self.line(record.content), styles.text),
        ]
        return left, [Segment(age(record.created_at), styles.muted)]

    def context(self, record: Record) -> object:
        group = self._review.queue[self._review.cursor].group
        return self._review.effects.get(record.id), group, self.memory.memory_service

    def describe(self, sheet: DetailPage, record: Record) -> None:
        waiting = next((w for w in self._review.queue if w.record.id == record.id), None)
        if waiting:
            describe_candidate(sheet, waiting, self._review.effects.get(record.id), self.memory)

    def action_skip(self) -> None:
        self._review.skip()

    def action_tick_all(self) -> None:
        self._review.tick_all()

    def action_answer(self, key: str) -> None:
        if self.view.ticked:
            records = self.view.targets
            self.spawn(self._approve_many(records) if key == "y" else self._confirm_reject(records))
        elif offered := self._offered:
            # A key that overtakes the frame, or the effect, is about something not seen yet.
            foretold = key == "n" or not self.memory.local or all(e for _, e in offered.values())
            seen = foretold and offered == self._offer()
            seen_at = self._offered_at if seen else time.monotonic()
            self._guard(key, seen_at, lambda: self._decide(key, offered))

    def _offer(self) -> Shown:
        record = self.view.current
        return {record.id: (record, self._review.effects.get(record.id))} if record else {}

    def _decide(self, key: str, offered: Shown) -> None:
        if key == "y":
            self.spawn(self.memory.approve(offered))
        elif self.memory.local:
            self.spawn(self.memory.reject(offered))
        else:
            self.spawn(self._confirm_reject([record for record, _ in offered.values()]))

    async def _approve_many(self, records: list[Record]) -> None:
        shown: Shown = {record.id: (record, None) for record in records}
        message = "The server may replace active facts with these. It cannot be undone."
        if self.memory.local:
            approvals = await self.memory.on_service(
                lambda memory_service: memory_service.preview([*shown])
            )
            shown = {a.candidate.id: (shown[a.candidate.id][0], a.effect) for a in approvals}
            message = combined_effect(approvals, self.brief)
        question = Confirm(f"Approve {count(len(records), 'candidate')}?", message, "approve")
        self.ask(question, lambda: self.memory.approve(shown))

    async def _confirm_reject(self, records: list[Record]) -> None:
        after = "Undo brings them back." if self.memory.local else "It cannot be undone."
        message = f"{change_wording.some_of(records, self.brief)}\n\n{after}"
        question = Confirm(f"Reject {count(len(records), 'candidate')}?", message, "reject")
        self.ask(question, lambda: self.memory.reject({r.id: (r, None) for r in records}))
