"""The former address of `PANELS`."""

from b4tui.ui.panels.base_panel import PANELS

__all__ = ["PANELS"]
