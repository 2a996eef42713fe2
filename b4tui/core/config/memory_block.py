"""The model of the `memory` block: memory's `Settings`, and the keys that take live objects."""

from __future__ import annotations

from dataclasses import fields, is_dataclass
from typing import Any, get_type_hints

from pydantic import create_model

from b4tui.core.config.block import ConfigBlock, Count, Instance, Positive, Weight, key
from b4tui.core.memory.settings import Settings, Vector


def _keys_of(settings: Any, **replaced: Any) -> dict[str, Any]:
    """A dataclass of settings as pydantic's (type, default) pairs, with a block for each group."""
    kinds, keys = get_type_hints(settings), {}
    for field in fields(settings):
        kind = kinds[field.name]
        if field.name in replaced:
            keys[field.name] = replaced[field.name]
        elif is_dataclass(field.default):
            block = create_model(kind.__name__, __base__=ConfigBlock, **_keys_of(kind))
            keys[field.name] = block, block()
        else:
            if field.metadata["positive"]:
                kind = Positive | None if field.default is None else Positive
            kind = {int: Count, float: Weight}.get(kind, kind)
            keys[field.name] = kind, key(field.default, field.metadata["meaning"])
    return keys


_VectorBlock = create_model(
    "VectorBlock",
    __base__=ConfigBlock,
    embedder=(Instance, key(..., "Turns text into vectors, so that recall also finds by meaning.")),
    **_keys_of(Vector),
)
MemoryBlock: Any = create_model(
    "MemoryBlock",
    __base__=ConfigBlock,
    enabled=(
        bool | None,
        key(None, "Has no effect. A memory file beside a route turns memory on."),
    ),
    store=(
        Instance,
        key(None, "A store that takes the place of memory.sqlite, and does its own ranking."),
    ),
    **_keys_of(Settings, vector=(_VectorBlock | None, None)),
    resolve_scope=(Instance, key(None, "A function that gives a run's tenant, user or agent.")),
)
