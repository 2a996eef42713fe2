"""One part of a document, drawn as rows."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip

from b4tui.ui.rendering.markdown.highlight import highlight
from b4tui.ui.rendering.markdown.inline import BOLD, ITALIC, UNDERLINE, render_inline
from b4tui.ui.rendering.markdown.parser import parse_blocks
from b4tui.ui.rendering.markdown.splitter import MarkdownPart
from b4tui.ui.rendering.markdown.table import render_table
from b4tui.ui.rendering.styles import ThemeStyles
from b4tui.ui.rendering.wrap import wrap

if TYPE_CHECKING:
    from markdown_it.token import Token

_BULLETS = "•◦"
_TASK = re.compile(r"\[([ xX])\][ \t]+")
_LANGUAGE = re.compile(r"[\w+#-]*")
# With less room than this beside a marker, nested text is no longer indented.
_MIN_TEXT_WIDTH = 8


def render_part(part: MarkdownPart, width: int, styles: ThemeStyles) -> list[Strip]:
    return _Renderer(part, styles).blocks(max(width, 1), styles.text)


class _Renderer:
    """Walks the tokens once. Blocks are a row apart wherever the source has them apart."""

    def __init__(self, part: MarkdownPart, styles: ThemeStyles) -> None:
        self._part = part
        self._styles = styles
        self._source = part.source.split("\n")
        self._tokens = parse_blocks(part.source)[::-1]
        self._list_depth = 0

    def blocks(self, width: int, base: Style) -> list[Strip]:
        """Draw up to the token that closes the current container."""
        rows: list[Strip] = []
        first = True
        while self._tokens and (token := self._tokens.pop()).nesting >= 0:
            line = token.map[0] if token.map else 0
            hidden = max(self._part.lead - line, 0)
            if not first and not hidden and self._stands_apart(token, line):
                rows.append(Strip([], 0))
            rows += self._block(token, width, base, hidden)
            first = False
        return rows

    def _stands_apart(self, token: Token, line: int) -> bool:
        is_title = token.type == "heading_open" and token.level == 0
        return is_title or not self._source[line - 1].strip(" \t>")

    def _block(self, token: Token, width: int, base: Style, hidden: int) -> list[Strip]:
        styles = self._styles
        match token.type:
            case "paragraph_open":
                return self._text(width, base, hidden)
            case "heading_open":
                self._tokens[-1].content = self._tokens[-1].content or token.markup
                return self._text(width, self._heading_style(token.tag), hidden)
            case "fence" | "code_block":
                return self._code(token, width, hidden)
            case "table":
                ends_part = all(later.nesting < 0 for later in self._tokens)
                continued = self._part.continued and ends_part
                return render_table(
                    token.content, width, styles, hidden=hidden, continued=continued
                )
            case "hr":
                return [Strip([Segment("─" * width, styles.faint)], width)]
            case "blockquote_open":
                bar = Segment("│ ", styles.faint)
                return self._nested(bar, bar, width, styles.muted, hidden)
            case "list_item_open":
                return self._item(token, width, base, hidden)
            case _:
                self._list_depth += 1
                rows = self.blocks(width, base)
                self._list_depth -= 1
                return rows

    def _heading_style(self, tag: str) -> Style:
        styles = self._styles
        if tag == "h1":
            return styles.primary + BOLD + UNDERLINE
        if tag == "h2":
            return styles.primary + BOLD
        return styles.text + BOLD if tag == "h3" else styles.text + BOLD + ITALIC

    def _text(self, width: int, base: Style, hidden: int) -> list[Strip]:
        source = self._tokens.pop().content
        self._tokens.pop()
        if hidden:
            source = "\n".join(source.split("\n")[hidden:]).lstrip(" \t")
        return wrap(render_inline(source, base, self._styles), width) if source else []

    def _code(self, token: Token, width: int, hidden: int) -> list[Strip]:
        styles, label = self._styles, token.info.strip()
        segments = []
        if label and not hidden:
            segments.append(Segment(label + "\n" * bool(token.content), styles.muted + ITALIC))
        language = found[0] if (found := _LANGUAGE.match(label)) else ""
        segments += highlight(token.content.removesuffix("\n"), language, styles)
        shaded = Segment.apply_style(segments, styles.shaded)
        return [
            row.extend_cell_length(width, styles.shaded) for row in wrap(shaded, width, words=False)
        ]

    def _item(self, token: Token, width: int, base: Style, hidden: int) -> list[Strip]:
        # Numbers are shown as written, since other text may refer to them.
        number = f"{token.info}{token.markup} " if token.info else ""
        marker = Segment(number or f"{_BULLETS[(self._list_depth - 1) % 2]} ", self._styles.muted)
        if self._tokens[-1].type == "paragraph_open" and (
            task := _TASK.match(self._tokens[-2].content)
        ):
            self._tokens[-2].content = task.string[task.end() :]
            done = Segment(f"{number}✓ ", self._styles.success)
            marker = Segment(f"{number}☐ ", self._styles.muted) if task[1] == " " else done
        return self._nested(marker, Segment(" " * len(marker.text), base), width, base, hidden)

    def _nested(
        self, marker: Segment, indent: Segment, width: int, base: Style, hidden: int
    ) -> list[Strip]:
        inner = width - len(marker.text)
        if inner < _MIN_TEXT_WIDTH:
            return ([] if hidden else wrap([marker], width)) + self.blocks(width, base)
        rows = self.blocks(inner, base) or ([] if hidden else [Strip([], 0)])
        return [
            Strip([indent if index or hidden else marker, *row]) for index, row in enumerate(rows)
        ]
