"""The pages of the blocks that were lately in view, laid out again only when they change."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field

from rich.segment import Segment
from rich.style import Style
from textual.cache import LRUCache

from b4tui.console.transcript.blocks import AnswerBlock, Block, ToolBlock
from b4tui.ui.panels.run.block_layout import BlockLayout
from b4tui.ui.rendering.documents import Line, Section, SectionPage
from b4tui.ui.rendering.markdown.document import MarkdownDocument
from b4tui.ui.rendering.styles import ThemeStyles

KEPT_BLOCKS = 256

_MARGIN = Segment(" ", Style())


@dataclass(frozen=True)
class Look:
    """All that decides how a block is drawn, other than the block."""

    width: int
    styles: ThemeStyles
    gap: bool
    unfolded: bool
    chosen: bool


@dataclass
class _Kept:
    made_from: Hashable = None
    page: SectionPage | None = None
    answers: dict[AnswerBlock, tuple[MarkdownDocument, int]] = field(default_factory=dict)

    def markdown(self, block: AnswerBlock) -> MarkdownDocument:
        document, fed = self.answers.get(block) or (MarkdownDocument(), 0)
        document.append("".join(block.pieces[fed:]))
        self.answers[block] = document, len(block.pieces)
        return document


class BlockPages:
    def __init__(self) -> None:
        self._kept: LRUCache[Block, _Kept] = LRUCache(KEPT_BLOCKS)

    def page(self, block: Block, look: Look) -> SectionPage:
        kept = self._kept.get(block)
        if kept is None:
            kept = self._kept[block] = _Kept()
        made_from = _revision(block), look
        if kept.page is None or kept.made_from != made_from:
            margin = Segment("▌", look.styles.primary) if look.chosen else _MARGIN
            layout = BlockLayout(look.styles, look.unfolded, kept.markdown)
            sections = [Section(Line())] if look.gap else []
            sections += [section.inside(margin) for section in layout.sections(block)]
            kept.made_from, kept.page = made_from, SectionPage(sections, look.width, look.styles)
        return kept.page


def _revision(block: Block) -> Hashable:
    children = block.children if isinstance(block, ToolBlock) else ()
    return block.version, *map(_revision, children)
