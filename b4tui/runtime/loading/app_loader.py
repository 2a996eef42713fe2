"""Loading an app: its env file, config, routes and tools. Does not import LangChain."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from b4tui.core.app.folder import App
from b4tui.core.approvals.grants import SqliteGrantStore
from b4tui.core.config import Config, ConfigError, permissions_mode
from b4tui.core.permissions.confinement import Confinement
from b4tui.core.permissions.protected_paths import ProtectedPaths
from b4tui.core.text.json_text import JsonObject
from b4tui.core.threads.thread_store import SqliteThreadStore
from b4tui.runtime.approvals.grant_lifecycle import Grants
from b4tui.runtime.approvals.rule_sources import AppRules
from b4tui.runtime.auth.hooks import AppHooks, load_hooks
from b4tui.runtime.loading.broken_routes import BrokenRoutes, unreadable_as_fault
from b4tui.runtime.loading.config_file import config_fault, evaluate_config
from b4tui.runtime.loading.project_loader import ProjectLoader
from b4tui.runtime.loading.route_loader import LoadedRoute, RouteLoader
from b4tui.runtime.memory.app_memory import AppMemory
from b4tui.runtime.tools.mcp.agent_servers import ServerPool
from b4tui.runtime.tools.shell_commands import CommandRunner
from b4tui.sdk.stores import ThreadsStore

if TYPE_CHECKING:
    from langgraph.store.base import BaseStore


@dataclass(frozen=True)
class LoadedApp:
    app: App
    config: Config
    env_file: Path
    routes: tuple[LoadedRoute, ...]
    rules: AppRules
    threads: ThreadsStore
    grants: Grants
    memory: AppMemory
    commands: CommandRunner
    mcp_servers: ServerPool
    store_options: JsonObject
    hooks: AppHooks
    broken: BrokenRoutes
    """The routes that did not load. They are not among `routes`."""

    @cached_property
    def store(self) -> BaseStore:
        """The LangGraph store of the app's graphs and tools."""
        from b4tui.runtime.memory.langgraph_store import LangGraphStore
        from b4tui.runtime.memory.user_store import UserStore

        store = LangGraphStore(self.app, **self.store_options)
        return UserStore(store) if self.hooks.keeps_apart("store") else store

    @property
    def confinement(self) -> Confinement:
        return self.commands.confinement


def load_app(
    app: App, env_file: Path | None = None, *, keep_broken: bool = False, list_mcp: bool = True
) -> LoadedApp:
    """Run the app's code in this process. Any fault in the app is an `AppError`.

    With `keep_broken`, a fault in a route's files puts only that route out of service. Without
    `list_mcp`, no MCP server is asked for its tools.
    """
    evaluated = evaluate_config(app, env_file)
    config = evaluated.config
    protected = ProtectedPaths(app, evaluated.env_file, config.app_dir)
    store = config.permissions.store
    mode = permissions_mode(config, os.environ) if store is None else store.mode
    commands = CommandRunner(config, protected, mode)
    rules = AppRules(config, mode, protected, commands.confinement)
    hooks = AppHooks() if evaluated.project else load_hooks(evaluated.importer)
    _require_policy(app, config, hooks)
    memory = AppMemory(app, config, per_user=hooks.keeps_apart("memory"))
    loader = RouteLoader(app, evaluated.importer, config, memory, rules.link_refusal)
    loader.servers.lists_at_load = list_mcp
    store_options: JsonObject = {}
    broken = BrokenRoutes(app.root, keep_broken)
    with unreadable_as_fault(app.root):
        if evaluated.project:
            project_loader = ProjectLoader(evaluated.project, evaluated.importer)
            routes, store_options = project_loader.routes(broken), project_loader.store_options()
        else:
            routes = loader.load_all(_app_dir(app, config), broken)
    # Compared with None, since an empty store may be falsy.
    threads, grants = config.threads_store, config.approvals.grant_store
    return LoadedApp(
        app,
        config,
        evaluated.env_file,
        tuple(routes),
        rules,
        SqliteThreadStore(app) if threads is None else threads,
        Grants(config.approvals, SqliteGrantStore(app) if grants is None else grants),
        memory,
        commands,
        loader.servers,
        store_options,
        hooks,
        broken,
    )


def _require_policy(app: App, config: Config, hooks: AppHooks) -> None:
    """Without a policy, these keys would open each thread's files to every caller."""
    if (sandbox := config.sandbox) and hooks.policy is None:
        for key, is_on in (
            ("workspaceRead", sandbox.workspace_read),
            ("stagedWorkspaces", sandbox.staged_workspaces),
        ):
            if is_on:
                problem = "needs a thread access policy. Add src/auth.py or src/thread_access.py."
                raise config_fault(app, ConfigError(("sandbox", key), problem))


def _app_dir(app: App, config: Config) -> Path:
    folder = (app.root / config.app_dir).resolve()
    if not folder.is_relative_to(app.root):
        problem = "must be a folder inside the app."
    elif not folder.is_dir():
        problem = f"there is no folder {config.app_dir}. Create {config.app_dir}/chat/index.py."
    else:
        return folder
    raise config_fault(app, ConfigError(("appDir",), problem))
