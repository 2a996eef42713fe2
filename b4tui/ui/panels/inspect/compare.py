"""Two threads side by side."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from rich.segment import Segment
from rich.style import Style
from textual.app import ComposeResult
from textual.strip import Strip

from b4tui.console.session.console_model import ConsoleModel
from b4tui.console.threads.comparison import Marked, aligned, turns_of
from b4tui.console.threads.conversation import Conversation
from b4tui.console.threads.export import usage_text
from b4tui.core.text import safe
from b4tui.core.text.quantities import count
from b4tui.ui.rendering.documents import Section
from b4tui.ui.rendering.styles import ThemeStyles
from b4tui.ui.rendering.wrap import wrap
from b4tui.ui.widgets.page_view import PageView
from b4tui.ui.widgets.view import View

MAX_LINE_CHARS = 20_000
_DIFFERENT = Style(bold=True, underline=True)

Pair = tuple[str, Marked, Marked]
"""One row of the comparison: the name of its style, and its two sides."""


@dataclass(frozen=True)
class _Columns:
    pairs: Sequence[Pair]

    def __len__(self) -> int:
        return len(self.pairs)

    def lines(self, part: int, width: int, styles: ThemeStyles) -> Sequence[Strip]:
        (role, *sides), half = self.pairs[part], max((width - 3) // 2, 1)
        base = getattr(styles, role)
        left, right = (
            wrap(
                [
                    Segment(text[:MAX_LINE_CHARS], ink + _DIFFERENT if odd else base)
                    for text, odd in side
                ],
                half,
            )
            for side, ink in zip(sides, (styles.error, styles.success), strict=True)
        )
        bar = (
            Segment(" ≠ ", styles.warning)
            if any(odd for s in sides for _, odd in s)
            else Segment(" │ ", styles.faint)
        )
        return [
            Strip([*old.adjust_cell_length(half, base), bar, *new])
            for old, new in zip_longest(left, right, fillvalue=Strip([], 0))
        ]


class CompareView(View):
    DEFAULT_CSS = "CompareView > PageView { height: 1fr; margin: 0 1; }"

    def __init__(self, model: ConsoleModel, old: Conversation, new: Conversation) -> None:
        super().__init__()
        self._services = model.services
        self._sides = old, new
        self._page = PageView()

    def compose(self) -> ComposeResult:
        yield self._page

    def enter(self) -> None:
        self.screen.set_focus(self._page)
        self._services.spawn(self._compare())

    async def _compare(self) -> None:
        for side in self._sides:
            if side.activity == "loading":
                await side.wait()
        pairs = await asyncio.to_thread(lambda: list(_pairs(*self._sides)))
        if self.is_attached:
            self._page.show(lambda _: [Section(_Columns(pairs))])


def _pairs(old: Conversation, new: Conversation) -> Iterator[Pair]:
    def plain(role: str, left: str, right: str) -> Pair:
        return role, [(left, False)], [(right, False)]

    yield plain(
        "muted",
        f"before · {safe.line(old.thread_id or '')}",
        f"after · {safe.line(new.thread_id or '')}",
    )
    old_turns, new_turns = (turns_of(list(side.transcript.blocks)) for side in (old, new))
    for left, right in zip(old_turns, new_turns, strict=False):
        yield plain("text", "", "")
        asked = ([f"❯ {turn.message}"] * bool(turn.message) for turn in (left, right))
        yield from (("accent", *sides) for sides in aligned(*asked))
        yield from (("primary", *sides) for sides in aligned(left.calls, right.calls))
        yield from (("text", *sides) for sides in aligned(left.answer, right.answer))
        yield plain("muted", usage_text(left.usage), usage_text(right.usage))
    if surplus := len(old_turns) - len(new_turns):
        rest = f"\n… and {count(abs(surplus), 'more turn')}"
        yield plain("muted", *((rest, "") if surplus > 0 else ("", rest)))
