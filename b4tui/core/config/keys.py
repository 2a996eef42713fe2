"""A flat list of the config's keys, read from its model, for the Config panel and the docs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, get_args

from b4tui.core.config.block import ConfigBlock
from b4tui.core.config.model import Config

PYTHON_KEYS = ("shell", "debugger")
"""The top-level keys that B4 does not have."""


@dataclass(frozen=True)
class Key:
    path: tuple[str, ...]
    meaning: str
    default: Any
    takes_instance: bool
    within: tuple[str, ...]
    """The block that has to be present for this key to count, if there is one."""

    @property
    def name(self) -> str:
        return ".".join(self.path)


def _keys(
    section: type[ConfigBlock], above: tuple[str, ...], within: tuple[str, ...]
) -> Iterator[Key]:
    for name, field in section.model_fields.items():
        path = (*above, field.alias or name)
        kinds = (field.annotation, *get_args(field.annotation))
        block = next((k for k in kinds if isinstance(k, type) and issubclass(k, ConfigBlock)), None)
        default = None if field.is_required() else field.default
        # A key may take a boolean in place of its block, or map names of the user's own to blocks.
        if block is None or bool in kinds or isinstance(default, dict):
            yield Key(path, field.description or "", default, field.annotation is Any, within)
        if block is not None and not isinstance(default, dict):
            for key in _keys(block, path, within if isinstance(default, ConfigBlock) else path):
                inner = getattr(default, key.path[-1], None) if key.default is None else None
                yield replace(key, default=inner or key.default)


KEYS = tuple(_keys(Config, (), ()))
