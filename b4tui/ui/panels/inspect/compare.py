"""Two threads side by side, or an eval's run beside its recording."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, zip_longest
from operator import itemgetter

from rich.segment import Segment
from rich.style import Style
from textual.app import ComposeResult
from textual.strip import Strip

from b4tui.console.session.services import Services
from b4tui.console.threads.comparison import Comparison, Marked, aligned, by_word, paired
from b4tui.console.threads.export import usage_text
from b4tui.core.text import safe
from b4tui.core.text.quantities import count
from b4tui.ui.rendering.documents import Section
from b4tui.ui.rendering.markdown.blocks import render_part
from b4tui.ui.rendering.markdown.splitter import MarkdownPart, MarkdownSplitter
from b4tui.ui.rendering.styles import ThemeStyles
from b4tui.ui.rendering.wrap import wrap
from b4tui.ui.widgets.bar import Bar
from b4tui.ui.widgets.line_view import Position
from b4tui.ui.widgets.page_view import PageView
from b4tui.ui.widgets.view import View

MAX_LINE_CHARS = 20_000
CONTEXT_LINES = 5
_DIFFERENT = Style(bold=True, underline=True)
_NO_PART = MarkdownPart("")


@dataclass(frozen=True)
class _PlainPair:
    role: str
    """The name of its style."""
    left: Marked
    right: Marked

    @property
    def differs(self) -> bool:
        return any(odd for _, odd in (*self.left, *self.right))

    def sides(self, width: int, styles: ThemeStyles) -> Iterator[Sequence[Strip]]:
        base = getattr(styles, self.role)
        for side, ink in zip((self.left, self.right), _inks(styles), strict=True):
            yield wrap(
                [Segment(t[:MAX_LINE_CHARS], ink if odd else base) for t, odd in side], width
            )


@dataclass(frozen=True)
class _MarkdownPair:
    """A block of each answer. The words are compared as they are drawn, without their markup."""

    left: MarkdownPart
    right: MarkdownPart

    @property
    def differs(self) -> bool:
        return self.left.source.strip() != self.right.source.strip()

    def sides(self, width: int, styles: ThemeStyles) -> Iterator[Sequence[Strip]]:
        drawn = [render_part(part, width, styles) for part in (self.left, self.right)]
        marks = by_word(*(" ".join(row.text for row in rows) for rows in drawn))
        for rows, marked, ink in zip(drawn, marks, _inks(styles), strict=True):
            yield _with_marks(rows, marked, ink) if self.differs else rows


@dataclass(frozen=True)
class _Columns:
    pairs: Sequence[_PlainPair | _MarkdownPair]

    def __len__(self) -> int:
        return len(self.pairs)

    def lines(self, part: int, width: int, styles: ThemeStyles) -> Sequence[Strip]:
        pair, half = self.pairs[part], max((width - 3) // 2, 1)
        rows = [*zip_longest(*pair.sides(half, styles), fillvalue=Strip([], 0))]
        unequal = [pair.differs and old.text.rstrip() != new.text.rstrip() for old, new in rows]
        if pair.differs and not any(unequal):  # Such as a link's target, or emphasis.
            unequal = [bool(old.text.strip()) for old, _ in rows]
        bars = Segment(" │ ", styles.faint), Segment(" ≠ ", styles.warning)
        return [
            Strip([*old.adjust_cell_length(half, styles.text), bars[odd], *new])
            for (old, new), odd in zip(rows, unequal, strict=True)
        ]


def _inks(styles: ThemeStyles) -> tuple[Style, Style]:
    return styles.error + _DIFFERENT, styles.success + _DIFFERENT


def _with_marks(rows: Sequence[Strip], marked: Marked, ink: Style) -> list[Strip]:
    """The rows with `ink` over what is marked in their text, which was joined by spaces."""
    flags = (odd and not letter.isspace() for text, odd in marked for letter in text)
    inked = []
    for row in rows:
        segments = [
            Segment(
                "".join(letter for letter, _ in run), (style or Style()) + ink if odd else style
            )
            for text, style, _ in row
            for odd, run in groupby(zip(text, flags, strict=False), itemgetter(1))
        ]
        inked.append(Strip(segments))
        next(flags, None)
    return inked


class CompareView(View):
    DEFAULT_CSS = "CompareView > PageView { height: 1fr; margin: 0 1; }"

    def __init__(
        self,
        services: Services,
        read: Callable[[], Awaitable[Comparison]],
        *,
        at_difference: bool = False,
    ) -> None:
        """With `at_difference`, it opens where the sides first differ, if that is out of view."""
        super().__init__()
        self._services = services
        self._read = read
        self._at_difference = at_difference
        self._page, self._more = PageView(), Bar()

    def compose(self) -> ComposeResult:
        yield from (self._page, self._more)

    def on_line_view_moved(self) -> None:
        self._more.show([], [("↓ more" if self._page.has_more else "", "$text-accent")])

    def enter(self) -> None:
        self.screen.set_focus(self._page)
        self._services.spawn(self._compare())

    async def _compare(self) -> None:
        comparison = await self._read()
        pairs = await asyncio.to_thread(lambda: list(_pairs(comparison)))
        if self.is_attached:
            self._page.show(lambda _: [Section(_Columns(pairs))])
            first = next((place for place, pair in enumerate(pairs) if pair.differs), 0)
            if self._at_difference and first > self.app.size.height // 2:
                self._page.jump_to(Position(0, first - CONTEXT_LINES))


def _pairs(comparison: Comparison) -> Iterator[_PlainPair | _MarkdownPair]:
    def plain(role: str, left: str, right: str) -> _PlainPair:
        return _PlainPair(role, [(left, False)], [(right, False)])

    yield plain("muted", *map(safe.line, comparison.titles))
    old_turns, new_turns = comparison.old, comparison.new
    if shared := comparison.shared_turns:
        yield plain("muted", *[f"… {count(shared, 'turn')} in common"] * 2)
    for left, right in zip(old_turns[shared:], new_turns[shared:], strict=False):
        yield plain("text", "", "")
        asked = ([f"❯ {turn.message}"] * bool(turn.message) for turn in (left, right))
        yield from (_PlainPair("accent", *sides) for sides in aligned(*asked))
        yield from (_PlainPair("primary", *sides) for sides in aligned(left.calls, right.calls))
        parts = paired(_parts(left.answers), _parts(right.answers), _NO_PART)
        yield from (_MarkdownPair(*sides) for sides in parts)
        yield from (_PlainPair("text", *sides) for sides in aligned(left.output, right.output))
        yield plain("muted", usage_text(left.usage), usage_text(right.usage))
    if surplus := len(old_turns) - len(new_turns):
        rest = f"\n… and {count(abs(surplus), 'more turn')}"
        yield plain("muted", *((rest, "") if surplus > 0 else ("", rest)))


def _parts(answers: Sequence[str]) -> list[MarkdownPart]:
    parts = []
    for answer in answers:
        splitter = MarkdownSplitter()
        splitter.feed(safe.prose(answer))
        parts += [*splitter.finished, splitter.tail()]
    return parts
