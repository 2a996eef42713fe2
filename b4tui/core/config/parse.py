"""From what an app wrote to a `Config`, or to an error that names the key."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from b4tui.core.config.model import Config
from b4tui.core.config.section import suggest
from b4tui.core.errors import AppError, B4Error
from b4tui.core.permissions.rules import Mode

MODE_VARIABLE = "B4_PERMISSIONS_MODE"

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
    def __init__(self, path: tuple[str, ...], problem: str) -> None:
        super().__init__(f"{'.'.join(path) or 'config'}: {problem}")
        self.path = path


def parse_config(given: object) -> Config:
    try:
        return Config.model_validate(given)
    except ValidationError as error:
        # Pydantic's own text quotes the input, which may hold a secret.
        raise _explain(error.errors()[0]) from None


def permissions_mode(config: Config, environment: Mapping[str, str]) -> Mode:
    """The mode in force. A misspelt override is an error: the config's mode may be laxer."""
    wanted = environment.get(MODE_VARIABLE, "").strip() or config.permissions.mode
    modes: tuple[Mode, ...] = get_args(Mode)
    for mode in modes:
        if mode == wanted:
            return mode
    raise AppError(f'{MODE_VARIABLE} is "{wanted}", which is no mode. {suggest(wanted, modes)}')


def _explain(fault: ErrorDetails) -> ConfigError:
    path = tuple(map(str, fault["loc"]))
    context = fault.get("ctx", {})
    if fault["type"] == "unknown_key":
        return ConfigError((*path, context["key"]), fault["msg"])
    if fault["type"] == "literal_error":
        choices = re.findall(r"'([^']*)'", context["expected"])
        return ConfigError(path, f"unknown value. {suggest(fault['input'], choices)}")
    if expected := _EXPECTED.get(fault["type"]):
        return ConfigError(path, f"{expected}, not {type(fault['input']).__name__}.")
    return ConfigError(path, f"{fault['msg'].replace('Input should', 'must')}.")
