"""What an app asks for that a LangGraph server cannot do. Does not import LangChain."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from b4tui.core.app.findings import Finding
from b4tui.runtime.loading.app_loader import LoadedApp
from b4tui.runtime.loading.route_loader import LoadedRoute


def langsmith_findings(loaded: LoadedApp) -> tuple[Finding, ...]:
    """An error for each guard that would be lost, and a warning for each convenience."""
    return (
        *(Finding("error", *refusal, "B4_E1005") for refusal in _refusals(loaded)),
        *(Finding("warning", *loss) for loss in _losses(loaded)),
    )


def _refusals(loaded: LoadedApp) -> Iterator[tuple[str, str]]:
    hooks, config = loaded.hooks, loaded.config
    if hooks.middleware:
        yield hooks.middleware.file, "a LangGraph server would not call it."
    if hooks.policy and not (hooks.auth and hooks.policy.file == hooks.auth.file):
        yield hooks.policy.file, "a LangGraph server only keeps each thread to its creator."
    if config.sandbox:
        yield "sandbox", "a LangGraph server has none, so commands would run on the server itself."
    if config.approvals.grants != "off":
        yield "approvals.grants", "a LangGraph server resumes a thread without a grant."
    for route in (each.route for each in loaded.routes if each.route.kind == "graph"):
        if route.dynamic_segments:
            yield route.id, "a LangGraph server gives a graph no dynamic segments."
        if hooks.keeps_apart("store"):
            problem = (
                "a LangGraph server gives a graph one store for all users. If the graph keeps "
                'them apart itself, or uses none, add "store" to `shared` in src/auth.py.'
            )
            yield route.id, problem
    if _have_memory(loaded.routes) and config.memory.store is None:
        yield "memory.store", "is not set, and a LangGraph server's disk would lose the memories."
    if _have_memory(loaded.routes) and "app" not in config.app_dir.split("/"):
        problem = "memory's namespaces would change with the app's path. Name the folder app."
        yield "appDir", problem


def _losses(loaded: LoadedApp) -> Iterator[tuple[str, str]]:
    config = loaded.config
    own = {
        "checkpointer": config.checkpointer is not None,
        "threadsStore": config.threads_store is not None,
        "server.cors": config.server.cors is not None,
        "server.agui": bool(config.server.agui.model_fields_set),
    }
    for key in (key for key, is_set in own.items() if is_set):
        yield key, "is not used on a LangGraph server, which has its own threads and endpoints."


def _have_memory(routes: Iterable[LoadedRoute]) -> bool:
    return any(each.memory or _have_memory(each.subagents.values()) for each in routes)
