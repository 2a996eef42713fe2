"""SQL conditions, and those on SQLite's `memories`. Values travel only as parameters."""

from __future__ import annotations

import re
import sqlite3
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from b4tui.core.text.characters import well_formed

EVENT_TIME = "coalesce(effective_at, created_at)"
SOURCE_TYPE = "iif(json_valid(source), json_extract(source, '$.type'), 'damaged')"
IN_LIST = "IN (SELECT value FROM json_each(?))"


class Where(NamedTuple):
    sql: str = "true"
    parameters: tuple[object, ...] = ()

    def __and__(self, other: Where) -> Where:
        return Where(f"({self.sql} AND {other.sql})", self.parameters + other.parameters)

    def __or__(self, other: Where) -> Where:
        return Where(f"({self.sql} OR {other.sql})", self.parameters + other.parameters)

    def __invert__(self) -> Where:
        return Where(f"({self.sql}) IS NOT 1", self.parameters)


def where(sql: str, *parameters: object) -> Where:
    return Where(sql, tuple(well_formed(p) if isinstance(p, str) else p for p in parameters))


def optional(sql: str, value: object) -> Where:
    """A condition that applies only if a value is given."""
    return where(sql, value) if value else Where()


def any_of(conditions: Sequence[Where]) -> Where:
    """A flat OR, since SQLite's parser refuses a hundred levels of brackets."""
    sql = " OR ".join(condition.sql for condition in conditions)
    return Where(f"({sql})", tuple(p for condition in conditions for p in condition.parameters))


def starts_with(column: str, prefix: str) -> Where:
    """A test for a prefix. Unlike LIKE, it minds letter case and has no wildcards."""
    return optional(f"instr({column}, ?) = 1", prefix)


def within(since: str | None, until: str | None, now: str | None) -> Where:
    return (
        optional(f"{EVENT_TIME} >= ?", since)
        & optional(f"{EVENT_TIME} < ?", until)
        & optional("(expires_at IS NULL OR expires_at > ?)", now)
    )


def has_tag(tag: str) -> Where:
    return where(
        "(tags != '[]' AND json_valid(tags) AND ? IN (SELECT atom FROM json_each(tags)))", tag
    )


def mentions(text: str) -> Where:
    """A test for `text` in the content, a tag or a data value, in any letter case and script."""
    return holds("content", text) | _holds_value("tags", text) | _holds_value("data", text)


def holds(column: str, text: str) -> Where:
    if text.isascii():
        return like(column, ["", text, ""])
    # SQLite knows the case of ASCII only, and Python is asked only about other text.
    not_ascii = f"length(CAST({column} AS BLOB)) > length({column})"
    return where(f"({not_ascii} AND instr(folded({column}), ?))", folded(text))


def like(column: str, parts: Sequence[str]) -> Where:
    """A test that the column is these parts, with anything between them."""
    pattern = "%".join(re.sub(r"[\\%_]", r"\\\g<0>", part) for part in parts)
    if not pattern.isascii():
        column, pattern = f"folded({column})", folded(pattern)
    return where(f"{column} LIKE ? ESCAPE '\\'", pattern)


def add_functions(connection: sqlite3.Connection) -> None:
    """Give a connection the SQL functions that these conditions use."""
    connection.create_function("folded", 1, folded, deterministic=True)


def _holds_value(column: str, text: str) -> Where:
    inner = holds("atom", text)
    exact = Where(f"EXISTS (SELECT 1 FROM json_tree({column}) WHERE {inner.sql})", inner.parameters)
    # The JSON text is a quick first test, unless JSON would spell `text` with escapes.
    quick = Where() if re.search(r'["\\\x00-\x1f]', text) else holds(column, text)
    return quick & Where(f"json_valid({column})") & exact


def folded(text: object) -> str:
    return unicodedata.normalize("NFC", str(text)).casefold()
