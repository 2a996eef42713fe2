"""What is worked out from a message, kept for as long as the message lives."""

from __future__ import annotations

import weakref
from typing import Generic, TypeVar

from langchain_core.messages import BaseMessage

T = TypeVar("T")


class MessageCache(Generic[T]):
    """Values by the identity of a message that nobody changes, such as one of an agent's history.

    A message cannot be hashed, so a `WeakKeyDictionary` will not do. A value must not refer to its
    message, or neither would ever be freed.
    """

    def __init__(self) -> None:
        self._entries: dict[int, tuple[object, T, object]] = {}

    def get(self, message: BaseMessage, variant: object = None) -> T | None:
        """The value, if it was kept for an equal `variant`: whatever else it depends on."""
        entry = self._entries.get(id(message))
        return entry[1] if entry and entry[0] == variant else None

    def keep(self, message: BaseMessage, value: T, variant: object = None) -> T:
        key, forget = id(message), self._entries.pop
        self._entries[key] = variant, value, weakref.ref(message, lambda _: forget(key, None))
        return value
