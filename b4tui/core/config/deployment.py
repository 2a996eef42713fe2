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
    key,
)

MIB = 1024 * 1024

TimeoutMs = Annotated[int, Field(ge=1_000, le=1_800_000)]
BuildTarget = Literal["python", "node", "langsmith", "hono", "vercel"]
# The name of an HTTP method or header.
HttpNames = Annotated[list[Annotated[str, Field(pattern=r"^[A-Za-z0-9*_.-]+$")]], Strict(False)]

_ORIGIN = re.compile(r"[a-z][a-z0-9+.-]*://([a-z0-9._-]+|\[[0-9a-f:.]+\])(:[0-9]+)?")


class VercelStatic(ConfigBlock):
    dir: str = key(..., "A folder of static files to publish too.")
    spa_fallback: str | None = key(None, "The document for paths that match no static file.")


class VercelFunction(ConfigBlock):
    entry: str
    runtime: str | None = None
    max_duration: Positive | None = None
    supports_response_streaming: bool | None = None


class Vercel(ConfigBlock):
    function_name: str = key("b4", "The name of the runtime's function on Vercel.")
    max_duration: Positive | None = key(None, "The runtime function's time limit, in seconds.")
    static: VercelStatic | None = None
    functions: dict[str, VercelFunction] = key(
        {}, "More functions by name, each with an entry file."
    )
    routes: list[dict[str, Any]] = key([], "Vercel routes that are tried before the files.")
    out_dir: str = key(
        ".vercel/output", "Where the Vercel output is written. Each build replaces it."
    )
    reconcile_vercel_json: bool = key(True, "Whether a build keeps vercel.json in step.")


class Build(ConfigBlock):
    targets: list[BuildTarget] | None = key(
        None,
        "What build makes. A Python app has python and langsmith, both by default. A Node app "
        "has node and langsmith by default, and hono and vercel.",
    )
    vercel: Vercel = Vercel.model_construct()


class StagedWorkspaces(ConfigBlock):
    max_upload_bytes: int = key(96 * MIB, "The largest upload.", gt=0, le=96 * MIB)
    retention_ms: int = key(DAY_MS, "How long an upload is kept.", ge=60_000, le=30 * DAY_MS)
    max_staged_bytes: int = key(
        1024 * MIB, "The most that all uploads may take up.", gt=0, le=16 * 1024 * MIB
    )
    upload_timeout_ms: TimeoutMs = key(120_000, "The time limit of an upload.")


class Network(ConfigBlock):
    mode: Literal["allow", "deny"] = key(
        ..., "allow or deny. With no network block, Python denies and Node allows."
    )
    denylist: Strings | None = key(
        None, "Exceptions to allow. B4's own providers do not enforce them."
    )
    allowlist: Strings | None = key(None, "Exceptions to deny, which only Kubernetes honours.")


class Resources(ConfigBlock):
    memory_mb: Weight | None = key(None, "A sandbox's memory, in MB.")
    cpus: Weight | None = key(None, "A sandbox's share of processors.")
    timeout_ms: Positive | None = key(None, "The time limit of a command in a sandbox.")
    disk_gb: Weight | None = key(None, "A sandbox's disk, in GB, if its provider can limit that.")


class User(ConfigBlock):
    uid: Count = key(..., "That user's id.")
    gid: Count = key(..., "That user's group.")


class Security(ConfigBlock):
    drop_all_capabilities: bool | None = key(
        None, "Whether a sandbox loses all Linux capabilities."
    )
    no_new_privileges: bool | None = key(
        None, "Whether its processes are barred from gaining privileges."
    )
    read_only_root_filesystem: bool | None = key(None, "Whether its root file system is read-only.")
    run_as_non_root: bool | User | None = key(None, "Whether it runs as a user other than root.")
    pids_limit: Positive | None = key(None, "The most processes in a sandbox.")


class Sandbox(ConfigBlock):
    provider: Instance = key(..., "What makes each thread's sandbox. A sandbox block needs one.")
    workspace: dict[str, Any] | Instance = key(
        None, "What each sandbox's workspace starts with, or a function that chooses that."
    )
    thread: Instance = key(
        None, "A function that chooses each thread's workspace, image and policy."
    )
    workspace_read: Literal["http"] | None = key(
        None, 'With "http", a thread\'s workspace can be read over HTTP.'
    )
    workspace_read_timeout_ms: TimeoutMs = key(120_000, "The time limit of one such read.")
    staged_workspaces: bool | StagedWorkspaces = key(
        False, "Whether a thread can be given an uploaded workspace."
    )
    network: Network | None = None
    env: dict[str, str] = key({}, "Variables inside a sandbox, which gets none of the host's.")
    resources: Resources = Resources.model_construct()
    security: Security = Security.model_construct()
    idle_timeout_ms: Positive = key(600_000, "How long an idle sandbox keeps its compute.")


class Cors(ConfigBlock):
    origins: Strings | Literal["*"] = key(
        ..., 'The origins whose pages may call the runtime, or "*".'
    )
    credentials: bool = key(False, 'Whether those pages may send cookies. Not with "*".')
    methods: HttpNames = key(["GET", "POST", "DELETE", "OPTIONS"], "The methods that they may use.")
    headers: HttpNames | None = key(None, "The headers that they may send. Without it, any.")
    expose_headers: HttpNames = key([], "The response headers that they may read.")
    max_age_seconds: Count = key(600, "How long a browser may keep a preflight's answer.")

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
    client_tools: Strings = key([], "The routes whose models may call an AG-UI client's tools.")
    client_forwarded_props: Strings | dict[str, Literal[True] | Strings] = key(
        [], "The routes, or keys by route, that take forwardedProps."
    )
    client_tool_ttl_ms: UpToAYearMs = key(600_000, "How long such a call waits for its result.")
    client_tool_retention_ms: UpToAYearMs = key(
        7 * DAY_MS, "How long its record is kept afterwards."
    )
    client_tool_store: Instance = key(
        None, "A store that takes the place of client-tool-calls.sqlite."
    )


class Server(ConfigBlock):
    cors: Cors | None = None
    agui: Agui = Agui.model_construct()
