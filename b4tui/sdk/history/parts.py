"""Splitting a value into parts that are named by their content, so that each is stored once.

A part is `[kind, content]` in MessagePack. A leaf's kind and bytes are those of LangGraph's
serializer. Any other part lists its children: a small one in place, and a larger one by its digest.
A long list is a tree of groups, so adding to it makes only a few small parts.
"""

from __future__ import annotations

import marshal
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from operator import is_
from typing import Any, NamedTuple

import ormsgpack
from langchain_core.messages import BaseMessage
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.types import Send
from pydantic import BaseModel

MAX_INLINE_BYTES = 96
MAX_WHOLE_BYTES = 512
"""A list or dict of about this size is one leaf."""
PIECE_BYTES = 1500
HEADER_BYTES = 16
GROUP_SIZE = 6
MAX_DEPTH = 16
ITEM_BYTES = 1024
"""What an item of a `GrownList` is taken to cost in memory, beyond its serialized size."""

_TEXTS = (BaseMessage, str, bytes)
_SCALARS = frozenset({str, bytes, int, float, bool, type(None)})

Reference = bytes | list[Any]
"""A digest, or the part itself."""


class Part(NamedTuple):
    reference: Reference
    body: bytes
    children: Sequence[Part] = ()


class Serialized(NamedTuple):
    """A leaf's value, with a copy of its content that shows whether it was changed in place."""

    value: Any
    content: Any
    part: Part
    size: int


class GrownList(NamedTuple):
    """A list whose items are never changed in place, so that only new items need any work."""

    items: list[Any]
    levels: list[list[Part]]
    """At each level of its tree, from the leaves up, the parts that are in no group yet."""
    part: Part
    size: int


@dataclass
class Memo:
    """What was last stored or read."""

    leaves: dict[int, Serialized] = field(default_factory=dict)
    """By the identity of their values."""
    grown: GrownList | None = None

    @property
    def size(self) -> int:
        return sum(leaf.size for leaf in self.leaves.values()) + (
            self.grown.size if self.grown else 0
        )


class Splitter:
    """Splits values. One that `known` has, unchanged, is not serialized again."""

    def __init__(self, serde: SerializerProtocol, known: Memo) -> None:
        self.seen = Memo()
        self._serde = serde
        self._known = known

    def split(self, value: Any, depth: int = 0) -> Part:
        if (known := self._known.leaves.get(id(value))) and _is_unchanged(known):
            self.seen.leaves[id(value)] = known
            return known.part
        if depth < MAX_DEPTH and (found := _members(value)):
            return _branch(found[0], [self.split(member, depth + 1) for member in found[1]])
        # The copy comes first: a graph may change the value while its step is being stored.
        content = _snapshot(value)
        kind, data = self._serde.dumps_typed(value)
        part = _leaf(value, kind, data)
        if content is not None:
            self.seen.leaves[id(value)] = Serialized(value, content, part, len(data))
        return part

    def split_grown(self, items: list[Any]) -> Part:
        """What `split` gives for a list of messages, if none is ever changed in place."""
        old = self._known.grown
        if old is None or len(old.items) > len(items) or not all(map(is_, old.items, items)):
            old = GrownList([], [], Part([], b""), 0)
        # What this splitter sees is dropped: the list already knows its items' parts.
        split = Splitter(self._serde, self._known).split
        new = [split(item, 1) for item in items[len(old.items) :]]
        levels = _with_parts(old.levels, new)
        size = old.size + sum(len(part.body) + ITEM_BYTES for part in new)
        self.seen.grown = GrownList([*items], levels, _root("list", levels), size)
        return self.seen.grown.part


class Joiner:
    """Makes values of stored parts. Each call gives new objects, which the caller may change."""

    def __init__(
        self, serde: SerializerProtocol, bodies: Mapping[bytes, Any], seen: Memo | None = None
    ) -> None:
        self._serde = serde
        self._bodies = bodies
        self._seen = seen

    def join(self, reference: Reference) -> Any:
        kind, content = self._open(reference)
        if isinstance(content, list):
            children = [*self._ungrouped(content)]
            if kind != "pieces":
                return _assemble(kind, [self.join(child) for child in children])
            kind, content = children[0][0], b"".join(piece for _, piece in children)
        value = self._serde.loads_typed((kind, content))
        if self._seen is not None and (snapshot := _snapshot(value)) is not None:
            part = _leaf(value, kind, content)
            self._seen.leaves[id(value)] = Serialized(value, snapshot, part, len(content))
        return value

    def _open(self, reference: Reference) -> Any:
        return self._bodies[reference] if isinstance(reference, bytes) else reference

    def _ungrouped(self, references: Iterable[Reference]) -> Iterator[Any]:
        for part in map(self._open, references):
            yield from self._ungrouped(part[1]) if part[0] == "group" else (part,)


def stored_parts(parts: Iterable[Part]) -> Iterator[Part]:
    """Those that have a row of their own, and the nearest such inside the rest."""
    for part in parts:
        yield from (part,) if isinstance(part.reference, bytes) else stored_parts(part.children)


def digests_in(references: Iterable[Reference]) -> Iterator[bytes]:
    for reference in references:
        if isinstance(reference, bytes):
            yield reference
        elif isinstance(reference[1], list):
            yield from digests_in(reference[1])


def _members(value: Any) -> tuple[str, Sequence[Any]] | None:
    """The kind and the members of a value that is worth splitting."""
    if type(value) is Send and value.timeout is None and _is_large(value.arg):
        return "send", (value.node, value.arg)
    if type(value) is list and _is_large(value) and not {*map(type, value)} <= {int, float}:
        return "list", value
    if type(value) is dict and _is_large(value) and {*map(type, value)} == {str}:
        return "dict", [each for item in value.items() for each in item]
    return None


def _assemble(kind: str, members: list[Any]) -> Any:
    if kind == "dict":
        return dict(zip(members[::2], members[1::2], strict=True))
    return Send(*members) if kind == "send" else members


def _is_large(value: Any) -> bool:
    """An estimate that stops early. Any object, such as a message, counts as large."""
    size, waiting = 0, [value]
    while waiting and size <= MAX_WHOLE_BYTES:
        each = waiting.pop()
        if type(each) in (list, tuple, dict):
            size += 8 * len(each)
            waiting += each.values() if type(each) is dict else each
        elif type(each) in (str, bytes):
            size += len(each)
        elif type(each) not in _SCALARS:
            return True
    return size > MAX_WHOLE_BYTES


def _leaf(value: Any, kind: str, data: bytes) -> Part:
    """A long value is cut into pieces, so that one which grows at its end shares its start."""
    if len(data) <= PIECE_BYTES or isinstance(value, BaseMessage):
        return _part(kind, data)
    # The header, which holds the length, is a piece by itself.
    starts = [0, *range(HEADER_BYTES, len(data), PIECE_BYTES)]
    ends = [*starts[1:], len(data)]
    pieces = [_part(kind, data[start:end]) for start, end in zip(starts, ends, strict=True)]
    return _branch("pieces", pieces)


def _branch(kind: str, children: list[Part]) -> Part:
    return _root(kind, _with_parts([], children))


def _with_parts(levels: Sequence[list[Part]], new: list[Part]) -> list[list[Part]]:
    """The levels with more leaves. Content says where a group ends, so an edit moves no other."""
    grown: list[list[Part]] = []
    while new:
        level = [*levels[len(grown)], *new] if len(grown) < len(levels) else new
        new, start = [], 0
        for end, part in enumerate(level, 1):
            ends_here = end - start > 2 and _checksum(part) % GROUP_SIZE == 0
            if ends_here or end - start == 4 * GROUP_SIZE:
                new.append(_parent("group", level[start:end]))
                start = end
        grown.append(level[start:])
    return [*grown, *levels[len(grown) :]]


def _root(kind: str, levels: Sequence[list[Part]]) -> Part:
    return _parent(kind, [part for level in reversed(levels) for part in level])


def _checksum(part: Part) -> int:
    return zlib.crc32(part.reference if isinstance(part.reference, bytes) else part.body)


def _parent(kind: str, children: Sequence[Part]) -> Part:
    return _part(kind, [child.reference for child in children], children)


def _part(kind: str, content: bytes | list[Reference], children: Sequence[Part] = ()) -> Part:
    body = ormsgpack.packb([kind, content])
    if len(body) <= MAX_INLINE_BYTES:
        return Part([kind, content], body, children)
    return Part(blake2b(body, digest_size=16).digest(), body, children)


def _content(value: Any) -> Any:
    return (vars(value), value.model_extra) if isinstance(value, BaseModel) else value


def _snapshot(value: Any) -> Any:
    """What tells later whether a value has changed, or None unless it is plain data."""
    try:
        return _comparable(value, _copy(_content(value)))
    except (TypeError, ValueError, RuntimeError):  # The last: it grew as it was being copied.
        return None


def _comparable(value: Any, content: Any) -> Any:
    """Text is compared as it is. For the rest, `==` would miss 1 becoming True, or keys moving."""
    return content if isinstance(value, _TEXTS) else marshal.dumps(content, 2)


def _copy(value: Any) -> Any:
    """A copy of plain data that shares its strings, and so compares quickly. Else a TypeError."""
    if type(value) in _SCALARS:
        return value
    if type(value) is dict:
        return {key: _copy(member) for key, member in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_copy, value))
    raise TypeError(type(value))


def _is_unchanged(known: Serialized) -> bool:
    try:
        return bool(_comparable(known.value, _content(known.value)) == known.content)
    except (TypeError, ValueError):  # An object was put in it, such as an array.
        return False
