"""The Review view: each candidate, with what approving it will do."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import ClassVar

from rich.segment import Segment
from rich.style import Style
from textual.binding import Binding, BindingType

from b4tui.console.memory import change_wording
from b4tui.console.memory.memory_service import Shown
from b4tui.console.memory.views.memory_model import MemoryModel
from b4tui.core.clock import now_iso
from b4tui.core.memory.identity import identity_label, missing_keys
from b4tui.core.memory.records import Record
from b4tui.core.memory.review import Approval, Effect
from b4tui.core.text.quantities import age, count
from b4tui.ui.panels.memory.detail_page import DetailPage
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
        return [(place + count(len(self._review), "candidate") if self.rows.loaded else "", "bold")]

    def when_empty(self) -> str:
        if self.rows.text:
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

    def describe(self, page: DetailPage, record: Record) -> None:
        waiting = next((w for w in self._review.queue if w.record.id == record.id), None)
        if waiting:
            effect = self._review.effects.get(record.id)
            describe_candidate(page, waiting.record, waiting.rivals, effect, self.memory)

    def action_skip(self) -> None:
        self._review.skip()

    def action_tick_all(self) -> None:
        self._review.tick_all()

    def action_answer(self, key: str) -> None:
        if self.rows.ticked:
            records = self.rows.targets
            self.spawn(self._approve_many(records) if key == "y" else self._confirm_reject(records))
        elif offered := self._offered:
            # A key that overtakes the frame, or the effect, is about something not seen yet.
            foretold = key == "n" or not self.memory.local or all(e for _, e in offered.values())
            seen = foretold and offered == self._offer()
            seen_at = self._offered_at if seen else time.monotonic()
            self._guard(key, seen_at, lambda: self._decide(key, offered))

    def _offer(self) -> Shown:
        record = self.rows.current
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


def verdict(record: Record, effect: Effect | None, styles: ThemeStyles) -> tuple[str, Style]:
    if record.kind == "procedural":
        return "refused", styles.error
    if effect is None:
        return "…", styles.faint
    style = {"activated": styles.success, "deduped": styles.muted, "superseded": styles.warning}
    return change_wording.EFFECTS[effect.action], style[effect.action]


def describe_candidate(
    page: DetailPage,
    record: Record,
    rivals: Sequence[Record],
    effect: Effect | None,
    memory: MemoryModel,
) -> None:
    styles = page.styles
    title, consequence = _in_words(record, effect, local=memory.local)
    page.heading(title, verdict(record, effect, styles)[1] if effect else None)
    page.text(consequence, styles.muted)
    if effect and effect.other:
        page.diff(effect.other, record)
    else:
        page.body(record)
    if record.expired(now_iso()):
        page.gap()
        page.text("It has expired, so it will not be recalled. Edit it first.", styles.warning)
    if rivals:
        page.heading(f"{count(len(rivals), 'rival')} about the same thing", styles.warning)
        for rival in rivals[: change_wording.LISTED]:
            order = "newer" if rival.created_at > record.created_at else "older"
            page.field(order, rival.content)
        page.text("Of these, the last that you approve stays active.", styles.muted)
    page.about(record)
    if memory.memory_service and record.kind == "semantic":
        definitions = memory.memory_service.definitions
        keys = definitions.keys(record.namespace)
        whose = "" if definitions.of(record.namespace) else "; the default, as no route defines it"
        if missing := missing_keys(record, keys):
            text = f"it lacks {', '.join(missing)}, so it replaces nothing{whose}"
            page.field("identity", text, styles.warning)
        else:
            text = f"{identity_label(record, keys)} ({', '.join(keys)}{whose})"
            page.field("identity", text, styles.muted)


def combined_effect(approvals: Sequence[Approval], brief: Callable[[Record], str]) -> str:
    """What approving all of these will do. Only the facts that they replace are listed."""
    among = {approval.candidate.id for approval in approvals}
    replaced = [(a.effect.other, a) for a in approvals if a.effect.action == "superseded"]
    rivals = sum(old.id in among for old, _ in replaced if old)
    lines = [f"{change_wording.tally(approvals)}."]
    if rivals:
        lines.append(f"{count(rivals, 'rival')} among them will give way to a newer one.")
    for old, approval in replaced[: change_wording.LISTED // 2]:
        lines += ["", f"- {old and brief(old)}", f"+ {brief(approval.candidate)}"]
    if (rest := len(replaced) - change_wording.LISTED // 2) > 0:
        lines.append(f"… and {rest:,} more")
    return "\n".join(lines)


def _in_words(record: Record, effect: Effect | None, *, local: bool) -> tuple[str, str]:
    if record.kind == "procedural":
        return "Cannot be approved", "B4 stores procedural memories, but has no use for them."
    if not local:
        return "Candidate", "The server decides whether it replaces a fact. There is no undo."
    if effect is None:
        return "Candidate", "Working out what approving it will do…"
    if effect.other is None:
        return "New", "Approving makes it active. It replaces nothing."
    if effect.action == "deduped":
        return (
            f"Duplicate of {effect.other.id}",
            "Approving drops it, and that fact stays as it is.",
        )
    return (
        f"Replaces {effect.other.id}",
        "Approving makes it active, and that fact is kept as history.",
    )
