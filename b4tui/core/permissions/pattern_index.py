"""Finding the patterns that match, at a cost that does not grow with their number."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property


class Patterns:
    """An index of one key's patterns. Each search gives the broadest match first."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._patterns = dict.fromkeys(patterns)
        self._lengths = sorted({len(pattern) for pattern in self._patterns})

    def __iter__(self) -> Iterator[str]:
        return iter(self._patterns)

    def equal_to(self, text: str) -> Iterator[str]:
        if text in self._patterns:
            yield text

    def prefixes_of(self, text: str) -> Iterator[str]:
        for length in self._lengths:
            if length <= len(text):
                yield from self.equal_to(text[:length])

    def paths_holding(self, path: str) -> Iterator[str]:
        """The patterns that are the path or a folder above it, not just the start of a name."""
        whole = f"{path}/"
        for pattern in self.prefixes_of(whole):
            if pattern.endswith("/") or whole[len(pattern)] == "/":
                yield pattern

    def first_words_of(self, words: Sequence[str]) -> Iterator[str]:
        """The patterns that are a command's first whole words, however they are spaced."""
        longest, start = max(self._lengths, default=0), ""
        for word in words:
            start = f"{start} {word}" if start else word
            if len(start) > longest:
                return
            yield from self.equal_to(start)
            yield from self._respaced.get(start, ())

    @cached_property
    def _respaced(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for pattern in self._patterns:
            if (spelling := " ".join(pattern.split())) != pattern:
                found.setdefault(spelling, []).append(pattern)
        return found
