"""Reading `keys.toml`, in which the user gives named actions other keys.

Only keys that type nothing can be given or changed, so no keymap makes typing answer a prompt.
"""

from __future__ import annotations

import re
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path

from textual.binding import Binding
from textual.widgets import TextArea

from b4tui.core.errors import B4Error
from b4tui.core.text.suggestion import nearest_name
from b4tui.ui.key_names import NO_KEY, key_name

MAX_BYTES = 64_000

# No key has two modifiers, because most terminals would drop one of them.
_COMMAND_KEY = re.compile(
    r"((ctrl|alt|shift)\+)?f([1-9]|1[0-2])"
    r"|(ctrl|alt)\+([a-z]|up|down|left|right|home|end|pageup|pagedown|insert|delete)"
    r"|alt\+[0-9]"
)
_TAKEN = {
    "ctrl+c": "copies and quits",
    "ctrl+j": "adds a line",
    "ctrl+h": "is Backspace to a terminal",
    "ctrl+i": "is Tab to a terminal",
    "ctrl+m": "is Enter to a terminal",
    "alt+b": "is Ctrl+← to a terminal",
    "alt+f": "is Ctrl+→ to a terminal",
}
_TAKEN_IN_PANELS = {
    "ctrl+a": "ticks every row of a list",
    "ctrl+r": "switches a form to JSON",
    "ctrl+s": "saves a form or a file",
}


def read_keymap(
    file: Path, defaults: Mapping[str, Binding], everywhere: Collection[str]
) -> dict[str, str]:
    """The keys of each action that the file names. One fault refuses the whole file.

    `everywhere` names the actions that work in every panel.
    """
    try:
        keymap: dict[str, str] = {}
        for written, value in _entries(file).items():
            name = written.lower().removeprefix("/").replace("_", "-")
            if name in keymap:
                raise B4Error(f"It names {name} twice.")
            binding = _changeable(name, defaults)
            keys = _keys(name, value)
            for key in set(keys) - set(binding.key.split(",")):
                _refuse_taken(key, binding, in_panels=name in everywhere)
            keymap[name] = ",".join(keys) or NO_KEY
        _refuse_clashes({name: binding.key for name, binding in defaults.items()} | keymap)
    except B4Error as error:
        raise B4Error(f"The default keys apply, because of a fault in {file}. {error}") from error
    return keymap


def _entries(file: Path) -> dict[str, object]:
    try:
        if not file.is_file() or file.stat().st_size > MAX_BYTES:
            raise B4Error(f"It must be a file of at most {MAX_BYTES:,} bytes.")
        return tomllib.loads(file.read_text("utf-8-sig"))
    except OSError as error:
        raise B4Error(f"It cannot be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise B4Error("It is not UTF-8. Save it in that encoding.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise B4Error(f'It is not TOML: {error}. Write lines such as new = "alt+o".') from error


def _changeable(name: str, defaults: Mapping[str, Binding]) -> Binding:
    if name not in defaults:
        close = f" Did you mean {nearest}?" if (nearest := nearest_name(name, defaults)) else ""
        raise B4Error(f'No action is named "{name}".{close} Help shows each name after a /.')
    key = defaults[name].key.partition(",")[0]
    if key != NO_KEY and not _COMMAND_KEY.fullmatch(key):
        raise B4Error(f"The key of {name}, {key_name(key)}, cannot be changed.")
    return defaults[name]


def _keys(name: str, value: object) -> list[str]:
    keys = []
    for written in value if isinstance(value, list) else [value]:
        if not isinstance(written, str):
            raise B4Error(f'{name} takes a key in quotes, such as "alt+o", or a list of keys.')
        if not _COMMAND_KEY.fullmatch(key := written.lower().replace(" ", "")):
            raise B4Error(
                f'{name} cannot have "{written}". Give it a key that is not used in typing: '
                "a function key, or either Ctrl or Alt with a letter or an arrow."
            )
        keys.append(key)
    return list(dict.fromkeys(keys))


def _refuse_taken(key: str, binding: Binding, *, in_panels: bool) -> None:
    taken = _TAKEN | (_TAKEN_IN_PANELS if in_panels else {})
    if not binding.priority:  # The composer would get the key first.
        editing = Binding.make_bindings(TextArea.BINDINGS)
        taken = {each.key: "edits text" for each in editing} | taken
    if key in taken:
        raise B4Error(f"{binding.id} cannot have {key_name(key)}, which {taken[key]}.")


def _refuse_clashes(keymap: Mapping[str, str]) -> None:
    owners: dict[str, str] = {}
    for name, keys in keymap.items():
        for key in filter(_COMMAND_KEY.fullmatch, keys.split(",")):
            if (other := owners.setdefault(key, name)) != name:
                raise B4Error(
                    f"Both {other} and {name} have {key_name(key)}. "
                    "Give one of them another key, or [] for none."
                )
