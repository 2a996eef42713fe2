"""The part of an app's description that commands need. It holds no secret, so it is cached."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, get_args

from b4tui.core.app.description import INSTANCE, AppDescription, value_at
from b4tui.core.app.routes import Route
from b4tui.core.permissions.confinement import Confinement
from b4tui.core.permissions.rules import Mode, RuleSet
from b4tui.core.text.json_text import JsonObject

MODES: tuple[Mode, ...] = get_args(Mode)


@dataclass(frozen=True)
class AppSummary:
    """An app's settings, stores and routes. With no arguments, an app that sets nothing.

    The four blocks of settings are as the app wrote them, under B4's keys: without defaults or
    instances, and in a Node app unchecked.
    """

    stores: Mapping[str, list[str]] = field(default_factory=dict)
    """The custom stores, each with the methods that it has, under B4's names."""
    mode: Mode = "interactive"
    mode_source: str = "default"
    """`default`, `environment`, `permissions.store`, or the name of the config or the env file."""
    rules: RuleSet = field(default_factory=RuleSet)
    approvals: JsonObject = field(default_factory=dict)
    tool_output: JsonObject = field(default_factory=dict)
    memory: JsonObject = field(default_factory=dict)
    agents_md: JsonObject = field(default_factory=dict)
    sandboxed: bool = False
    custom_files: bool = False
    """The file tools go through `backends.filesystem`, which may not be this disk."""
    resolves_scope: bool = False
    """`memory.resolveScope` is set, so a namespace's workspace may be any name."""
    env_file: str = ".env"
    app_dir: str = "src/app"
    """Both start at the app's root, unless they are absolute."""
    confinement: Confinement = field(default_factory=Confinement)
    routes: tuple[Route, ...] = ()
    """Without their system prompts."""
    notice: str = ""
    """Why this is not a summary of the app as it is now."""

    @classmethod
    def of(cls, description: AppDescription) -> AppSummary:
        config = description.config
        app_dir = config.get("appDir")
        allow, deny = (_patterns(value_at(config, "permissions", key)) for key in ("allow", "deny"))
        return cls(
            stores=description.stores,
            mode=next((m for m in MODES if m == description.permissions_mode), "interactive"),
            mode_source=description.mode_source,
            rules=RuleSet(allow, deny),
            approvals=_settings(config.get("approvals")),
            tool_output=_settings(config.get("toolOutput")),
            memory=_settings(config.get("memory")),
            agents_md=_settings(config.get("agentsMd")),
            sandboxed=bool(config.get("sandbox")),
            custom_files=value_at(config, "backends", "filesystem") is not None,
            resolves_scope=value_at(config, "memory", "resolveScope") is not None,
            env_file=str(description.env_file),
            app_dir=app_dir if isinstance(app_dir, str) else cls.app_dir,
            confinement=description.confinement,
            routes=tuple(
                replace(route, system_prompt="", recipe=None) for route in description.routes
            ),
        )

    def to_json(self) -> JsonObject:
        return asdict(self)

    @classmethod
    def from_json(cls, data: JsonObject) -> AppSummary:
        nested: JsonObject = {
            "rules": RuleSet(**data["rules"]),
            "confinement": Confinement.from_json(data["confinement"]),
            "routes": tuple(map(Route.from_json, data["routes"])),
        }
        return cls(**data | nested)


def _settings(block: Any) -> JsonObject:
    return {
        key: _settings(value) if isinstance(value, dict) else value
        for key, value in (block.items() if isinstance(block, dict) else ())
        if value is not None and value_at(value, INSTANCE) is None
    }


def _patterns(given: Any) -> dict[str, list[str]]:
    """Rules' patterns by key. As in B4, a string in place of a list stands for its characters."""
    return {
        key: [pattern for pattern in patterns if isinstance(pattern, str)]
        for key, patterns in _settings(given).items()
        if isinstance(patterns, list | str)
    }
