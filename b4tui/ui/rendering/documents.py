"""Text that a `LineView` can show: cut into parts, each laid out only when it comes into view."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, islice
from typing import NamedTuple, Protocol

from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip

from b4tui.core.text import safe
from b4tui.ui.rendering.markdown.document import MarkdownDocument
from b4tui.ui.rendering.markdown.highlight import highlight
from b4tui.ui.rendering.styles import ThemeStyles
from b4tui.ui.rendering.wrap import wrap

PART_CHARS = 2_000
# Whole lines if any fit, else whole words, else as much as fits.
_PART = re.compile(
    rf".{{1,{PART_CHARS}}}\Z|.{{0,{PART_CHARS}}}\n|.{{1,{PART_CHARS}}} |.{{1,{PART_CHARS}}}",
    re.DOTALL,
)
_DIFF_ROLES = {"+": "success", "-": "error", "@": "primary"}
_NOT_LETTERS = re.compile(r"[\s+-]+")


class ScreenRow(NamedTuple):
    gutter: tuple[Segment, ...]
    """Drawn before the text, and left out of a copy."""
    text: Strip


class Document(Protocol):
    def __len__(self) -> int:
        """How many parts it has."""

    def lines(self, part: int, width: int, styles: ThemeStyles) -> Sequence[Strip]: ...


class TextDocument:
    """Text in one style or highlighted as code. Only prose breaks between words."""

    def __init__(
        self, text: str, style: Style | None = None, language: str = "", *, prose: bool = False
    ) -> None:
        self._parts: list[str] = _PART.findall(safe.prose(text))
        self._line_starts = list(accumulate(self._parts, _last_line_start, initial=""))
        """For each part that begins in mid-line, the first character of that line."""
        self._style = style
        self._language = language
        self._prose = prose

    def __len__(self) -> int:
        return len(self._parts)

    def lines(self, part: int, width: int, styles: ThemeStyles) -> Sequence[Strip]:
        text = self._parts[part].removesuffix("\n")
        if self._language == "diff":
            return list(_diff_rows(text, self._line_starts[part], width, styles))
        if self._language:
            return wrap(highlight(text, self._language, styles), width, words=False)
        return wrap([Segment(text, self._style)], width, words=self._prose)

    def find(self, text: str, most: int) -> list[tuple[int, int]]:
        """Where `text` is, in any letter case: the part, and the `letter_count` before it there."""
        starts = [0, *accumulate(map(len, self._parts))]
        places = []
        for found in islice(re.finditer(re.escape(text), "".join(self._parts), re.I), most):
            part = bisect_right(starts, found.start()) - 1
            before = self._parts[part][: found.start() - starts[part]]
            places.append((part, letter_count(before)))
        return places


def letter_count(text: str) -> int:
    """The characters that wrapping leaves alone: all but white space and a diff's signs."""
    return len(_NOT_LETTERS.sub("", text))


def _last_line_start(earlier: str, part: str) -> str:
    _, line_end, last = part.rpartition("\n")
    return last[:1] if line_end else earlier or last[:1]


def _diff_rows(text: str, line_start: str, width: int, styles: ThemeStyles) -> Iterator[Strip]:
    """Each row has its line's sign, so the rest of an added line cannot pass for another line."""
    for line in text.split("\n"):
        first = line_start or line[:1]
        sign = first if first in "+- " else ""
        style: Style = getattr(styles, _DIFF_ROLES.get(first, "text"))
        body = line if line_start else line.removeprefix(sign)
        for row in wrap([Segment(body, style)], width - len(sign), words=False):
            yield Strip([Segment(sign, style), *row]).crop(0, width)
        line_start = ""


@dataclass(frozen=True)
class Line:
    """One row: `left` is cut to leave room for `right`."""

    left: Sequence[Segment] = ()
    right: Sequence[Segment] = ()

    def __len__(self) -> int:
        return 1

    def lines(self, part: int, width: int, styles: ThemeStyles) -> Sequence[Strip]:
        return [spread(self.left, self.right, width)]


def spread(left: Sequence[Segment], right: Sequence[Segment], width: int) -> Strip:
    start, end = (
        Strip([Segment(safe.cell(s.text), s.style) for s in side]) for side in (left, right)
    )
    room = max(width - end.cell_length - bool(end.cell_length), 1)
    if start.cell_length > room:
        start = start.crop(0, room - 1) + Strip([Segment("…", left[-1].style or Style())])
    gap = width - start.cell_length - end.cell_length if end.cell_length else 0
    return Strip([*start, Segment(" " * gap, Style()), *end]).crop(0, width)


@dataclass(frozen=True)
class Section:
    """A document with a gutter beside each row, and another of that width beside its first."""

    document: Document
    gutter: tuple[Segment, ...] = ()
    first_gutter: tuple[Segment, ...] | None = None

    def inside(self, outer: Segment) -> Section:
        first = None if self.first_gutter is None else (outer, *self.first_gutter)
        return Section(self.document, (outer, *self.gutter), first)


def paragraph(text: str, style: Style) -> Section:
    """Text wrapped between words. An empty one takes no row."""
    return Section(TextDocument(text, style, prose=True))


class SectionPage:
    """Sections one below the other, as the parts of a single entry."""

    def __init__(self, sections: Sequence[Section], width: int, styles: ThemeStyles) -> None:
        self._sections = sections
        self._width = width
        self._styles = styles
        self._starts = [0, *accumulate(len(section.document) for section in sections)]
        self._rows: dict[int, list[ScreenRow]] = {}

    def __len__(self) -> int:
        return self._starts[-1]

    def rows(self, part: int) -> Sequence[ScreenRow]:
        if part not in self._rows:
            index = bisect_right(self._starts, part) - 1
            section, inner = self._sections[index], part - self._starts[index]
            width = max(self._width - sum(s.cell_length for s in section.gutter), 1)
            strips = section.document.lines(inner, width, self._styles)
            rows = self._rows[part] = [ScreenRow(section.gutter, strip) for strip in strips]
            if inner == 0 and rows and section.first_gutter is not None:
                rows[0] = ScreenRow(section.first_gutter, rows[0].text)
        return self._rows[part]


def markdown(text: str) -> Section:
    """Text rendered as Markdown."""
    document = MarkdownDocument()
    document.append(safe.prose(text))
    return Section(document)
