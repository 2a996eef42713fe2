"""Python 3.11.2, which Debian 12 ships, matches a possessive group wrongly. An atomic one works."""

import re
from pathlib import Path

import b4tui

POSSESSIVE_GROUP = re.compile(r"(?<!\\)\)([*+?]|\{[\d,]+\})\+")


def test_no_pattern_repeats_a_group_possessively():
    sources = Path(b4tui.__file__).parent.rglob("*.py")
    assert [file.name for file in sources if POSSESSIVE_GROUP.search(file.read_text())] == []
