"""Checking at boot that each instance in the config can do what will be asked of it."""

from __future__ import annotations

import inspect
from collections.abc import Iterable
from typing import get_args

from b4tui.core.config import Config, ConfigError
from b4tui.core.config.section import suggest
from b4tui.core.permissions.rules import Mode
from b4tui.sdk.stores import GrantStore, PermissionsStore, ThreadsStore

_SAVER_METHODS = ("get_tuple", "put", "put_writes", "delete_thread", "get_next_version")


def check_instances(config: Config) -> None:
    blocking = {
        "threadsStore": (config.threads_store, _methods(ThreadsStore)),
        "permissions.store": (config.permissions.store, _methods(PermissionsStore)),
        "approvals.grantStore": (config.approvals.grant_store, _methods(GrantStore)),
        "checkpointer": (config.checkpointer, _SAVER_METHODS),
    }
    for key, (instance, methods) in blocking.items():
        if instance is not None:
            _require_methods(key, instance, methods)
            _require_blocking(key, instance, methods)
    if config.permissions.store is not None:
        mode = getattr(config.permissions.store, "mode", None)
        if mode not in get_args(Mode):
            raise _fault(
                "permissions.store", f"its mode is {mode!r}. {suggest(mode, get_args(Mode))}"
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
    """Inheriting an empty method, from a protocol or from LangGraph's base, does not count."""
    method = getattr(instance, name, None)
    home = getattr(method, "__module__", None) or ""
    if name == "get_next_version":  # The base's own is a working default.
        return callable(method)
    return callable(method) and home not in ("b4tui.sdk.stores", "langgraph.checkpoint.base")


def _require_blocking(key: str, instance: object, methods: Iterable[str]) -> None:
    for name in methods:
        if inspect.iscoroutinefunction(getattr(instance, name)):
            raise _fault(key, f"{name} must be a plain function, not an async one.")


def _fault(key: str, problem: str) -> ConfigError:
    return ConfigError(tuple(key.split(".")), problem)
