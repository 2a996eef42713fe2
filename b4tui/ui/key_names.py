"""How keys are written on screen. Every name follows the user's `keys.toml`."""

from __future__ import annotations

import re
from collections.abc import Mapping

from textual.binding import Binding

NO_KEY = "none"
"""The key of an action that is reached only by its name."""

_SPELLINGS = {"escape": "Esc", "pageup": "PgUp", "pagedown": "PgDn", "slash": "/", NO_KEY: ""}
_SPELLINGS |= {"underscore": "_", "up": "↑", "down": "↓", "left": "←", "right": "→"}
_KEY_IN_TEXT = re.compile(r"\b(?:(?:Ctrl|Alt)\+\w|F\d+)\b")

_remapped: dict[str, str] = {}
_renamed: dict[str, str] = {}


def use_keymap(keymap: Mapping[str, str], defaults: Mapping[str, Binding]) -> None:
    """Name keys by this keymap from now on. Both arguments go by the actions' names."""
    _remapped.clear()
    _renamed.clear()
    for name, keys in keymap.items():
        _remapped[name] = keys
        for old in defaults[name].key.split(","):
            if old not in keys.split(","):
                _renamed[key_name(old)] = key_name(keys.partition(",")[0]) or f"/{name}"


def key_name(key: str) -> str:
    """`shift+up` as `Shift+↑`."""
    if len(key) == 1:
        return key
    return "+".join(_SPELLINGS.get(part, part.title()) for part in key.split("+"))


def current_keys(binding: Binding) -> list[str]:
    keys = _remapped.get(binding.id or "", binding.key)
    return [key for key in keys.split(",") if key != NO_KEY]


def with_user_keys(sentence: str) -> str:
    """A sentence of ours, with each default key that it names replaced by the user's."""
    return _KEY_IN_TEXT.sub(lambda key: _renamed.get(key[0], key[0]), sentence)
