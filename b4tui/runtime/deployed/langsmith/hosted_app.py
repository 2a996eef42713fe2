"""An app's routes as the graph factories that a LangGraph server takes."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.func import entrypoint
from langgraph.pregel import Pregel
from langgraph_sdk import Auth
from langgraph_sdk.runtime import ServerRuntime

from b4tui.core.errors import AppError
from b4tui.core.text.json_text import JsonObject
from b4tui.runtime.auth.caller import Caller, calling_as
from b4tui.runtime.debugging.switch import debugger_off
from b4tui.runtime.deployed.langsmith.agent_graph import HostedAgent
from b4tui.runtime.deployed.langsmith.server_auth import principal_of, server_auth
from b4tui.runtime.deployed.loading import load_deployed
from b4tui.runtime.json_values import whole_result
from b4tui.runtime.loading.graph_factory import GraphFactory, open_graph
from b4tui.runtime.loading.langsmith_limits import langsmith_findings
from b4tui.runtime.loading.route_loader import LoadedRoute
from b4tui.runtime.memory.user_store import UserStore
from b4tui.runtime.runners.agent.route import AgentRoute
from b4tui.runtime.runners.plain import app_code
from b4tui.runtime.runners.route_runner import RunScope
from b4tui.runtime.runs.thread_workspaces import ThreadWorkspaces
from b4tui.runtime.tools.tool import call_app

Factory = Callable[..., AbstractAsyncContextManager[Any]]


class HostedApp:
    def __init__(self, root: Path) -> None:
        self._loaded = loaded = load_deployed(root)
        if refused := [str(f) for f in langsmith_findings(loaded) if f.level == "error"]:
            raise AppError("\n".join(refused))
        loaded.app.make_state_dirs()
        self._lifetime = ExitStack()
        if not loaded.config.debugger:
            self._lifetime.enter_context(debugger_off())
        self._workspaces = ThreadWorkspaces(loaded)
        self._routes = {each.route.key: each for each in loaded.routes}

    def auth(self) -> Auth:
        assert self._loaded.hooks.auth is not None
        return server_auth(self._loaded.hooks.auth)

    def graph(self, route_key: str) -> Factory:
        each = self._routes[route_key]
        agent = AgentRoute(self._loaded, each) if each.route.kind == "agent" else None

        @asynccontextmanager
        async def make(config: RunnableConfig, runtime: ServerRuntime[Any]) -> AsyncIterator[Any]:
            run = runtime.execution_runtime
            principal = principal_of(config)
            if run and self._loaded.hooks.auth and principal is None:
                raise AppError("The app has src/auth.py, but this run has no caller. Build again.")
            self._use_store(runtime)
            thread_id = str(config.get("configurable", {}).get("thread_id", ""))
            with calling_as(Caller(principal)):
                workspace = await asyncio.to_thread(self._workspaces.of, thread_id)
                make_scope = partial(RunScope, thread_id, workspace=workspace)
                if agent:
                    yield await asyncio.to_thread(HostedAgent(agent, make_scope).graph)
                elif isinstance(each.target, Pregel | GraphFactory):
                    context = run and run.context
                    with app_code(make_scope({})):
                        async with open_graph(
                            each.target, config, runtime.store, context, to_run=bool(run)
                        ) as graph:
                            yield graph
                else:
                    yield await asyncio.to_thread(_plain_graph, each, make_scope)

        return make

    def _use_store(self, runtime: ServerRuntime[Any]) -> None:
        """Give tools the server's store, in place of a file that a deployment would lose."""
        apart = self._loaded.hooks.keeps_apart("store")
        vars(self._loaded)["store"] = UserStore(runtime.store) if apart else runtime.store


def _plain_graph(each: LoadedRoute, make_scope: Callable[[JsonObject], RunScope]) -> Any:
    """A workflow or a chain as a graph of one step."""

    async def run(given: Any) -> Any:
        with app_code(make_scope(each.route.params_in(given))):
            call = getattr(each.target, "ainvoke", each.target)
            return whole_result(await call_app(partial(call, given)))

    return entrypoint()(run)


hosted_app = cache(HostedApp)
"""The app at a root, loaded once for all its graphs."""
