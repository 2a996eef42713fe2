"""The `sandbox` block: its checks, what a resolver may choose, and the policy that they make."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal, cast

from pydantic import Field, Strict

from b4tui.core.app.findings import Finding
from b4tui.core.app.folder import App
from b4tui.core.config import Config, ConfigError
from b4tui.core.config.block import ConfigBlock, Positive, Weight
from b4tui.core.config.deployment import Network, Sandbox, User
from b4tui.core.permissions.rules import KEYS
from b4tui.core.text.error_text import error_text
from b4tui.core.text.suggestion import suggest
from b4tui.runtime.sandboxes.seeds import WorkspaceSeed
from b4tui.sdk.sandbox import SandboxPolicy, SandboxProvider, SandboxUnavailableError

RESOLVER_ARGUMENTS = ("thread_id", "metadata", "staged")
MAX_PATTERN_CHARS = 4096

_Pattern = Annotated[str, Field(pattern=r"\S", max_length=MAX_PATTERN_CHARS)]
_Rules = dict[str, Annotated[list[_Pattern], Strict(False), Field(max_length=1024)]]
_Variables = dict[
    Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")],
    Annotated[str, Field(max_length=32_768, pattern=r"^[^\x00]*$")],
]


class _Image(ConfigBlock):
    image: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._/:@-]{0,511}$")


class _ThreadResources(ConfigBlock):
    memory_mb: Weight | None = None
    cpus: Weight | None = None
    timeout_ms: Positive | None = None


class _ThreadNetwork(ConfigBlock):
    mode: Literal["allow", "deny"]


class _ThreadPolicy(ConfigBlock):
    resources: _ThreadResources = _ThreadResources()
    env: Annotated[_Variables, Field(max_length=256)] | None = None
    network: _ThreadNetwork | None = None


class _ThreadPermissions(ConfigBlock):
    allow: _Rules = Field(default={})
    deny: _Rules = Field(default={})


class ThreadSettings(ConfigBlock):
    """What `sandbox.thread` chose for one thread, besides its workspace."""

    environment: _Image | None = None
    policy: _ThreadPolicy = _ThreadPolicy()
    permissions: _ThreadPermissions | None = None


class ThreadChoice(ThreadSettings):
    """All that `sandbox.thread` returns."""

    workspace: dict[str, Any]

    def settings(self) -> ThreadSettings:
        """Raises `ConfigError` for a misspelt key, which would leave a deny rule without effect."""
        for key in (*self.permissions.allow, *self.permissions.deny) if self.permissions else ():
            if key not in KEYS:
                raise ConfigError(("permissions", key), f"unknown key. {suggest(key, KEYS)}")
        return ThreadSettings(
            environment=self.environment, policy=self.policy, permissions=self.permissions
        )


def policy_for(app: App, block: Sandbox, chosen: ThreadSettings | None = None) -> SandboxPolicy:
    """The app's policy, with a thread's changes. Raises if those would open the network."""
    network = block.network or Network(mode="deny")
    limits = block.resources.model_dump(exclude_none=True)
    security = {name: value for name, value in block.security if value is not None}
    if isinstance(user := block.security.run_as_non_root, User):
        security["run_as_non_root"] = user.uid, user.gid
    policy = SandboxPolicy(
        network.mode,
        network.allowlist or (),
        network.denylist or (),
        block.env,
        hidden=(app.root,),
        **limits,
        **security,
    )
    if chosen is None:
        return policy
    own = chosen.policy
    if own.network and own.network.mode != policy.network:
        if own.network.mode == "allow":
            raise SandboxUnavailableError(
                "sandbox.thread gave this thread the network, which the app does not allow. "
                'Set sandbox.network to {"mode": "allow"}, and deny it to the other threads.'
            )
        policy = replace(policy, network="deny", allowlist=(), denylist=())
    return replace(
        policy,
        env=policy.env if own.env is None else own.env,
        image=chosen.environment.image if chosen.environment else None,
        **own.resources.model_dump(exclude_none=True),
    )


def check_sandbox(app: App, config: Config, block: Sandbox) -> None:
    """Raise `ConfigError` for what cannot be served. It starts nothing, but reads the seed."""
    if not isinstance(block.provider, SandboxProvider) or isinstance(block.provider, type):
        example = 'b4tui.sdk.sandbox.BubblewrapSandbox(scope="my-app")'
        raise _fault("provider", f"must be a sandbox provider, such as {example}.")
    if config.shell.model_fields_set:
        problem = "is about commands on this machine, and a sandbox runs none there. Remove it."
        raise ConfigError(("shell",), problem)
    if block.workspace is not None and block.thread is not None:
        raise _fault("thread", "chooses the workspace too. Remove sandbox.workspace.")
    if block.workspace_read and block.workspace is None and block.thread is None:
        raise _fault("workspaceRead", "needs sandbox.workspace or sandbox.thread.")
    if block.staged_workspaces and block.thread is None and not callable(block.workspace):
        problem = "needs a function that takes the upload: sandbox.thread or sandbox.workspace."
        raise _fault("stagedWorkspaces", problem)
    if refusals := block.provider.refusals(policy_for(app, block)):
        raise ConfigError(("sandbox",), " ".join(refusals))
    _check_seed(app, block)


def _check_seed(app: App, block: Sandbox) -> None:
    if block.thread is not None:
        _require_resolver("thread", block.thread)
    elif isinstance(block.workspace, Mapping):
        try:
            WorkspaceSeed.capture(app, block.workspace)
        except ConfigError as error:
            raise ConfigError(("sandbox", "workspace", *error.path), error.problem) from None
    elif block.workspace is not None:
        _require_resolver("workspace", block.workspace)


def preflight(app: App, config: Config, block: Sandbox) -> list[Finding]:
    """Try a sandbox, for `check` and `verify`. Blocks."""
    provider = cast(SandboxProvider, block.provider)
    try:
        result = asyncio.run(provider.preflight(policy_for(app, block)))
    except Exception as error:
        failure, warnings = f"its preflight raised {error_text(error)}", []
    else:
        failure = "" if result.ok else f"no sandbox can start. {result.detail}".strip()
        warnings = list(result.warnings)
    findings = [Finding("warning", "sandbox", warning) for warning in warnings]
    if config.backends.model_fields_set:
        findings.append(Finding("warning", "backends", "is not used, since the app has a sandbox."))
    if failure:
        findings.append(Finding("error", "sandbox.provider", failure, "B4_E1002"))
    return findings


def _require_resolver(key: str, function: Any) -> None:
    try:
        inspect.signature(function).bind(**dict.fromkeys(RESOLVER_ARGUMENTS))
    except TypeError:
        wanted = "a dict or a function" if key == "workspace" else "a function"
        raise _fault(key, f"must be {wanted} of ({', '.join(RESOLVER_ARGUMENTS)}).") from None


def _fault(key: str, problem: str) -> ConfigError:
    return ConfigError(("sandbox", key), problem)
