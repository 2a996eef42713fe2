"""The keywords that a record is found by.

B4's tokens are runs of `a-z0-9`, and they alone are stored. The words of a query that they miss
are looked for in the records' text instead, which also finds the records that B4 wrote.
"""

from __future__ import annotations

import re
import unicodedata
from itertools import groupby

from b4tui.core.memory.records import Record

_TOKEN = re.compile("[a-z0-9]{2,}")

# By the first word of a character's Unicode name.
_LATIN = ("LATIN", "COMBINING", "MODIFIER", "MICRO", "MASCULINE", "FEMININE", "VARIATION")
_UNSPACED = (
    *("CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "HALFWIDTH", "HANGUL"),
    *("THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN"),
)


def tokenize(text: str) -> list[str]:
    return list(dict.fromkeys(_TOKEN.findall(text.lower())))


def searchable_text(record: Record) -> str:
    values = (value for value in record.data.values() if isinstance(value, str))
    return " ".join((record.content, *record.tags, *values))


def fragments(query: str) -> list[str]:
    """The parts of `query` to look for as text: words, or pairs where a script has no spaces.

    A query in Latin letters has none unless it has no tokens either, so its scores are B4's.
    """
    found: list[str] = []
    accented: list[str] = []
    for script, characters in groupby(unicodedata.normalize("NFC", query).lower(), _script):
        word = "".join(characters)
        if script == "unspaced":
            found += (word[start : start + 2] for start in range(max(len(word) - 1, 1)))
        elif script == "spaced" and len(word) > 1:
            found.append(word)
        elif script and not word.isascii():
            accented.append(word)
    return list(dict.fromkeys(found if found or tokenize(query) else accented))


def _script(character: str) -> str | None:
    category = unicodedata.category(character)
    if category[0] not in "LM" and (category != "Nd" or character.isascii()):
        return None
    name = unicodedata.name(character, "")
    if name.startswith(_LATIN):
        return "latin"
    return "unspaced" if name.startswith(_UNSPACED) else "spaced"
