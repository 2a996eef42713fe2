"""What the wire lacks: a reading of the app's config, and a way to its custom stores."""

from b4tui.console.stores.app_stores import CustomStore, Stores

__all__ = ["CustomStore", "Stores"]
