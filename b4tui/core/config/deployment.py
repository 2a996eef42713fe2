"""The `build`, `sandbox` and `server` blocks."""

from __future__ import annotations

import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, Strict, field_validator, model_validator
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
)

MIB = 1024 * 1024

TimeoutMs = Annotated[int, Field(ge=1_000, le=1_800_000)]
BuildTarget = Literal["node", "langsmith", "hono", "vercel"]
# The name of an HTTP method or header.
HttpNames = Annotated[list[Annotated[str, Field(pattern=r"^[A-Za-z0-9*_.-]+$")]], Strict(False)]

_ORIGIN = re.compile(r"[a-z][a-z0-9+.-]*://([a-z0-9._-]+|\[[0-9a-f:.]+\])(:[0-9]+)?")


class VercelStatic(ConfigBlock):
    dir: str
    spa_fallback: str | None = None


class VercelFunction(ConfigBlock):
    entry: str
    runtime: str | None = None
    max_duration: Positive | None = None
    supports_response_streaming: bool | None = None


class Vercel(ConfigBlock):
    function_name: str = "b4"
    max_duration: Positive | None = None
    static: VercelStatic | None = None
    functions: dict[str, VercelFunction] = Field(default={})
    routes: list[dict[str, Any]] = Field(default=[])
    out_dir: str = ".vercel/output"
    reconcile_vercel_json: bool = True


class Build(ConfigBlock):
    targets: list[BuildTarget] = Field(default=["node", "langsmith"])
    vercel: Vercel = Vercel()


class StagedWorkspaces(ConfigBlock):
    max_upload_bytes: int = Field(default=96 * MIB, gt=0, le=96 * MIB)
    retention_ms: int = Field(default=DAY_MS, ge=60_000, le=30 * DAY_MS)
    max_staged_bytes: int = Field(default=1024 * MIB, gt=0, le=16 * 1024 * MIB)
    upload_timeout_ms: TimeoutMs = 120_000


class Network(ConfigBlock):
    mode: Literal["allow", "deny"]
    denylist: Strings | None = None
    allowlist: Strings | None = None


class Resources(ConfigBlock):
    memory_mb: Weight | None = None
    cpus: Weight | None = None
    timeout_ms: Positive | None = None
    disk_gb: Weight | None = None


class User(ConfigBlock):
    uid: Count
    gid: Count


class Security(ConfigBlock):
    drop_all_capabilities: bool | None = None
    no_new_privileges: bool | None = None
    read_only_root_filesystem: bool | None = None
    run_as_non_root: bool | User | None = None
    pids_limit: Positive | None = None


class Sandbox(ConfigBlock):
    provider: Instance
    workspace: Instance = None
    thread: Instance = None
    workspace_read: Literal["http"] | None = None
    workspace_read_timeout_ms: TimeoutMs = 120_000
    staged_workspaces: bool | StagedWorkspaces = False
    network: Network = Network(mode="allow")
    env: dict[str, str] = Field(default={})
    resources: Resources = Resources()
    security: Security = Security()
    idle_timeout_ms: Positive = 600_000


class Cors(ConfigBlock):
    origins: Strings | Literal["*"]
    credentials: bool = False
    methods: HttpNames = Field(default=["GET", "POST", "DELETE", "OPTIONS"])
    headers: HttpNames | None = None
    expose_headers: HttpNames = Field(default=[])
    max_age_seconds: Count = 600

    def lists(self, origin: str | None) -> bool:
        return origin is not None and (self.origins == "*" or _normal(origin) in self.origins)

    @field_validator("origins", mode="before")
    @classmethod
    def _normalize_origins(cls, given: object) -> object:
        if given == "*":
            return given
        if isinstance(given, list | tuple) and given:
            origins = [_normal(str(origin)) for origin in given]
            if all(map(_ORIGIN.fullmatch, origins)):
                return origins
        raise PydanticCustomError(
            "origins", 'must be "*", or a list of origins with no path, such as "https://a.example"'
        )

    @model_validator(mode="after")
    def _check_credentials(self) -> Self:
        if self.credentials and self.origins == "*":
            raise PydanticCustomError(
                "credentials", 'browsers refuse credentials with the origin "*". List the origins'
            )
        return self


def _normal(origin: str) -> str:
    return origin.strip().lower().removesuffix("/")


class Agui(ConfigBlock):
    client_tools: Strings = Field(default=[])
    client_forwarded_props: Strings | dict[str, Literal[True] | Strings] = Field(default=[])
    client_tool_ttl_ms: UpToAYearMs = 600_000
    client_tool_retention_ms: UpToAYearMs = 7 * DAY_MS
    client_tool_store: Instance = None


class Server(ConfigBlock):
    cors: Cors | None = None
    agui: Agui = Agui()
