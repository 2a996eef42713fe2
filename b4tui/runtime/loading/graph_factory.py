"""Functions that make a graph for each run, and opening a route's graph whichever way it comes."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    asynccontextmanager,
)
from dataclasses import dataclass
from typing import Any

from b4tui.core.errors import B4Error
from b4tui.runtime.auth.graph_user import USER_KEY, GraphUser


@dataclass(frozen=True)
class GraphFactory:
    """A function that takes a run's config, LangGraph's `ServerRuntime`, both or neither."""

    function: Callable[..., Any]
    takes_runtime: tuple[bool, ...]
    """For each parameter, whether it is the runtime and not the config."""

    @classmethod
    def of(cls, function: Callable[..., Any]) -> GraphFactory:
        parameters = inspect.signature(function).parameters.values()
        # By name, since the annotation may be a string whose import is for type checkers only.
        takes_runtime = tuple("ServerRuntime" in str(each.annotation) for each in parameters)
        if len(takes_runtime) != len(set(takes_runtime)):
            raise B4Error("a graph's factory takes a config, a ServerRuntime, both or nothing.")
        return cls(function, takes_runtime)

    def call(self, config: Mapping[str, Any], runtime: object) -> Any:
        names = inspect.signature(self.function).parameters
        values = (runtime if wanted else config for wanted in self.takes_runtime)
        return self.function(**dict(zip(names, values, strict=True)))


def compiled(value: Any) -> Any:
    """The graph that a value is or builds, or None."""
    from langgraph.graph import StateGraph
    from langgraph.pregel import Pregel

    if isinstance(value, StateGraph):
        return value.compile()
    return value if isinstance(value, Pregel) else None


@asynccontextmanager
async def open_graph(
    target: Any, config: Mapping[str, Any], store: Any, context: Any = None, *, to_run: bool = True
) -> AsyncIterator[Any]:
    """A route's graph. What its factory opens stays open until the block ends."""
    if not isinstance(target, GraphFactory):
        yield target
        return
    user = config.get("configurable", {}).get(USER_KEY)
    user = user if isinstance(user, GraphUser) else None
    runtime = _server_runtime(store, user, context, to_run) if any(target.takes_runtime) else None
    async with AsyncExitStack() as stack:
        made = await asyncio.to_thread(target.call, config, runtime)
        if inspect.isawaitable(made):
            made = await made
        if isinstance(made, AbstractAsyncContextManager):
            made = await stack.enter_async_context(made)
        elif isinstance(made, AbstractContextManager):
            made = stack.enter_context(made)
        if (graph := compiled(made)) is None:
            raise B4Error(f"The graph's factory gave {type(made).__name__}, not a LangGraph graph.")
        yield graph


def _server_runtime(store: Any, user: Any, context: Any, to_run: bool) -> object:
    """`ServerRuntime` is a union of two classes, which have no public names."""
    from langgraph_sdk.runtime import _ExecutionRuntime, _ReadRuntime

    if to_run:
        return _ExecutionRuntime(
            access_context="threads.create_run", store=store, user=user, context=context
        )
    return _ReadRuntime(access_context="assistants.read", store=store, user=user)
