"""Checking at boot that each instance in the config can do what will be asked of it."""

from __future__ import annotations

import inspect
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, get_args

from b4tui.core.config import Config, ConfigError
from b4tui.core.memory.store import MemoryStore
from b4tui.core.permissions.rules import Mode
from b4tui.core.text.suggestion import suggest
from b4tui.runtime.memory.app_memory import takes_principal
from b4tui.sdk.backends import ExecBackend, FilesystemBackend
from b4tui.sdk.stores import ClientToolCallStore, GrantStore, PermissionsStore, ThreadsStore

# The base saver is not imported, since loading an app must not need LangGraph.
_SAVER_BASE_MODULE = "langgraph.checkpoint.base"
_SAVER_METHODS = ("get_tuple", "put", "put_writes", "delete_thread")
_PROTOCOLS = (
    ThreadsStore,
    PermissionsStore,
    GrantStore,
    ClientToolCallStore,
    MemoryStore,
    FilesystemBackend,
    ExecBackend,
)


def check_instances(config: Config) -> None:
    vector = config.memory.vector
    blocking = {
        "threadsStore": (config.threads_store, _methods(ThreadsStore)),
        "permissions.store": (config.permissions.store, _methods(PermissionsStore)),
        "approvals.grantStore": (config.approvals.grant_store, _methods(GrantStore)),
        "server.agui.clientToolStore": (
            config.server.agui.client_tool_store,
            _methods(ClientToolCallStore),
        ),
        "memory.store": (config.memory.store, _methods(MemoryStore)),
        "memory.vector.embedder": (vector and vector.embedder, ("embed_documents", "embed_query")),
        "checkpointer": (config.checkpointer, _SAVER_METHODS),
        "backends.filesystem": (config.backends.filesystem, _methods(FilesystemBackend)),
    }
    for key, (instance, methods) in blocking.items():
        if instance is not None:
            _require_methods(key, instance, methods)
            _require_blocking(key, instance, methods)
    if config.backends.exec is not None:
        _require_methods("backends.exec", config.backends.exec, _methods(ExecBackend))
    if config.permissions.store is not None:
        mode, modes = getattr(config.permissions.store, "mode", None), get_args(Mode)
        if mode not in modes:
            raise _fault("permissions.store", f"its mode is {mode!r}. {suggest(mode, modes)}")
    resolve = config.memory.resolve_scope
    optional = {"principal": None} if takes_principal(resolve) else {}
    _require_callable("memory.resolveScope", resolve, route_path="", app_root="", **optional)
    settings = config.summarization
    _require_callable("summarization.tokenCounter", settings.token_counter, "text")
    _require_callable(
        "summarization.summarize", settings.summarize, messages=[], model="", previous_summary=None
    )


def _methods(protocol: type) -> list[str]:
    members = vars(protocol).items()
    return [name for name, value in members if inspect.isfunction(value) and name[0] != "_"]


def _require_methods(key: str, instance: object, methods: Iterable[str]) -> None:
    if isinstance(instance, type):
        raise _fault(key, f"must be an instance, such as {instance.__name__}(), not a class.")
    if missing := [name for name in methods if not _implements(instance, name)]:
        raise _fault(key, f"{type(instance).__name__} lacks {', '.join(missing)}.")


def _implements(instance: object, name: str) -> bool:
    """Whether the method is implemented. An empty one from a protocol or base does not count."""
    method = getattr(instance, name, None)
    function = getattr(method, "__func__", method)
    return (
        callable(method)
        and getattr(function, "__module__", None) != _SAVER_BASE_MODULE
        and all(function is not vars(protocol).get(name) for protocol in _PROTOCOLS)
    )


def _require_blocking(key: str, instance: object, methods: Iterable[str]) -> None:
    for name in methods:
        if inspect.iscoroutinefunction(getattr(instance, name)):
            raise _fault(key, f"{name} must be a plain function, not an async one.")


def _require_callable(key: str, function: Any, *args: str, **kwargs: object) -> None:
    try:
        if function is not None:
            with suppress(ValueError):  # Some built-in functions have no signature.
                inspect.signature(function).bind(*args, **kwargs)
    except TypeError:
        raise _fault(key, f"must be a function of ({', '.join([*args, *kwargs])}).") from None


def _fault(key: str, problem: str) -> ConfigError:
    return ConfigError(tuple(key.split(".")), problem)
