"""A LangGraph store of which each user sees only a part of their own."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable
from copy import copy
from typing import Any
from urllib.parse import quote

from langgraph.store.base import (
    BaseStore,
    Item,
    ListNamespacesOp,
    MatchCondition,
    Op,
    Result,
    SearchOp,
)

from b4tui.core.errors import StoreError
from b4tui.runtime.auth.caller import current_caller


class UserStore(BaseStore):
    """Puts `user=ID` before each namespace, and takes it off each result."""

    supports_ttl = True

    def __init__(self, whole: BaseStore) -> None:
        self.ttl_config = whole.ttl_config
        self.before_use: Callable[[], None] = lambda: None
        """Raises if the store must not be used. It may block."""
        self._whole = whole

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        self.before_use()
        if (principal := current_caller().principal) is None:
            raise StoreError(
                "The store is each user's own, and this code runs for no user. Use it in the "
                'run\'s own thread or context, or add "store" to `shared` in src/auth.py.'
            )
        # A dot separates labels, and `quote` has already taken care of the wildcard.
        label = "user=" + quote(principal.id, safe="@").replace(".", "%2E")
        return [_without_label(r) for r in self._whole.batch([_under(label, op) for op in ops])]

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, ops)


def _under(label: str, op: Op) -> Op:
    if isinstance(op, SearchOp):
        return op._replace(namespace_prefix=(label, *op.namespace_prefix))
    if not isinstance(op, ListNamespacesOp):
        return op._replace(namespace=(label, *op.namespace))
    conditions = (
        MatchCondition(kind, (label if kind == "prefix" else "*", *path))
        for kind, path in op.match_conditions or ()
    )
    return op._replace(
        match_conditions=(MatchCondition("prefix", (label,)), *conditions),
        max_depth=None if op.max_depth is None else op.max_depth + 1,
    )


def _without_label(result: Any) -> Any:
    if isinstance(result, list):
        return [_without_label(each) for each in result]
    if isinstance(result, Item):
        result = copy(result)  # A store in memory gives out the item that it keeps.
        result.namespace = result.namespace[1:]
    return result[1:] if isinstance(result, tuple) else result
