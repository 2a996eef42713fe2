"""Parsing what an app wrote into a `Config`, with errors that name the key."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from b4tui.core.app.description import value_at
from b4tui.core.app.summary import MODES
from b4tui.core.config.block import ConfigBlock
from b4tui.core.config.model import Config
from b4tui.core.env.env_file import MODE_VARIABLE
from b4tui.core.errors import AppError, B4Error
from b4tui.core.permissions.rules import Mode
from b4tui.core.text.json_text import JsonObject
from b4tui.core.text.suggestion import suggest

MAX_UNKNOWN_KEYS = 200

Block = TypeVar("Block", bound=ConfigBlock)

_EXPECTED = {
    "model_type": "must be a dict",
    "dict_type": "must be a dict",
    "list_type": "must be a list",
    "string_type": "must be a string",
    "bool_type": "must be True or False",
    "int_type": "must be a whole number",
    "float_type": "must be a number",
}


class ConfigError(B4Error):
    def __init__(self, path: tuple[str, ...], problem: str, *, unknown: bool = False) -> None:
        super().__init__(f"{'.'.join(path) or 'config'}: {problem}")
        self.path = path
        self.problem = problem
        self.unknown = unknown
        """Whether the key itself is at fault, and not its value."""


def parse_config(given: object) -> Config:
    return parse_block(Config, given)


def parse_block(block: type[Block], given: object) -> Block:
    """Check plain data as a block of the config. Raises `ConfigError`."""
    try:
        return block.model_validate(given)
    except ValidationError as error:
        # Pydantic's own text quotes the input, which may hold a secret.
        raise explain_all(error, given)[0] from None


def config_faults(given: JsonObject) -> list[ConfigError]:
    """Every fault. An unknown key hides the rest of its block, so it is taken out of `given`."""
    unknown: list[ConfigError] = []
    while True:
        try:
            Config.model_validate(given)
        except ValidationError as error:
            found = explain_all(error, given)
        else:
            return unknown
        hiding = [fault for fault in found if fault.unknown]
        if not hiding or len(unknown) >= MAX_UNKNOWN_KEYS:
            return unknown + found
        for fault in hiding:
            value_at(given, *fault.path[:-1]).pop(fault.path[-1])
        unknown += hiding


def permissions_mode(config: Config, environment: Mapping[str, str]) -> Mode:
    """The mode in force. A misspelt override is an error: the config's mode may be laxer."""
    wanted = environment.get(MODE_VARIABLE, "").strip() or config.permissions.mode
    for mode in MODES:
        if mode == wanted:
            return mode
    raise AppError(f'{MODE_VARIABLE} is "{wanted}", which is no mode. {suggest(wanted, MODES)}')


def explain_all(error: ValidationError, given: object) -> list[ConfigError]:
    """One error for each key. Where every member of a union fails, the deepest says most."""
    faults = {_path(fault, given): fault for fault in reversed(error.errors())}
    found = [_explain(fault, path) for path, fault in reversed(faults.items())]
    parents = {fault.path[:depth] for fault in found for depth in range(len(fault.path))}
    return [fault for fault in found if fault.path not in parents]


def _path(fault: ErrorDetails, value: Any) -> tuple[str, ...]:
    """The path of a fault's key, without the names of union members that pydantic adds."""
    path = []
    for part in fault["loc"]:
        if (isinstance(value, Mapping) and part in value) or isinstance(part, int):
            path.append(str(part))
            value = value[part] if hasattr(value, "__getitem__") else None
    return (*path, str(fault["loc"][-1])) if fault["type"] == "missing" else tuple(path)


def _explain(fault: ErrorDetails, path: tuple[str, ...]) -> ConfigError:
    context = fault.get("ctx", {})
    if fault["type"] == "unknown_key":
        return ConfigError((*path, context["key"]), fault["msg"], unknown=True)
    if fault["type"] == "missing":
        return ConfigError(path, "is required.")
    if fault["type"] == "literal_error":
        choices = re.findall(r"'([^']*)'", context["expected"])
        return ConfigError(path, f"unknown value. {suggest(fault['input'], choices)}")
    if expected := _EXPECTED.get(fault["type"]):
        return ConfigError(path, f"{expected}, not {type(fault['input']).__name__}.")
    return ConfigError(path, f"{fault['msg'].replace('Input should', 'must')}.")
