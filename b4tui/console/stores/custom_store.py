"""A store that the app's config names, reached through the bridge."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from b4tui.core.app.description import StoreName
from b4tui.core.errors import StoreError

if TYPE_CHECKING:
    from b4tui.console.stores.bridge_client import BridgeClient


@dataclass(frozen=True)
class CustomStore:
    """The store's methods, under B4's names and with B4's JSON shapes in either language."""

    name: StoreName
    has: Callable[[str], bool]
    _bridge: Callable[[], BridgeClient]
    close: Callable[[], None]
    """Ends the process that all the custom stores share. The next call starts another."""

    def call(self, method: str, *arguments: Any) -> Any:
        """Call a method, or raise `StoreError`. There is no retry, since it may have written."""
        if not self.has(method):
            raise StoreError(f"The app's {self.name} store has no method {method}. Add one.")
        return self._bridge().call(self.name, method, arguments)
