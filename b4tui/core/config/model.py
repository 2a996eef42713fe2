"""The config's top level, and its smaller blocks."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field
from pydantic_core import PydanticCustomError

from b4tui.core.config.block import (
    DAY_MS,
    ConfigBlock,
    Count,
    Instance,
    Positive,
    Strings,
    UpToAYearMs,
    reject_unknown_keys,
)
from b4tui.core.config.deployment import MIB, Build, Sandbox, Server
from b4tui.core.config.memory_block import MemoryBlock
from b4tui.core.permissions.rules import KEYS, Mode, RuleSet
from b4tui.core.text.json_text import JsonObject

Patterns = Annotated[
    dict[str, Strings], BeforeValidator(lambda given: reject_unknown_keys(given, KEYS))
]


def _check_paths(paths: list[str]) -> list[str]:
    if not all(path.strip() and "\0" not in path for path in paths):
        raise PydanticCustomError("path", "must hold paths, and none may be empty")
    return paths


def _check_variables(given: Any) -> Any:
    if not isinstance(given, list | tuple | dict):
        raise PydanticCustomError("variables", "must be a list of names, or a dict of values")
    values = given.values() if isinstance(given, dict) else ()
    if not all(isinstance(name, str) and name.isidentifier() for name in given):
        raise PydanticCustomError("variables", 'must name variables whole, such as "NODE_ENV"')
    if not all(isinstance(value, str) and "\0" not in value for value in values):
        raise PydanticCustomError("variables", "must give each variable a string")
    return given


Paths = Annotated[Strings, AfterValidator(_check_paths)]


class AgentsMd(ConfigBlock):
    writable: bool = True


class Backends(ConfigBlock):
    filesystem: Instance = None
    exec: Instance = None


class Permissions(ConfigBlock):
    mode: Mode = "interactive"
    allow: Patterns = Field(default={})
    deny: Patterns = Field(default={})
    store: Instance = None

    @property
    def rules(self) -> RuleSet:
        return RuleSet(self.allow, self.deny)


class Shell(ConfigBlock):
    """A key of Python apps only."""

    confine: bool = True
    read: Paths = Field(default=[])
    write: Paths = Field(default=[])
    network: bool = False
    env: Annotated[Strings | dict[str, str], BeforeValidator(_check_variables)] = Field(default=[])


class Approvals(ConfigBlock):
    grants: Literal["off", "optional", "required"] = "off"
    grant_ttl_ms: UpToAYearMs | None = None
    grant_retention_ms: UpToAYearMs = 7 * DAY_MS
    grant_store: Instance = None


class ToolOutput(ConfigBlock):
    offload_threshold_chars: Count = 40_000
    preview_lines: Count = 10
    max_bytes: Count = 256 * MIB
    ttl_ms: Count = 10_800_000
    gc_throttle_ms: Count = 10_000
    no_offload_tools: Strings = Field(default=[])


class Summarization(ConfigBlock):
    enabled: bool = False
    max_tokens: Positive = 12_000
    keep_recent_turns: Count = 6
    model: str | None = None
    token_counter: Instance = None
    summarize: Instance = None


class Config(ConfigBlock):
    app_dir: str = "src/app"
    agents_md: AgentsMd = AgentsMd()
    backends: Backends = Backends()
    permissions: Permissions = Permissions()
    shell: Shell = Shell()
    approvals: Approvals = Approvals()
    checkpointer: Instance = None
    threads_store: Instance = None
    env: str = "./.env"
    tool_output: ToolOutput = ToolOutput()
    summarization: Summarization = Summarization()
    build: Build = Build()
    sandbox: Sandbox | None = None
    memory: MemoryBlock = MemoryBlock()
    server: Server = Server()

    def to_json(self) -> JsonObject:
        """Every key under B4's name, defaults included. An instance is `{"$instance": name}`."""
        return self.model_dump(mode="json", by_alias=True)
