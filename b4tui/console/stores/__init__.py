"""What the wire lacks: a summary of the app's config, and its stores, in files or custom."""

from b4tui.console.stores.app_stores import Stores
from b4tui.console.stores.custom_store import CustomStore

__all__ = ["CustomStore", "Stores"]
