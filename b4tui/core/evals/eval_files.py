"""Eval files: reading and writing them."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from pydantic import ValidationError

from b4tui.core.app.folder import App
from b4tui.core.errors import AppError, reading_app_file
from b4tui.core.evals.cases import Case, CasePart
from b4tui.core.evals.definition import Eval
from b4tui.core.evals.yaml_text import Place, YamlDocument, dump_yaml, with_values
from b4tui.core.storage.files import replace_file

MAX_FILE_BYTES = 8 * 2**20

_PROBLEMS = {
    "missing": "this key is missing",
    "model_type": "must be a mapping of keys to values",
    "dict_type": "must be a mapping of keys to values",
    "list_type": "must be a list",
    "string_type": "must be a text. Put it in quotes",
    "string_pattern_mismatch": "must be completed, failed or denied",
}

Part = TypeVar("Part", bound=CasePart)


def read_eval(app: App, file: str) -> Eval:
    """A YAML eval. Raises `AppError`, with the line."""
    return validated(Eval, read_document(app, file))


def read_document(app: App, file: str) -> YamlDocument:
    return YamlDocument.parse(_read_text(app, file), file)


def read_dataset(app: App, file: str) -> list[Case]:
    """The cases of a JSON list, or of a file with one on each line."""
    text = _read_text(app, file)
    is_lines = file.lower().endswith(".jsonl")
    cases = []
    for number, piece in enumerate(text.split("\n"), 1) if is_lines else [(0, text)]:
        try:
            items = [json.loads(piece)] if is_lines and piece.strip() else []
            items = items if is_lines else json.loads(piece)
        except (ValueError, RecursionError) as error:
            problem = f"This is not valid JSON: {getattr(error, 'msg', error)}."
            raise AppError(problem, file, number or getattr(error, "lineno", 1)) from error
        if not isinstance(items, list):
            raise AppError("A dataset is a list of cases.", file, 1)
        for index, item in enumerate(items, 1):
            try:
                cases.append(validated(Case, YamlDocument(file, item)))
            except AppError as error:
                which = "" if is_lines else f"Case {index}: "
                line = number or _line_of_item(text, file, index - 1)
                raise AppError(which + error.message, file, line) from error
    return cases


def _line_of_item(json_list: str, file: str, index: int) -> int | None:
    try:
        return YamlDocument.parse(json_list, file).lines[index,]
    except AppError:  # A little of JSON, such as a repeated key, is refused as YAML.
        return None


def validated(model: type[Part], document: YamlDocument) -> Part:
    try:
        return model.model_validate({} if document.value is None else document.value)
    except ValidationError as error:
        fault = error.errors()[0]
        place = [step for step in fault["loc"] if step != "[key]"]
        if fault["type"] == "unknown_key":
            place.append(fault["ctx"]["key"])
        problem = _PROBLEMS.get(fault["type"], fault["msg"].replace("Input should", "must"))
        key = next((f"{step}: " for step in reversed(place) if isinstance(step, str)), "")
        ending = "" if problem.endswith((".", "?")) else "."
        raise document.fault(place, f"{key}{problem}{ending}") from error


def eval_text(cases: Iterable[Case], *, name: str = "", route: str = "") -> str:
    """The text of a new eval file. It has only the fields that each part was given."""
    heading = {key: value for key, value in (("name", name), ("route", route)) if value}
    return dump_yaml({**heading, "cases": [case.to_json() for case in cases]})


def update_file(app: App, file: str, values: Mapping[Place, Any]) -> None:
    """Set values in a YAML file. Its comments, layout and line endings stay."""
    text = _read_text(app, file)
    wanted, changed = YamlDocument.parse(text, file).value, {}
    for place, value in values.items():
        holder = _value_at(wanted, place[:-1])
        if holder.get(place[-1]) != value:
            holder[place[-1]] = YamlDocument.parse(dump_yaml([value]), file).value[0]
            changed[place] = value
    text = with_values(text, changed)
    if YamlDocument.parse(text, file).value != wanted:
        raise AppError("The recording does not fit this file's layout. Use block style.", file)
    ending = "\r\n" if b"\r\n" in (app.root / file).read_bytes() else "\n"
    write_file(app, file, text.replace("\n", ending))


def write_file(app: App, file: str, text: str) -> None:
    content = text.encode()
    if len(content) > MAX_FILE_BYTES:
        raise AppError(f"This file would be over {MAX_FILE_BYTES // 2**20} MiB. Split it.", file)
    path = app.root / file
    is_new = not os.path.lexists(path)
    try:
        path.touch()  # So that a new file gets the user's usual mode.
        replace_file(path, content)
    except OSError as error:
        if is_new:  # Left empty, it would fail every run.
            with suppress(OSError):
                path.unlink()
        raise AppError(f"Cannot write this file: {error.strerror}.", file) from error


def _value_at(value: Any, place: Sequence[str | int]) -> Any:
    for step in place:
        value = value[step]
    return value


def _read_text(app: App, file: str) -> str:
    path = app.root / file
    with reading_app_file(file):
        if path.stat().st_size > MAX_FILE_BYTES:
            raise AppError(f"This file is over {MAX_FILE_BYTES // 2**20} MiB. Split it.", file)
        return path.read_text(encoding="utf-8-sig")
