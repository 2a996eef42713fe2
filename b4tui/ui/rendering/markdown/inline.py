"""Emphasis, code spans and links as styled segments."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import TYPE_CHECKING

from rich.segment import Segment
from rich.style import Style

from b4tui.core.text import safe
from b4tui.ui.rendering.markdown.parser import parse_inline
from b4tui.ui.rendering.styles import ThemeStyles

if TYPE_CHECKING:
    from markdown_it.token import Token

BOLD, ITALIC, UNDERLINE = Style(bold=True), Style(italic=True), Style(underline=True)

_SYNTAX = re.compile(r"[\n\\`*_~\[<&]")
_EMPHASIS = {"strong_open": BOLD, "em_open": ITALIC, "s_open": Style(strike=True)}


# Cached because a growing table or list is drawn again with most of its text unchanged.
@lru_cache(maxsize=512)
def render_inline(source: str, base: Style, styles: ThemeStyles) -> tuple[Segment, ...]:
    if not _SYNTAX.search(source):
        return (Segment(source, base),)
    # Entities decode to any character, so the text is made safe again.
    return tuple(
        Segment(safe.prose(text), style)
        for text, style, _ in _segments(parse_inline(source), base, styles)
    )


def _segments(tokens: list[Token], base: Style, styles: ThemeStyles) -> list[Segment]:
    segments: list[Segment] = []
    stack = [base]
    links: list[tuple[Token, int]] = []
    for token in tokens:
        style = stack[-1]
        match token.type:
            case "softbreak" | "hardbreak":
                segments.append(Segment("\n", style))
            case "code_inline":
                segments.append(Segment(token.content, style + styles.accent + styles.shaded))
            case "image":
                segments += _image(token, style + styles.muted, styles)
            case "link_open":
                links.append((token, len(segments)))
                stack.append(style + styles.primary + UNDERLINE)
            case "link_close":
                stack.pop()
                link, start = links.pop()
                label = "".join(segment.text for segment in segments[start:])
                segments.append(Segment(_target(link, label), stack[-1] + styles.muted))
            case kind if kind in _EMPHASIS:
                stack.append(style + _EMPHASIS[kind])
            case _ if token.nesting < 0:
                stack.pop()
            case _:
                segments.append(Segment(token.content, style))
    return segments


def _image(token: Token, style: Style, styles: ThemeStyles) -> list[Segment]:
    alt = _segments(token.children or [], style, styles) or [
        Segment(str(token.attrs["src"]), style)
    ]
    return [Segment("[image: ", style), *alt, Segment("]", style)]


def _target(link: Token, label: str) -> str:
    """What follows a link's label: whatever of its URL and title the label does not show."""
    url, title = str(link.attrs["href"]), link.attrs.get("title")
    details = [url] if url and url not in (label, f"mailto:{label}") else []
    if title:
        details.append(f'"{title}"')
    return f" ({' '.join(details)})" if details else ""
