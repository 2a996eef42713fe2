"""markdown-it, set up so that it keeps all of the text and links to nothing."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_block import StateBlock
    from markdown_it.token import Token

# Lists nested deeper than this (quotes: twice this) are shown as they were typed.
MAX_DEPTH = 12
_MAX_LEVEL = 2 * MAX_DEPTH
_MAX_INLINE_DEPTH = 6


def parse_blocks(source: str) -> list[Token]:
    """Block tokens. Inline content is left unparsed, and a table is one token of source rows."""
    return _block_parser().parse(source)


def parse_inline(source: str) -> list[Token]:
    return _inline_parser().parseInline(source)[0].children or []


@cache
def _block_parser() -> MarkdownIt:
    from markdown_it import MarkdownIt

    parser = MarkdownIt("commonmark", {"html": False, "maxNesting": _MAX_LEVEL + 4})
    # A link definition would change parts that are already drawn, so it stays text.
    parser.enable("table").disable(["reference", "html_block", "inline", "text_join"])
    parser.block.ruler.at("table", _table, {"alt": ["paragraph"]})
    parser.block.ruler.before("table", "too_deep", _too_deep)
    return parser


@cache
def _inline_parser() -> MarkdownIt:
    from markdown_it import MarkdownIt

    class LiteralLinks(MarkdownIt):
        """A URL is only ever shown, so it is neither refused, encoded nor decoded."""

        def validateLink(self, url: str) -> bool:  # noqa: N802
            return True

        def normalizeLink(self, url: str) -> str:  # noqa: N802
            return url

        def normalizeLinkText(self, link: str) -> str:  # noqa: N802
            return link

    parser = LiteralLinks("commonmark", {"html": False, "maxNesting": _MAX_INLINE_DEPTH})
    return parser.enable("strikethrough")


def _too_deep(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """markdown-it would drop whatever is nested past its own limit."""
    if state.level < _MAX_LEVEL:
        return False
    from markdown_it.rules_block import paragraph

    return paragraph(state, start, end, silent)


def _table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """markdown-it's own rule would drop the cells of a row that has too many."""
    from markdown_it.rules_block import table

    found = table(state, start, end, True)
    if silent or not found:
        return found
    terminators = state.md.block.ruler.getRules("blockquote")
    outer, state.parentType = state.parentType, "table"
    stop = start + 2
    while (
        stop < end
        and not state.isEmpty(stop)
        and 0 <= state.sCount[stop] - state.blkIndent < 4
        and not any(rule(state, stop, end, True) for rule in terminators)
    ):
        stop += 1
    token = state.push("table", "table", 0)
    token.map = [start, stop]
    token.content = state.getLines(start, stop, state.blkIndent, False)
    state.parentType, state.line = outer, stop
    return True
