"""A line between two views that can have no border of their own."""

from __future__ import annotations

from textual.widget import Widget


class Divider(Widget):
    DEFAULT_CSS = """
    Divider {
        height: 1;
        border-top: solid $foreground 15%;
        border-title-align: right;
        border-title-color: $foreground-muted;
    }
    """
