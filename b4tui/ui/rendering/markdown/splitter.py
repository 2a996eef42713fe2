"""Cuts streamed Markdown into small parts that can each be parsed alone.

Parsing a long reply takes too long for one frame, so this follows just enough of the block
syntax, line by line, to know where a cut is safe and what is open there. Cuts depend on the text
alone, never on the pieces in which it arrived.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from b4tui.ui.rendering.markdown.parser import MAX_DEPTH

SLICE_LINES = 32
SLICE_CHARACTERS = 2_000
MAX_LINE = 4_000
_MAX_BLANK_LINES = 4

_QUOTE = "> "
_QUOTE_MARKER = re.compile(r" {0,3}> ?")
_RULE = r"(?:(?:- *){3,}|(?:\* *){3,}|(?:_ *){3,})$"
_START = re.compile(
    r"(?P<indented> {4})| {0,3}(?:"
    r"(?P<fence>`{3,}(?=[^`]*$)|~{3,})"
    rf"|(?P<closed>#{{1,6}}(?: |$)|{_RULE})"
    r"|(?P<quote>> ?)"
    r"|(?P<item>[-+*]|[0-9]{1,9}[.)])(?: {1,4}(?=[^ ])| |$))"
)
_UNDERLINE = re.compile(r" {0,3}(?:-+|=+) *$")
_DELIMITER_ROW = re.compile(r" {0,3}(?!- )(?=..)\|? *:?-+:? *(?:\| *:?-+:? *)*(?:\| *)?$")
_CELL_BORDER = re.compile(r"(?<=[^\\])\|(?=.)")
_BARE_DASH = re.compile(r"[ >]*- ?")


class MarkdownPart(NamedTuple):
    source: str
    lead: int = 0
    """How many of the first lines only reopen what was open at the cut, and are not drawn."""
    continued: bool = False
    """Whether it ends inside a table that the next part goes on with."""


class MarkdownSplitter:
    def __init__(self) -> None:
        self.finished: list[MarkdownPart] = []
        self._lead: list[str] = []
        self._lines: list[str] = []
        self._characters = 0
        self._blank_lines = 0
        self._unended = ""
        # The marker of each open quote and list item, and the block open inside the last.
        self._containers: list[str] = []
        self._leaf = "closed"
        self._leaf_lead: list[str] = []
        self._fence = ""
        self._table_is_cut = False

    def feed(self, text: str) -> None:
        *lines, unended = (self._unended + text).split("\n")
        for line in lines:
            self._read(line if len(line) <= MAX_LINE else self._fold(line))
        self._unended = self._fold(unended)
        # After a blank line, the first character shows that a top-level block has begun.
        if self._blank_lines and self._unended[:1] not in " \t>":
            self._containers.clear()
            self._cut(["#"])

    def tail(self) -> MarkdownPart:
        """The part that is still growing."""
        unended = self._unended
        if self._leaf == "paragraph" and _BARE_DASH.fullmatch(unended):
            # A new list item would flash as a heading's underline.
            unended += " &nbsp;"
        lines = [*self._lead, *self._lines, *self._blanks(), unended]
        return MarkdownPart("\n".join(lines), len(self._lead))

    def _fold(self, line: str) -> str:
        """Read an overlong line as several, and return what is left of it."""
        start, indent = 0, ""
        while len(indent) + len(line) - start > MAX_LINE:
            edge = start + MAX_LINE - len(indent)
            end = line.rfind(" ", edge - 100, edge) + 1 or edge
            self._read(indent + line[start:end])
            # Indented, the rest cannot be taken for the start of a block.
            in_text = self._leaf in ("paragraph", "indented")
            start, indent = end, self._indent() + "    " * in_text
        return indent + line[start:]

    def _read(self, line: str) -> None:
        rest, depth = line.expandtabs(4) if "\t" in line else line, 0
        if self._containers:
            rest, depth = self._enter(rest)
        inside = depth == len(self._containers)
        if inside and self._leaf == "fence":
            self._read_code(rest)
        elif not rest.strip(" "):
            del self._containers[depth:]
            self._leaf = "closed"
            if self._lines and self._blank_lines < _MAX_BLANK_LINES:
                self._blank_lines += 1
            return
        else:
            start = _START.match(rest)
            if self._leaf == "closed" or not self._continues(rest, start, inside):
                self._begin(rest, start, depth)
        self._lines.append(line)
        self._characters += len(line)

    def _enter(self, line: str) -> tuple[str, int]:
        """The line without the prefixes of the containers it stays in, and their number."""
        for depth, marker in enumerate(self._containers):
            if marker == _QUOTE:
                if not (quote := _QUOTE_MARKER.match(line)):
                    return line, depth
                line = line[quote.end() :]
            elif line[: len(marker)].strip(" "):
                return line, depth
            else:
                line = line[len(marker) :]
        return line, len(self._containers)

    def _read_code(self, rest: str) -> None:
        fence = self._fence
        if fence in rest and not rest.startswith("    ") and not rest.strip(" ").strip(fence[0]):
            self._leaf = "closed"
            return
        # Highlighting starts afresh in each slice, so wait a while for a long literal to end.
        if self._is_full(4) or (self._is_full() and not _in_literal(self._lines)):
            self._cut(self._leaf_lead)

    def _continues(self, rest: str, start: re.Match[str] | None, inside: bool) -> bool:
        """Take the line into the open paragraph or table, if it belongs there."""
        if self._leaf == "table" and inside and not start:
            if self._is_full():
                self._cut(self._leaf_lead, continued=True)
                self._table_is_cut = True
            elif not self._table_is_cut:
                # Every later slice takes its column widths from the rows of the first.
                self._leaf_lead.append(rest)
            return True
        if self._leaf != "paragraph":
            return False
        if inside and _DELIMITER_ROW.match(rest) and _is_header(self._leaf_lead[0], rest):
            self._leaf, self._table_is_cut = "table", False
            self._leaf_lead.append(rest)
        elif inside and _UNDERLINE.match(rest):
            self._leaf = "closed"
        elif start and _interrupts_paragraph(start, inside):
            return False
        else:
            if self._is_full():
                self._cut(["text"])
            self._leaf_lead = [rest]
        return True

    def _begin(self, rest: str, start: re.Match[str] | None, depth: int) -> None:
        del self._containers[depth:]
        if not depth or self._is_full():
            self._cut(["#"])
        if self._blank_lines:
            self._lines += self._blanks()
            self._blank_lines = 0
        kind = start and start.lastgroup
        while start and kind in ("quote", "item") and len(self._containers) < MAX_DEPTH:
            self._containers.append(_QUOTE if kind == "quote" else start[0].rstrip() + " ")
            if kind == "item" and start.end() < len(rest):
                self._containers[-1] = start[0]
            rest = rest[start.end() :]
            start = _START.match(rest)
            kind = start and start.lastgroup
        if start and kind == "fence":
            self._fence = start["fence"]
        if kind in ("fence", "closed", "indented"):
            self._leaf = kind
        else:
            self._leaf = "paragraph" if rest else "closed"
        self._leaf_lead = [rest]

    def _is_full(self, slices: int = 1) -> bool:
        return (
            len(self._lines) >= SLICE_LINES * slices
            or self._characters >= SLICE_CHARACTERS * slices
        )

    def _cut(self, leaf_lead: list[str], *, continued: bool = False) -> None:
        """Finish the open part. An empty heading stands in for whatever came before the next."""
        if not self._lines:
            return
        source = "\n".join(self._lead + self._lines) + "\n"
        self.finished.append(MarkdownPart(source, len(self._lead), continued))
        self._lead, self._lines, self._characters = [], [], 0
        indent = ""
        for marker in self._containers:
            self._lead.append(f"{indent}{marker}#")
            indent += _continuation(marker)
        self._lead += [indent + line for line in leaf_lead] if indent else leaf_lead

    def _indent(self) -> str:
        return "".join(map(_continuation, self._containers))

    def _blanks(self) -> list[str]:
        return [self._indent() if self._containers else ""] * self._blank_lines


def _continuation(marker: str) -> str:
    return marker if marker == _QUOTE else " " * len(marker)


def _interrupts_paragraph(start: re.Match[str], inside: bool) -> bool:
    if start.lastgroup == "item" and inside:
        has_text = bool(start.string[start.end() :].strip(" "))
        return has_text and start["item"][:-1] in ("", "1")
    return start.lastgroup != "indented"


def _is_header(line: str, delimiter_row: str) -> bool:
    header, delimiters = (len(_CELL_BORDER.findall(row.strip())) for row in (line, delimiter_row))
    return "|" in line and header == delimiters


def _in_literal(lines: list[str]) -> bool:
    """A guess at whether code ends inside a string or comment of several lines."""
    code = "\n".join(lines).replace("```", "")
    unclosed = any(code.count(quote) % 2 for quote in ('"""', "'''", "`"))
    return unclosed or code.rfind("/*") > code.rfind("*/")
