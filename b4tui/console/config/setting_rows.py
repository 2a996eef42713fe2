"""Each key of the config with its value, and where that came from."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from b4tui.core.app.description import INSTANCE, AppDescription, value_at
from b4tui.core.app.folder import App
from b4tui.core.env.env_file import env_path
from b4tui.core.text.json_text import JsonObject, dump_json
from b4tui.core.text.quantities import countdown, size

if TYPE_CHECKING:
    from b4tui.core.config.keys import Key

DEFAULT = "default"
_UNITS = {
    "Ms": lambda ms: countdown(ms / 1000) if ms >= 1000 else f"{ms} ms",
    "Seconds": countdown,
    "Bytes": size,
}


@dataclass(frozen=True)
class Setting:
    key: Key
    value: Any
    source: str
    counts: bool = True
    """False if its block is absent, or a custom store takes its place."""

    @property
    def text(self) -> str:
        return spell(self.key, self.value)


def spell(key: Key, value: Any) -> str:
    """A value as it would be written, with what it comes to: `10_800_000 (3 h)`."""
    if value is None:
        return "not set"
    if name := value_at(value, INSTANCE):
        return f"<{name}>"
    if type(value) is not int or value < 0:
        return dump_json(value)
    unit = next((say for ending, say in _UNITS.items() if key.name.endswith(ending)), None)
    return f"{value:_} ({unit(value)})" if unit else f"{value:_}"


def settings(app: App, description: AppDescription) -> list[Setting]:
    """The first call blocks, since it loads Pydantic and the config's model."""
    from b4tui.core.config.keys import KEYS, PYTHON_KEYS

    if app.traits.lists_graphs:
        from b4tui.core.config.langgraph_project import PROJECT_KEYS

        return [_setting(key, app, description, description.project) for key in PROJECT_KEYS]
    keys = (key for key in KEYS if app.traits.guards_access or key.path[0] not in PYTHON_KEYS)
    return [_setting(key, app, description, description.config) for key in keys]


def resolved(listed: Iterable[Setting]) -> JsonObject:
    """The config as the runtime takes it: defaults filled in, and unset keys left out."""
    config: JsonObject = {}
    for setting in listed:
        if setting.counts and setting.value is not None:
            *blocks, name = setting.key.path
            holder = config
            for block in blocks:
                holder = holder.setdefault(block, {})
            holder[name] = setting.value
    return config


def changes(app: App, before: AppDescription, after: AppDescription) -> Iterator[str]:
    for old, new in zip(settings(app, before), settings(app, after), strict=True):
        if old.value != new.value:
            yield f"{new.key.name}: {old.text} → {new.text}"
    old_routes, new_routes = ({route.id: route for route in d.routes} for d in (before, after))
    for name in sorted(old_routes.keys() | new_routes.keys()):
        if old_routes.get(name) != new_routes.get(name):
            how = (
                "removed"
                if name not in new_routes
                else "changed"
                if name in old_routes
                else "added"
            )
            yield f"{name} {how}"


def _setting(key: Key, app: App, description: AppDescription, config: JsonObject) -> Setting:
    replaced = "permissions" in description.stores
    written = value_at(config, *key.path)
    if key.name == "permissions.mode":
        return Setting(key, description.permissions_mode, description.mode_source)
    named_file = description.config.get("env")
    named_file = named_file if isinstance(named_file, str) else key.default
    if key.name == "env" and description.env_file != env_path(app, named_file):
        return Setting(key, os.path.relpath(description.env_file, app.root), "--env-file")
    counts = isinstance(value_at(config, *key.within), dict)
    counts &= not (replaced and key.name in ("permissions.allow", "permissions.deny"))
    if written is None:
        return Setting(key, key.default, DEFAULT, counts)
    return Setting(key, written, app.config_file.name, counts)
