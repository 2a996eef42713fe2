"""What the wire lacks: a reading of the app's config, and a way to its custom stores."""

from b4tui.console.stores.stores import CustomStore, Stores
from b4tui.core.reading import AppReading

__all__ = ["AppReading", "CustomStore", "Stores"]
