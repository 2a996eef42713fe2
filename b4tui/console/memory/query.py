"""The search line: words to find, `field:value` filters and a `sort:`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial, reduce
from operator import and_, or_
from typing import NamedTuple

from b4tui.core.errors import B4Error
from b4tui.core.memory.b4_formats import times
from b4tui.core.memory.namespaces import DIMENSIONS, namespace_for
from b4tui.core.memory.records import KINDS, SOURCE_TYPES, STATUSES
from b4tui.core.memory.search.conditions import (
    EVENT_TIME,
    SOURCE_TYPE,
    Where,
    has_tag,
    holds,
    like,
    mentions,
    starts_with,
    where,
)

MAX_TERMS = 50
MAX_CHARS = 10_000

TIMES = {"time": EVENT_TIME, "created": "created_at", "updated": "updated_at"}
SORTS = TIMES | {
    "expires": "coalesce(expires_at, '~')",
    "content": "content COLLATE NOCASE",
    **{name: name for name in ("confidence", "namespace", "kind", "status")},
}
EXPIRIES = ("expired", "expiring", "never")
CHOICES = {"status": STATUSES, "kind": KINDS, "source": SOURCE_TYPES, "expiry": EXPIRIES}
_RANGES = (*TIMES, "confidence")
_FIELDS = (*CHOICES, *_RANGES, *DIMENSIONS, "namespace", "tag", "id", "content", "sort")

_TERM = re.compile(
    rf'(-(?=\S))?(?:({"|".join(_FIELDS)}):)?(?:"((?:[^"\\]|\\.)*)"?|(\S*))', re.IGNORECASE
)
_COMPARISON = re.compile("([<>]=?|=?)(.*)")
_DAY = re.compile(r"\d{4}-\d\d-\d\d")


class Term(NamedTuple):
    field: str
    """The field to filter by. It is empty for text to find."""
    value: str
    negated: bool = False
    quoted: bool = False
    """Whether the value is in quotes, where commas and stars stand for themselves."""

    @classmethod
    def exactly(cls, field: str, value: str) -> Term:
        return cls(field, value, quoted=bool(re.search(r'[\s,*"]', value)))

    def __str__(self) -> str:
        value = '"' + re.sub(r'["\\]', r"\\\g<0>", self.value) + '"' if self.quoted else self.value
        return "-" * self.negated + (self.field and f"{self.field}:") + value


@dataclass(frozen=True)
class Query:
    """A parsed search line. Values of one field are alternatives, and all else must hold."""

    terms: tuple[Term, ...] = ()

    @classmethod
    def parse(cls, text: str) -> Query:
        terms = []
        for minus, field, quoted, bare in _TERM.findall(text):
            values = (
                bare.split(",") if field and bare else [bare or re.sub(r"\\(.)", r"\1", quoted)]
            )
            terms += [Term(field.lower(), v, bool(minus), not bare) for v in values if v]
        return cls(tuple(terms))

    def __str__(self) -> str:
        return " ".join(map(str, self.terms))

    def __add__(self, terms: Iterable[Term]) -> Query:
        return Query((*self.terms, *terms))

    @property
    def words(self) -> list[str]:
        return self.values("")

    def values(self, field: str) -> list[str]:
        return [term.value for term in self.terms if term.field == field and not term.negated]

    def without(self, field: str) -> Query:
        return Query(tuple(term for term in self.terms if term.field != field))

    def toggled(self, field: str, value: str) -> Query:
        """The query with a value turned on or off. A range or a sort replaces the one before."""
        if value in self.values(field):
            return Query(tuple(t for t in self.terms if t[:3] != (field, value, False)))
        base = self.without(field) if field in (*_RANGES, "sort") else self
        return base + [Term.exactly(field, value)]  # noqa: RUF005

    def condition(self, now: str) -> Where:
        if len(self.terms) > MAX_TERMS or len(str(self)) > MAX_CHARS:
            raise B4Error(f"A search has at most {MAX_TERMS} terms and {MAX_CHARS:,} characters.")
        required: list[Where] = []
        alternatives: dict[str, list[Where]] = {}
        for term in self.without("sort").terms:
            condition = _condition(term, now)
            if term.negated or term.field in ("", *_RANGES):
                required.append(~condition if term.negated else condition)
            else:
                alternatives.setdefault(term.field, []).append(condition)
        return reduce(and_, [*(reduce(or_, c) for c in alternatives.values()), *required], Where())

    @property
    def order(self) -> Where:
        """What follows ORDER BY. Unless told, records that have the words as a phrase lead."""
        if sorts := self.values("sort"):
            names = (one_of("sort", name.removeprefix("-"), SORTS) for name in sorts)
            keys = (
                SORTS[name] + " DESC" * sort.startswith("-")
                for name, sort in zip(names, sorts, strict=True)
            )
            return Where(f"{', '.join(keys)}, updated_at DESC, id")
        if self.words:
            phrase = holds("content", " ".join(self.words))
            return Where(f"{phrase.sql} DESC, updated_at DESC, id", phrase.parameters)
        return Where("updated_at DESC, id")


def _condition(term: Term, now: str) -> Where:
    field, value = term.field, term.value
    if not field:
        named = holds("namespace", value)
        return mentions(value) | (holds("id", value) | named if len(value) > 3 else named)
    if field in CHOICES:
        return _chosen(field, one_of(field, value, CHOICES[field]), now)
    if field in _RANGES:
        span = _number if field == "confidence" else partial(_period, now=now)
        return _in_range(TIMES.get(field, field), value, span)
    if field in DIMENSIONS:
        return where(
            "instr('|' || namespace || '|', ?)", f"|{namespace_for([field], {field: value})}|"
        )
    if field == "tag":
        return has_tag(value)
    if field == "content":
        return like("content", [value] if term.quoted else value.split("*"))
    if value.endswith("*") and not term.quoted:
        return starts_with(field, value[:-1])
    return where(f"{field} = ?", value)


def _chosen(field: str, value: str, now: str) -> Where:
    if field != "expiry":
        return where(f"{SOURCE_TYPE if field == 'source' else field} = ?", value)
    if value == "never":
        return where("expires_at IS NULL")
    return where(f"expires_at {'<=' if value == 'expired' else '>'} ?", now)


def one_of(field: str, value: str, choices: Iterable[str]) -> str:
    """The choice that a value names. Its start will do, so a filter works as it is typed."""
    matches = [choice for choice in choices if choice.startswith(value.lower())]
    if len(matches) != 1:
        raise B4Error(f"{field}: takes {', '.join(choices)}; not {value}.")
    return matches[0]


def _in_range(column: str, text: str, span: Callable[[str], tuple[object, object]]) -> Where:
    """A range's condition. `span` gives the first and last value that a bound stands for."""
    if ".." in text:
        low, _, high = text.partition("..")
        return where(f"{column} BETWEEN ? AND ?", span(low)[0], span(high)[1])
    operator, bound = _COMPARISON.findall(text)[0]
    first, last = span(bound)
    if operator in ("", "="):
        if bound.startswith("-"):
            return where(f"{column} >= ?", first)
        return where(f"{column} BETWEEN ? AND ?", first, last)
    return where(f"{column} {operator} ?", last if operator in (">", "<=") else first)


def _number(text: str) -> tuple[float, float]:
    try:
        return float(text), float(text)
    except ValueError:
        raise B4Error("confidence: takes 0.9, >=0.8 or 0.5..0.8.") from None


def _period(text: str, now: str) -> tuple[str, str]:
    start = times.resolve(text, now)
    return start, times.shift(start, times.DAY_MS - 1) if _DAY.fullmatch(text) else start
