"""The transcript on screen. One block can be chosen, to unfold or copy it."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, cast

from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.binding import Binding, BindingType
from textual.cache import LRUCache

from b4tui.console.threads.export import plain_text
from b4tui.console.transcript.blocks import (
    AnswerBlock,
    Block,
    NodeBlock,
    ToolBlock,
    UsageBlock,
    tool_calls,
)
from b4tui.protocol.diagnostics import Diagnostics
from b4tui.ui.panels.run.block_layout import BlockLayout, can_unfold, needs_gap
from b4tui.ui.rendering.documents import Line, ScreenRow, Section, SectionPage
from b4tui.ui.rendering.markdown.document import MarkdownDocument
from b4tui.ui.rendering.styles import ThemeStyles
from b4tui.ui.shell.base_app import ModelApp
from b4tui.ui.widgets.line_view import LineView, Painter, Position

CACHED_BLOCKS = 256

_MARGIN = Segment(" ", Style())
if TYPE_CHECKING:
    from b4tui.console.threads.indexed_search import Hit

SEARCHED_PARTS = 30


@dataclass(frozen=True)
class Look:
    """All that decides how a block is drawn, other than the block."""

    width: int
    styles: ThemeStyles
    gap: bool
    unfolded: bool
    chosen: bool


@dataclass
class _CachedPage:
    made_from: Hashable = None
    page: SectionPage | None = None
    answers: dict[AnswerBlock, tuple[MarkdownDocument, int]] = field(default_factory=dict)

    def markdown(self, block: AnswerBlock) -> MarkdownDocument:
        document, fed = self.answers.get(block) or (MarkdownDocument(), 0)
        document.append("".join(block.pieces[fed:]))
        self.answers[block] = document, len(block.pieces)
        return document


class BlockPages:
    """The pages of the blocks lately in view, laid out again only when they change."""

    def __init__(self) -> None:
        self._cache: LRUCache[Block, _CachedPage] = LRUCache(CACHED_BLOCKS)

    def page(self, block: Block, look: Look) -> SectionPage:
        cached = self._cache.get(block)
        if cached is None:
            cached = self._cache[block] = _CachedPage()
        made_from = _revision(block), look
        if cached.page is None or cached.made_from != made_from:
            margin = Segment("▌", look.styles.primary) if look.chosen else _MARGIN
            layout = BlockLayout(look.styles, look.unfolded, cached.markdown)
            sections = [Section(Line())] if look.gap else []
            sections += [section.inside(margin) for section in layout.sections(block)]
            cached.made_from, cached.page = (
                made_from,
                SectionPage(sections, look.width, look.styles),
            )
        return cached.page


def _revision(block: Block) -> Hashable:
    children = block.children if isinstance(block, ToolBlock | NodeBlock) else ()
    return block.version, *map(_revision, children)


class TranscriptView(LineView):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "choose(-1)", tooltip="Choose the block above", show=False),
        Binding("down", "choose(1)", tooltip="Choose the block below", show=False),
        Binding("enter", "unfold", "unfold", tooltip="Unfold or fold a call, node or thought"),
        Binding("e", "unfold_all", "all", tooltip="Unfold or fold every call, node and thought"),
        Binding("c", "copy", "copy", tooltip="Copy the selected text, or the chosen block"),
        Binding("o", "open_line", "open", tooltip="Open the line where the call failed in $EDITOR"),
        Binding("t", "call_again", "try", tooltip="Make the call again by hand, in a new thread"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._blocks: Sequence[Block] = ()
        self._pages = BlockPages()
        self._in_frame: dict[int, SectionPage] = {}
        self._chosen: int | None = None
        self._all_unfolded = False
        self._toggled: set[int] = set()

    @property
    def chosen(self) -> Block | None:
        known = self._chosen is not None and self._chosen < len(self._blocks)
        return self._blocks[self._chosen or 0] if known else None

    def show(self, blocks: Sequence[Block], *, same_thread: bool) -> None:
        if blocks is not self._blocks:
            self._blocks, self._pages = blocks, BlockPages()
        if not same_thread:
            self.top, self._chosen, self._toggled = None, None, set()
        self.redraw()

    def redraw(self, *, paint: Painter | None = None) -> None:
        self._in_frame = {}
        super().redraw(paint=paint)

    def entry_count(self) -> int:
        return len(self._blocks)

    def part_count(self, entry: int) -> int:
        return len(self._page(entry))

    def part_rows(self, entry: int, part: int) -> Sequence[ScreenRow]:
        return self._page(entry).rows(part)

    def choose(self, entry: int) -> None:
        self._chosen = entry
        self.refresh_bindings()
        in_view = self.positions_in_view
        if in_view and not in_view[0] <= Position(entry, 1) < in_view[-1]:
            self.top = Position(entry)
        self.redraw()

    def reveal(self, hit: Hit) -> None:
        """Unfold the hit's block, and put the row with the marked text near the top."""
        if hit.index >= len(self._blocks):
            return
        if can_unfold(self._blocks[hit.index]) and not self._all_unfolded:
            self._toggled.add(hit.index)
        self._chosen, self._in_frame = hit.index, {}
        page, wanted = self._page(hit.index), self._marked.lower()
        likely = sorted(range(len(page)), key=lambda part: abs(part - hit.depth * len(page)))
        rows = (
            Position(hit.index, part, index)
            for part in likely[:SEARCHED_PARTS]
            for index, row in enumerate(page.rows(part))
            if wanted in row.text.text.lower()
        )
        self.jump_to(next(rows, Position(hit.index)))
        self.scroll_rows(-2 if self.has_more else 0)

    def action_choose(self, step: int) -> None:
        start = len(self._blocks) if self._chosen is None else self._chosen
        entries = range(start + step, len(self._blocks) if step > 0 else -1, step)
        entry = next((e for e in entries if not isinstance(self._blocks[e], UsageBlock)), None)
        if entry is not None:
            self.choose(entry)

    def action_unfold(self) -> None:
        if self._chosen is not None and self.chosen and can_unfold(self.chosen):
            self._toggled ^= {self._chosen}
            self._hold_still()
            self.choose(self._chosen)

    def action_unfold_all(self) -> None:
        self._all_unfolded, self._toggled = not self._all_unfolded, set()
        self.redraw()

    def action_copy(self) -> None:
        text = self.screen.get_selected_text() or (self.chosen and plain_text(self.chosen))
        if text:
            self.app.copy_to_clipboard(text)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "unfold":
            return self.chosen is not None and can_unfold(self.chosen)
        if action == "open_line":
            return self._failure() is not None
        return action != "call_again" or isinstance(self.chosen, ToolBlock)

    def action_open_line(self) -> None:
        from b4tui.ui.panels.run.call_actions import open_failed_line

        app = cast(ModelApp, self.app)
        if failure := self._failure():
            app.model.services.spawn(open_failed_line(app, failure))

    def action_call_again(self) -> None:
        from b4tui.ui.panels.run.call_actions import offer_call

        app, call = cast(ModelApp, self.app), self.chosen
        if isinstance(call, ToolBlock) and (route := app.model.threads.current.route):
            app.model.services.spawn(offer_call(app, route, call.name, call.exact_arguments))

    def _failure(self) -> Diagnostics | None:
        """Where the chosen call or node failed, or else the first call inside it that did."""
        if isinstance(self.chosen, NodeBlock) and self.chosen.diagnostics.file:
            return self.chosen.diagnostics
        calls = tool_calls([self.chosen] if self.chosen else [])
        return next((call.diagnostics for call in calls if call.diagnostics.file), None)

    def on_click(self, event: events.Click) -> None:
        position = self.position_at(event.y)
        if position is not None and not self.screen.get_selected_text():
            self._chosen = position.entry
            self.action_unfold()
            self.redraw()

    def watch_has_focus(self, has_focus: bool) -> None:
        super().watch_has_focus(has_focus)
        in_view = {position.entry for position in self.positions_in_view}
        if has_focus and in_view and self._chosen not in in_view:
            useful = (e for e in in_view if not isinstance(self._blocks[e], UsageBlock))
            self._chosen = max(useful, default=None)
        self.redraw()

    def _hold_still(self) -> None:
        self.top = next(iter(self.positions_in_view), None)

    def _page(self, entry: int) -> SectionPage:
        if entry not in self._in_frame:
            block = self._blocks[entry]
            look = Look(
                self.size.width - 1,
                ThemeStyles.of(self.app),
                gap=needs_gap(self._blocks[entry - 1] if entry else None, block),
                unfolded=self._all_unfolded != (entry in self._toggled),
                chosen=entry == self._chosen and self.has_focus,
            )
            self._in_frame[entry] = self._pages.page(block, look)
        return self._in_frame[entry]
