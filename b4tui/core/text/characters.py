"""Plain operations on text. None of them masks: what is shown goes through `safe.py`."""

from __future__ import annotations

import re
import unicodedata
from itertools import takewhile

# Controls but tab and line feed, line and paragraph separators, bidi overrides, lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_PLAIN_ASCII = bytes([ord("\n"), *range(ord(" "), ord("~") + 1)])
_NOT_PLAIN_ASCII = re.compile("[^\n -~]")
# Letters and marks by category, yet drawn as nothing or as a space.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0"
    "\U000e0100-\U000e01ef]"
)
_SUBSTITUTES = {"\r": "", "\u2028": "\n", "\u2029": "\n"}
_CONTROL_PICTURES = 0x2400
_CONTEXT_LINES = 3
_HUNK_START = re.compile(r"(?<=[-+])\d+")


def is_plain(text: str) -> bool:
    """Whether it has no control or invisible character but line feeds. Faster than a search."""
    if text.isascii():
        return not text.encode().translate(None, _PLAIN_ASCII)
    return text.replace("\n", "").isprintable()


def printable(text: str) -> str:
    """Text that cannot drive a terminal. Works by character, so it may be applied to pieces."""
    if is_plain(text):
        return text
    return _UNSAFE.sub(lambda match: _SUBSTITUTES.get(match[0], _spell(match[0])), text)


def revealed(text: str) -> str:
    """Text in which every character that could hide is spelt out."""
    return _NOT_PLAIN_ASCII.sub(lambda match: _reveal(match[0]), text)


def printable_json(text: str) -> str:
    """JSON with the same value, in which whatever could drive a terminal is an escape."""
    if is_plain(text):
        return text
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def well_formed(text: str) -> str:
    """Text that encodes as UTF-8. As in Node, a lone surrogate becomes U+FFFD."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def text_diff(old: str, new: str) -> str:
    """A unified diff, without the lines that name the files."""
    from difflib import unified_diff  # slow to import

    before, after = (text.split("\n") if text else [] for text in (old, new))
    # A last line end starts no line. If only one side has it, an empty line shows that change.
    if not any(before[-1:] + after[-1:]):
        before, after = before[:-1], after[:-1]
    # Matching takes time with the square of the lines that repeat, so the equal ends are left out.
    head = _spare_lines(before, after)
    before, after = before[head:], after[head:]
    tail = _spare_lines(before[::-1], after[::-1])
    lines = unified_diff(before[: len(before) - tail], after[: len(after) - tail], lineterm="")
    return "\n".join(
        _HUNK_START.sub(lambda start: str(int(start[0]) + head), line) if line[0] == "@" else line
        for line in list(lines)[2:]
    )


def _spare_lines(before: list[str], after: list[str]) -> int:
    """How many equal lines both start with, less those that a diff shows as context."""
    pairs = takewhile(lambda pair: pair[0] == pair[1], zip(before, after, strict=False))
    return max(sum(1 for _ in pairs) - _CONTEXT_LINES, 0)


def has_words(text: str, query: str) -> bool:
    """Whether the text has each word of the query, in any case. Every filter matches so."""
    text = text.casefold()
    return all(word in text for word in query.casefold().split())


def _reveal(character: str) -> str:
    hidden = unicodedata.category(character)[0] in "CZ" or _BLANK.match(character)
    return _spell(character) if hidden else character


def _spell(character: str) -> str:
    code = ord(character)
    return chr(_CONTROL_PICTURES + code) if code < 0x20 else f"<U+{code:04X}>"
