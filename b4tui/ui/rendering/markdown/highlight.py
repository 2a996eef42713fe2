"""Source code coloured with the theme's own styles."""

from __future__ import annotations

import re
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from rich.segment import Segment
from rich.style import Style

from b4tui.ui.rendering.styles import ThemeStyles

if TYPE_CHECKING:
    from pygments.lexer import Lexer

# Lexing is slow, so characters past this many stay plain.
MAX_HIGHLIGHTED = 8_000
# Some lexers take quadratic time over runs like these, so colour stops at the first.
_LONG_RUN = re.compile(r"(?<!\s)\s{128}|(?<!\S)\S{400}")

_ALIASES = {"jsonc": "json", "mjs": "javascript", "cjs": "javascript", "yml": "yaml"}
# By Pygments token type; the longest match wins.
_ROLES = {
    ("Comment",): "muted",
    ("Comment", "Preproc"): "accent",
    ("Generic", "Deleted"): "error",
    ("Generic", "Error"): "error",
    ("Generic", "Heading"): "primary",
    ("Generic", "Inserted"): "success",
    ("Generic", "Prompt"): "muted",
    ("Generic", "Subheading"): "primary",
    ("Keyword",): "accent",
    ("Keyword", "Constant"): "warning",
    ("Literal", "Number"): "warning",
    ("Literal", "String"): "success",
    ("Name", "Attribute"): "primary",
    ("Name", "Builtin"): "primary",
    ("Name", "Class"): "primary",
    ("Name", "Decorator"): "primary",
    ("Name", "Function"): "primary",
    ("Name", "Tag"): "primary",
    ("Operator", "Word"): "accent",
}


def highlight(code: str, language: str, styles: ThemeStyles) -> list[Segment]:
    """Segments that join to exactly `code`, with no background. An unknown language is plain."""
    lexer = _lexer(language.lower()) if code.strip() else None
    segments: list[Segment] = []
    start = position = 0
    if lexer:
        run = _LONG_RUN.search(code, 0, MAX_HIGHLIGHTED)
        limit = run.start() if run else MAX_HIGHLIGHTED
        source, role = code[:limit] + "\n", "text"
        for _, kind, text in lexer.get_tokens_unprocessed(source):
            # A few lexers rewrite or skip text; colours would be misplaced from there on.
            if not source.startswith(text, position):
                break
            if _role(kind) != role:
                segments.append(Segment(code[start:position], _style(styles, role)))
                start, role = position, _role(kind)
            position += len(text)
        position = min(position, limit)
        segments.append(Segment(code[start:position], _style(styles, role)))
    segments.append(Segment(code[max(start, position) :], styles.text))
    return [segment for segment in segments if segment.text]


def _style(styles: ThemeStyles, role: str) -> Style:
    style: Style = getattr(styles, role)
    return style


@cache
def _role(kind: tuple[str, ...]) -> str:
    return _ROLES.get(kind[:2]) or _ROLES.get(kind[:1], "text")


@lru_cache(maxsize=64)
def _lexer(language: str) -> Lexer | None:
    if not language:
        return None
    from pygments.lexers import get_all_lexers, get_lexer_by_name

    # Asking for an unknown name would search every installed package for plugins.
    name = _ALIASES.get(language, language)
    known = any(name in aliases for _, aliases, _, _ in get_all_lexers(plugins=False))
    return get_lexer_by_name(name) if known else None
