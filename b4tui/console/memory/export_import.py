"""Export and import as JSON Lines: one record a line, under B4's field names."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple

from b4tui.console.memory.change_wording import some_of
from b4tui.core.errors import B4Error
from b4tui.core.memory.changes import Draft
from b4tui.core.memory.records import Embedding
from b4tui.core.memory.rows import Row
from b4tui.core.memory.validation.record_fields import checked, parse_json
from b4tui.core.text.json_text import dump_json
from b4tui.core.text.quantities import size
from b4tui.core.text.secrets import MASK

MAX_FLOAT32 = 3.4e38
MAX_LINE_BYTES = 8 * 2**20
MAX_IMPORT_BYTES = 512 * 2**20
MAX_FAULTS = 1_000


class ImportLine(NamedTuple):
    number: int
    row: Row


class Imported(NamedTuple):
    added: int
    replaced: int
    unchanged: int


def export_line(row: Row) -> str:
    fields = row.record.to_json()
    if embedding := row.embedded:
        fields |= {"embedding": embedding.vector, "embeddingModel": embedding.model}
    return dump_json(fields)


def read_lines(file: BinaryIO) -> list[ImportLine]:
    """Parse every line of an export, or raise an error that names the lines at fault."""
    read: dict[str, ImportLine] = {}
    faults: list[str] = []
    for number, encoded in enumerate(_bounded_lines(file), 1):
        try:
            if text := encoded.decode("utf-8-sig").strip():
                if not (read or faults) and text in ("[", "{"):
                    faults.append(f"line {number}: this is not JSON Lines, with one record a line")
                    break
                row = _row(parse_json(text))
                if (first := read.setdefault(row.id, ImportLine(number, row))).row != row:
                    raise B4Error(f"{row.id} is also on line {first.number}, with other fields")
        except UnicodeDecodeError:
            _refuse([f"line {number}: not UTF-8. Save the file in that encoding"])
        except B4Error as error:
            faults.append(f"line {number}: {error}")
            if len(faults) == MAX_FAULTS:
                break
    _refuse(faults)
    return list(read.values())


def import_lines(draft: Draft, lines: Sequence[ImportLine], *, overwrite: bool) -> Imported:
    draft.load(line.row.id for line in lines)
    added, differing, masked = 0, [], []
    for number, row in lines:
        stored = draft.row(row.id)
        if stored and stored.readable and stored.record == row.record:
            continue
        if stored and stored.readable and _masks_in(row) > _masks_in(stored):
            masked.append(f"line {number}: {row.id} has {MASK} where the store has the secret")
        elif stored:
            differing.append(f"line {number}: {row.id} exists and differs; --overwrite replaces it")
        added += not stored
        draft.write(row.id, row)
    _refuse([f"{fault}. Remove that line" for fault in masked] + ([] if overwrite else differing))
    return Imported(added, len(differing), len(lines) - added - len(differing))


def _masks_in(row: Row) -> int:
    return dump_json(row.record.to_json()).count(MASK)


def _bounded_lines(file: BinaryIO) -> Iterator[bytes]:
    total = 0
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), b""), 1):
        total += len(line)
        if len(line) > MAX_LINE_BYTES:
            _refuse([f"line {number}: over {size(MAX_LINE_BYTES)}. Put one record on each line"])
        if total > MAX_IMPORT_BYTES:
            _refuse([f"line {number}: the file is over {size(MAX_IMPORT_BYTES)}. Split it"])
        yield line


def _row(fields: Any) -> Row:
    if not isinstance(fields, dict):
        raise B4Error("each line must be one JSON object")
    vector, model = fields.pop("embedding", None), fields.pop("embeddingModel", None)
    if vector is None and model is None:
        return Row.of(checked(fields))
    numbers = isinstance(vector, list) and all(
        type(value) in (int, float) and abs(value) <= MAX_FLOAT32 for value in vector
    )
    if not numbers or not isinstance(model, str):
        raise B4Error("embedding must be a list of numbers, and embeddingModel a string")
    return Row.of(checked(fields), Embedding.of(vector, model))


def _refuse(faults: Sequence[str]) -> None:
    if faults:
        raise B4Error(f"Nothing was imported.\n{some_of(faults)}")
