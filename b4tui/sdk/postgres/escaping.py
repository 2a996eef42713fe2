"""Escapes for NUL and lone surrogates, which Postgres cannot hold: U+0001 and four hex digits.

Nothing is lost, and a prefix stays a prefix, so SQL can compare escaped text as it would any other.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import Any

from psycopg import Cursor
from psycopg.abc import Buffer
from psycopg.adapt import Dumper, Loader
from psycopg.pq import Format
from psycopg.types.json import set_json_dumps, set_json_loads

_UNSTORABLE = re.compile("[\x00\x01\ud800-\udfff]")
_ESCAPED = re.compile("\x01([0-9a-f]{4})")


class EscapingCursor(Cursor[Any]):
    """Escapes text and JSON on the way in, and restores them on the way out."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.adapters.register_dumper(str, _TextDumper)
        self.adapters.register_loader("text", _TextLoader)
        self.adapters.register_loader("text", _BinaryTextLoader)
        set_json_dumps(_dump_json, self)
        set_json_loads(_load_json, self)


def _escape(text: str) -> str:
    return _UNSTORABLE.sub(lambda match: f"\x01{ord(match[0]):04x}", text)


def _restore(text: str) -> str:
    return _ESCAPED.sub(lambda match: chr(int(match[1], 16)), text) if "\x01" in text else text


class _TextDumper(Dumper):
    def dump(self, obj: str) -> bytes:
        return _escape(obj).encode()


class _TextLoader(Loader):
    def load(self, data: Buffer) -> str:
        return _restore(str(data, "utf-8"))


class _BinaryTextLoader(_TextLoader):
    format = Format.BINARY


def _dump_json(value: Any) -> str:
    return json.dumps(_each_string(_escape, value))


def _load_json(data: str | bytes) -> Any:
    return _each_string(_restore, json.loads(data))


def _each_string(change: Callable[[str], str], value: Any) -> Any:
    match value:
        case str():
            return change(value)
        case dict():
            return {_each_string(change, k): _each_string(change, v) for k, v in value.items()}
        case list() | tuple():
            return [_each_string(change, item) for item in value]
    return value
