"""The config's top level, and its smaller blocks."""

from __future__ import annotations

from dataclasses import fields, is_dataclass
from typing import Annotated, Any, Literal, get_type_hints

from pydantic import AfterValidator, BeforeValidator, create_model
from pydantic_core import PydanticCustomError

from b4tui.core.config.block import (
    DAY_MS,
    ConfigBlock,
    Count,
    Instance,
    Positive,
    Strings,
    UpToAYearMs,
    Weight,
    key,
    reject_unknown_keys,
)
from b4tui.core.config.deployment import MIB, Build, Sandbox, Server
from b4tui.core.memory.settings import Settings, Vector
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
Variables = Annotated[Strings | dict[str, str], BeforeValidator(_check_variables)]


class AgentsMd(ConfigBlock):
    writable: bool = key(True, "Whether agents are invited to update workspace/AGENTS.md.")


class Backends(ConfigBlock):
    filesystem: Instance = key(
        None, "Where the file tools read and write, in place of this machine's disk."
    )
    exec: Instance = key(None, "Where runBash runs, in place of this machine.")


class Permissions(ConfigBlock):
    mode: Mode = key(
        "interactive",
        "What a call that no rule covers does: ask (interactive), fail (non-interactive) or "
        "run (bypass).",
    )
    allow: Patterns = key({}, "Patterns that run unasked, by key, such as bash or tool.")
    deny: Patterns = key({}, "Patterns that are refused. A deny rule beats an allow rule.")
    store: Instance = key(
        None, "A store that takes the place of permissions.json, the mode and both lists."
    )

    @property
    def rules(self) -> RuleSet:
        return RuleSet(self.allow, self.deny)


class Shell(ConfigBlock):
    """The `shell` block, which only Python apps have."""

    confine: bool = key(True, "Whether the kernel confines runBash to the workspace.")
    read: Paths = key([], "More folders and files that a confined command can read.")
    write: Paths = key([], "More folders and files that it can change.")
    network: bool = key(False, "Whether it can use the network, save for the runtime's own port.")
    env: Variables = key(
        [], "More variables for every command: names to pass on, or names with values."
    )


class Approvals(ConfigBlock):
    grants: Literal["off", "optional", "required"] = key(
        "off", "Whether a prompt has a single-use token that its answer must echo."
    )
    grant_ttl_ms: UpToAYearMs | None = key(
        None, "How long a grant can be used. Without it, grants do not expire."
    )
    grant_retention_ms: UpToAYearMs = key(
        7 * DAY_MS, "How long the record of a finished grant is kept."
    )
    grant_store: Instance = key(None, "A store that takes the place of interrupt-grants.sqlite.")


class ToolOutput(ConfigBlock):
    offload_threshold_chars: Count = key(
        40_000, "A longer tool result goes to a file, and the model gets a preview."
    )
    preview_lines: Count = key(10, "How many lines that preview has.")
    max_bytes: Count = key(
        256 * MIB, "The most that offloaded outputs may take up. The oldest go first."
    )
    ttl_ms: Count = key(
        10_800_000, "How long an offloaded output is kept after the agent last read it."
    )
    gc_throttle_ms: Count = key(10_000, "The least time between two collections of old outputs.")
    no_offload_tools: Strings = key(
        [], "Tools whose results stay whole, besides readFile and listDir."
    )


class Summarization(ConfigBlock):
    enabled: bool = key(
        False, "Whether the older turns of a long thread reach the model as a summary."
    )
    max_tokens: Positive = key(12_000, "The length of history at which summarizing starts.")
    keep_recent_turns: Count = key(6, "How many of the latest turns stay word for word.")
    model: str | None = key(None, "The model that writes summaries, if not the route's own.")
    token_counter: Instance = key(None, "A function that counts the tokens of a text.")
    summarize: Instance = key(None, "A function that writes the summary.")


def _keys_of(settings: Any, **replaced: Any) -> dict[str, Any]:
    """A dataclass of settings as pydantic's (type, default) pairs, with a block for each group."""
    kinds, keys = get_type_hints(settings), {}
    for field in fields(settings):
        kind = kinds[field.name]
        if field.name in replaced:
            keys[field.name] = replaced[field.name]
        elif is_dataclass(field.default):
            block = create_model(kind.__name__, __base__=ConfigBlock, **_keys_of(kind))
            keys[field.name] = block, block.model_construct()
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


class Config(ConfigBlock):
    app_dir: str = key("src/app", "The folder that holds the routes, inside the app.")
    agents_md: AgentsMd = AgentsMd.model_construct()
    backends: Backends = Backends.model_construct()
    permissions: Permissions = Permissions.model_construct()
    shell: Shell = Shell.model_construct()
    approvals: Approvals = Approvals.model_construct()
    checkpointer: Instance = key(None, "A LangGraph saver that keeps the threads' histories.")
    threads_store: Instance = key(None, "A store that takes the place of threads.sqlite.")
    env: str = key("./.env", "The env file, from the app's root. --env-file beats it.")
    tool_output: ToolOutput = ToolOutput.model_construct()
    summarization: Summarization = Summarization.model_construct()
    build: Build = Build.model_construct()
    sandbox: Sandbox | None = None
    memory: MemoryBlock = MemoryBlock.model_construct()
    server: Server = Server.model_construct()
    debugger: bool = key(
        False, "Whether a deployed app records model calls and serves the debugging features."
    )

    def to_json(self) -> JsonObject:
        """Every key under B4's name, defaults included. An instance is `{"$instance": name}`."""
        return self.model_dump(mode="json", by_alias=True)
