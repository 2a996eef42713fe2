"""A thread's model calls on disk, in two files that only grow.

`pieces` holds the bodies. A body is cut between its messages, and a piece that the file has already
is not added again. The list of a body's pieces is stored in groups in the same way, up to one root,
so a call adds only what is new. `calls.jsonl` has a line for each call's start and one for its end.

`supervisor/node/call_files.mjs` writes the same files, by the same `format.json`.
"""

from __future__ import annotations

import gzip
import hashlib
import json
import mmap
import os
import re
import shutil
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from io import DEFAULT_BUFFER_SIZE
from itertools import pairwise
from operator import itemgetter
from pathlib import Path
from typing import BinaryIO, NamedTuple

from b4tui.core.app.folder import App
from b4tui.core.errors import StoreError
from b4tui.core.storage.files import PRIVATE, file_version
from b4tui.core.text.json_text import JsonObject, dump_json

FORMAT = json.loads(Path(__file__).with_name("format.json").read_bytes())

BodyRef = list[int]
"""The offset and length of a body's root, and how many levels of lists lie below it."""

MAX_KEPT_BYTES = 2**20
"""How much of a thread's last request stays in memory, to compare the next one with."""

_APPEND = os.O_WRONLY | os.O_CREAT | os.O_APPEND
_BODIES = ("request", "prompt", "reply")
# Apart, each starts with a literal, and so is found five times as fast as both in one.
_PIECE_ENDS = [re.compile(pattern.encode()) for pattern in FORMAT["pieceEnds"]]


class _CutBody(NamedTuple):
    """The start of a body, with where each of its pieces ends in it, and is in the file."""

    start: bytes = b""
    ends: tuple[int, ...] = ()
    places: tuple[tuple[int, int], ...] = ()

    def pieces_shared_with(self, body: bytes) -> int:
        """A binary search, which does not compare again what it has found to be the same."""
        start, same = memoryview(self.start), 0

        def differs(end: int) -> bool:
            nonlocal same
            if end > len(start) or not body.startswith(start[same:end], same):
                return True
            same = end
            return False

        return bisect_left(self.ends, True, key=differs)


class CallFiles:
    """One thread's records. Every method blocks, and one thread at a time may write."""

    def __init__(self, app: App, thread_id: str) -> None:
        self._app = app
        # An id is a client's text, and so no name for a file.
        name = hashlib.sha256(thread_id.encode(errors="replace")).hexdigest()[:32]
        self.folder = app.console_dir / "calls" / name
        self.index_file = self.folder / "calls.jsonl"
        self._pieces_file = self.folder / "pieces"
        self._offsets: dict[bytes, int] = {}
        """Where each piece is, by its digest, as of `_version` of the file."""
        self._version: tuple[int, ...] = ()
        self._last_request = _CutBody()

    def records(self) -> list[JsonObject]:
        """Each request's lines merged, oldest first, and numbered by turn."""
        merged: dict[str, JsonObject] = {}
        with suppress(FileNotFoundError):
            for line in self.index_file.read_bytes().splitlines():
                with suppress(ValueError):  # A writer was killed in mid-line.
                    fields = json.loads(line)
                    merged.setdefault(fields["id"], {}).update(fields)
        records = [record for record in merged.values() if "started" in record]
        records.sort(key=itemgetter("started"))
        turn, run = 0, None
        for record in records:
            # A run that has no messages to count is the turn after the last.
            is_next = record["run"] != run and not record.get("resumed")
            turn = record["turn"] = record.get("turn") or max(turn + is_next, 1)
            run = record["run"]
        return records

    def body(self, ref: BodyRef) -> bytes:
        try:
            with (
                self._pieces_file.open("rb") as file,
                mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as pieces,
            ):
                return b"".join(_leaves(pieces, *ref))
        except (OSError, ValueError, TypeError) as error:
            raise StoreError(f"The call's record in {self.folder} is gone or damaged.") from error

    def reply(self, ref: BodyRef) -> bytes:
        return gzip.decompress(self.body(ref))

    def add(self, fields: JsonObject, **bodies: bytes) -> None:
        """Append a line, with those of `_BODIES` that are given. Past the cap they are left out."""
        with self._appending(self._pieces_file) as file:
            if file_version(self._pieces_file) != self._version:
                self._offsets, self._last_request = self._read_offsets(), _CutBody()
            self._version = ()  # If a write fails, the offsets are read again.
            if file.tell() < FORMAT["maxThreadBytes"]:
                fields = fields | {k: self._put_body(file, k, body) for k, body in bodies.items()}
        self._version = file_version(self._pieces_file)
        self._append_lines([fields])

    def copy_turns(self, turns: int, thread_id: str) -> None:
        """Give a new thread the records of this one's first turns."""
        kept = [record for record in self.records() if record["turn"] <= turns]
        if not kept:
            return
        # A root is written after all that it lists.
        size = max((sum(r[name][:2]) + 1 for r in kept for name in _BODIES if name in r), default=0)
        fork = CallFiles(self._app, thread_id)
        fork.delete()
        with self._pieces_file.open("rb") as source, fork._appending(fork._pieces_file) as copy:
            copy.write(source.read(size))
        fork._append_lines(kept)

    def delete(self) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(self.folder)

    def _put_body(self, file: BinaryIO, name: str, body: bytes) -> BodyRef:
        if name == "reply":  # A stream repeats its framing around every token.
            return [*self._put(file, gzip.compress(body, 3, mtime=0)), 0]
        last = self._last_request if name == "request" else _CutBody()
        shared = last.pieces_shared_with(body)
        begin = last.ends[shared - 1] if shared else 0
        ends = sorted(match.end() for each in _PIECE_ENDS for match in each.finditer(body, begin))
        new = (self._put(file, body[start:end]) for start, end in pairwise([begin, *ends, None]))
        places = [*last.places[:shared], *new]
        if name == "request":
            all_ends = (*last.ends[:shared], *ends)
            self._last_request = _CutBody(body[:MAX_KEPT_BYTES], all_ends, tuple(places))
        depth, size = 0, FORMAT["groupSize"]
        while len(places) > 1:
            groups = (places[start : start + size] for start in range(0, len(places), size))
            places = [self._put(file, dump_json(group).encode()) for group in groups]
            depth += 1
        return [*places[0], depth]

    def _put(self, file: BinaryIO, piece: bytes) -> tuple[int, int]:
        digest = hashlib.sha256(piece).digest()
        if digest not in self._offsets:
            self._offsets[digest] = file.tell()
            file.write(piece + b"\n")
        return self._offsets[digest], len(piece)

    def _read_offsets(self) -> dict[bytes, int]:
        offsets, offset = {}, 0
        with self._pieces_file.open("rb") as file:
            for line in file:
                offsets[hashlib.sha256(line[:-1]).digest()] = offset
                offset += len(line)
        return offsets

    def _append_lines(self, lines: list[JsonObject]) -> None:
        with self._appending(self.index_file) as file:
            # The break comes first, to end a line that a killed writer left open.
            file.write("".join(f"\n{dump_json(line)}" for line in lines).encode())

    def _appending(self, path: Path) -> BinaryIO:
        try:
            descriptor = os.open(path, _APPEND, PRIVATE)
        except FileNotFoundError:
            self._app.make_state_dirs()
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            descriptor = os.open(path, _APPEND, PRIVATE)
        return os.fdopen(descriptor, "ab", DEFAULT_BUFFER_SIZE)


def _leaves(pieces: mmap.mmap, offset: int, length: int, depth: int) -> Iterator[bytes]:
    piece = pieces[offset : offset + length]
    if len(piece) != length:
        raise ValueError("the file is cut short")
    if depth == 0:
        yield piece
        return
    for inner_offset, inner_length in json.loads(piece):
        yield from _leaves(pieces, inner_offset, inner_length, depth - 1)
