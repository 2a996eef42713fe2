"""Keeping secret values off screens and out of logs and exports."""

from __future__ import annotations

import os
import re
import threading
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple
from urllib.parse import unquote

from b4tui.core.errors import B4Error
from b4tui.core.text.characters import is_plain
from b4tui.core.text.json_text import dump_json

MASK = "••••••"
# A shorter value is no credential, and masking it would garble ordinary text.
MIN_SECRET_LENGTH = 8
# Other programs cut text too, so this much of either end of a secret is masked wherever it stands.
MIN_PART_LENGTH = 12
# Before an ellipsis, which shows that there was a cut, less is enough.
MIN_ELIDED_LENGTH = 4
# The most that is held back from a stream while it may be the start of a secret.
MAX_HELD_LENGTH = 16_384
MAX_COLOUR_CODE_LENGTH = 64

_PASSWORD = r"PASS(WORD|WD|PHRASE)|PGPASSWORD"
_CREDENTIAL = (
    r"PASS|PAT|SECRET|TOKEN|CREDENTIALS?|AUTHORIZATION|(API|ACCESS|SECRET|PRIVATE|MASTER)_?KEY"
)
_NAMES_A_SECRET = re.compile(rf"(^|_)(({_PASSWORD})(_|$)|({_CREDENTIAL})(_\d+)?$)|_PWD(_|$)")
_HINTS_AT_A_SECRET = re.compile(rf"(^|_)({_CREDENTIAL}|KEYS?|AUTH|COOKIE|SALT|SIG(NATURE)?)(_|$)")
# These say where a secret is, or what kind it is.
_ABOUT_A_SECRET = re.compile(
    r"_(DIR|DOMAIN|ENDPOINT|FILE|HEADER|HOST|NAME|PATH|POLICY|PREFIX|SOCK|TYPE|UR[IL])$"
)
_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|[-.]")
_WORD = r"([A-Z]?[a-z]{1,14}\d{0,4}[a-z]?|[A-Z]{1,14}\d{0,4}|\d{1,10})"
_PLAIN_WORDS = re.compile(rf"{_WORD}([-_.:/ ]{_WORD}){{0,2}}[-_.:/]?")
_FILE_PATH = re.compile(r"[~.]*/[\w./ -]+\.\w{2,5}")
# The forms that issuers give their credentials, so that any name will do.
_ISSUED = re.compile(
    r"(?<![\w-])(?:(?:sk|xai|glpat|xox[a-z])-|(?:gh[pousr]|github_pat|hf|gsk|[sr]k_live|whsec)_"
    r"|AKIA|AIza|eyJ)(?=[\w.-]*[0-9A-Z])[\w.-]{16,}"
    r"|(?<=hooks\.slack\.com/services/)[\w/]+"
    r"|(?<=PRIVATE KEY-----)[^-]+"
)
_URL_USER = re.compile(r"://([^/:@\s]*)(?::([^/\s]+))?@")
# As in a DSN, a query string or JSON.
_SETTING = re.compile(
    r"""(?<![\w.-])([\w.-]+)(?:\s*=\s*|"\s*:\s*)(?:"([^"]*)"|'([^']*)'|([^\s&;?]+))"""
)
_SCHEME = re.compile(r"(?:Bearer|Basic|Token) +(\S+)", re.IGNORECASE)
_GRANT = re.compile(r"b4ag_[\w-]+")
# What can stand inside a secret and leave it readable: colour codes, as from `grep --color`,
# controls and invisible characters. The first two may be spelt as in JSON.
_FILLER = re.compile(
    r"(?:(?:\x1b|\\u001b)\[[\d;:]*(?:[mK]|\Z)|\\[bfr]|\\u00[01][\da-f]"
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u200b-\u200f\u2028-\u202e\u2060-\u2069\ufeff])+"
)
_LABEL = re.compile(rf"{MASK}‹[\w .-]*›")


def secret_values(variables: Mapping[str, str | None]) -> dict[str, str]:
    """The secrets in these variables, each with the name of the variable that holds it."""
    return {
        secret: name
        for name, value in variables.items()
        if value
        for secret in _secrets_of(name, value)
    }


def environment_secrets() -> Secrets:
    return Secrets(secret_values(os.environ))


def _secrets_of(name: str, value: str) -> Iterator[str]:
    if _is_secret(name, value):
        yield value
        if credentials := _SCHEME.fullmatch(value):
            yield credentials[1]
    yield from (issued.strip() for issued in _ISSUED.findall(value))
    for user, password in _URL_USER.findall(value):
        # As in postgres:postgres, a password that is its user's name is an everyday word.
        if password and password != user:
            yield from (password, unquote(password))
        elif not _PLAIN_WORDS.fullmatch(user):
            yield user
    for setting, *spellings in _SETTING.findall(value):
        if _is_secret(f"_{setting}", inner := "".join(spellings)):
            yield from (inner, unquote(inner))


def _is_secret(name: str, value: str) -> bool:
    """Whether a variable is a secret. With a name such as SORT_KEY, the value decides."""
    name = _WORD_START.sub("_", name).upper()
    if _ABOUT_A_SECRET.search(name) or _FILE_PATH.fullmatch(value):
        return False
    if _NAMES_A_SECRET.search(name):
        return True
    return bool(_HINTS_AT_A_SECRET.search(name)) and not _PLAIN_WORDS.fullmatch(value)


def refuse_masks(*texts: str) -> None:
    """Raise if a text holds a mask, so that it is not used as if it were whole."""
    if any(MASK in text for text in texts):
        raise B4Error(f"{MASK} stands for a secret that was not kept. Type it again, or remove it.")


class _Span(NamedTuple):
    start: int
    end: int
    label: str


class _Secret(NamedTuple):
    value: str
    name: str
    head: str
    tail: str

    @classmethod
    def of(cls, value: str, name: str) -> _Secret:
        """A secret with the two ends that reveal it. An end of plain words does not count."""
        ends = value[:MIN_PART_LENGTH], value[-MIN_PART_LENGTH:]
        head, tail = (value if _PLAIN_WORDS.fullmatch(end) else end for end in ends)
        return cls(value, re.sub(r"[^\w.-]", "", name), head, tail)

    def spans(self, text: str) -> Iterator[_Span]:
        value = self.value
        for start in _places(text, self.head):
            yield self._span(start, start + _shared_length(value, text[start : start + len(value)]))
        for start in _places(text, self.tail):
            end = start + len(self.tail)
            before = text[max(end - len(value), 0) : end]
            yield self._span(end - _shared_length(value[::-1], before[::-1]), end)
        for end in _places(text, "…"):
            start = self.unfinished_from(text, end)
            if end - start >= MIN_ELIDED_LENGTH:
                yield self._span(start, end)

    def unfinished_from(self, text: str, end: int) -> int:
        """Where the longest start of this secret begins that `text[:end]` ends with."""
        start = text.find(self.value[0], max(0, end - len(self.value) + 1), end)
        while start >= 0 and not self.value.startswith(text[start:end]):
            start = text.find(self.value[0], start + 1, end)
        return end if start < 0 else start

    def _span(self, start: int, end: int) -> _Span:
        part = "" if end - start == len(self.value) else "part of "
        return _Span(start, end, f"{MASK}‹{part}{self.name}›" if self.name else MASK)


def _shared_length(one: str, other: str) -> int:
    """The length of the prefix that two strings share."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(one), len(other)))


def _places(text: str, part: str) -> Iterator[int]:
    place = text.find(part)
    while place >= 0:
        yield place
        place = text.find(part, place + len(part))


class _WithoutFiller:
    """A text without its filler, and the way back to places in the whole."""

    def __init__(self, whole: str) -> None:
        self.text = _FILLER.sub("", whole)
        self._whole = whole

    @cached_property
    def _gaps(self) -> list[tuple[int, int]]:
        """Each place where filler was, and how much had been taken out by then."""
        gaps = [(0, 0)]
        for filler in _FILLER.finditer(self._whole):
            taken = gaps[-1][1] + len(filler[0])
            gaps.append((filler.end() - taken, taken))
        return gaps

    def place(self, index: int) -> int:
        return index + self._gaps[bisect_right(self._gaps, index, key=lambda gap: gap[0]) - 1][1]


def _may_have_filler(text: str) -> bool:
    return "\\" in text or not is_plain(text)


class Secrets:
    """Values to mask wherever they turn up. One that has been replaced stays a secret.

    A mask names the variable that it hides. A grant's token is known by its form.
    """

    def __init__(self, values: Mapping[str, str] | Iterable[str] = ()) -> None:
        self._by_value: dict[str, _Secret] = {}
        self._signs: tuple[str, ...] = ()
        """Strings to look for first. A text with none of them has nothing to mask."""
        self._longest = 0
        self._adding = threading.Lock()
        self.add(values)

    def add(self, values: Mapping[str, str] | Iterable[str]) -> None:
        """Takes values with their names, as `secret_values` gives them, or bare values."""
        names = values if isinstance(values, Mapping) else dict.fromkeys(values, "")
        fresh = {
            spelling: _Secret.of(spelling, name)
            for value, name in names.items()
            # Arguments are shown as JSON, and output is masked a line at a time.
            for spelling in (value, dump_json(value)[1:-1], *value.splitlines())
            if len(value) >= MIN_SECRET_LENGTH <= len(spelling)
        }
        with self._adding:
            self._by_value = fresh | self._by_value
            ends = {end for secret in self._by_value.values() for end in (secret.head, secret.tail)}
            self._signs = (*ends, "…", "b4ag_")
            self._longest = max(map(len, self._by_value), default=0)

    def mask(self, text: str) -> str:
        if not (spans := self._spans(text)):
            return text
        pieces, done = [], 0
        for span in spans:
            if span.end > done:
                pieces += [text[done : span.start], span.label]
                done = span.end
        return "".join([*pieces, text[done:]])

    def split_unfinished(self, text: str) -> tuple[str, str]:
        """Cut text, before it is masked, where the next piece could complete a secret."""
        ending = text[-self._longest - MAX_COLOUR_CODE_LENGTH :]
        if _may_have_filler(ending):
            bare = _WithoutFiller(ending := text[-MAX_HELD_LENGTH:])
            cut = min(self._unfinished_from(ending), bare.place(self._unfinished_from(bare.text)))
        else:
            cut = self._unfinished_from(ending)
        cut += len(text) - len(ending)
        if cut < len(text):
            for span in reversed(self._spans(text)):
                cut = span.start if span.start < cut < span.end else cut
        return text[:cut], text[cut:]

    def _unfinished_from(self, text: str) -> int:
        cut = end = len(text)
        for secret in self._by_value.values():
            if text[-1:] == secret.value[0] or secret.value[:2] in text:
                cut = min(cut, secret.unfinished_from(text, end))
        return cut

    def _spans(self, text: str) -> list[_Span]:
        """What to mask, in order. An earlier mask is a span too, so that it stays whole."""
        spans = self._unbroken_spans(text)
        if _may_have_filler(text) and (bare := _WithoutFiller(text)).text != text:
            spans += [
                _Span(bare.place(start), bare.place(end - 1) + 1, label)
                for start, end, label in self._unbroken_spans(bare.text)
            ]
        if spans:
            spans += [_Span(*label.span(), label[0]) for label in _LABEL.finditer(text)]
            spans.sort(key=lambda span: (span.start, -span.end, len(span.label)))
        return spans

    def _unbroken_spans(self, text: str) -> list[_Span]:
        for sign in self._signs:  # Twice as fast as `any`, and this runs for every token.
            if sign in text:
                spans = [span for secret in self._by_value.values() for span in secret.spans(text)]
                return spans + [_Span(*grant.span(), MASK) for grant in _GRANT.finditer(text)]
        return []
