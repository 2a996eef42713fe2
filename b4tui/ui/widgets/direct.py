"""Painting a widget's rows past Textual's compositor, which is a third of what a stream costs."""

from __future__ import annotations

from textual._compositor import LayoutUpdate
from textual.geometry import Region
from textual.widget import Widget


def paint_directly(widget: Widget, rows: Region) -> bool:
    """False if something may cover the widget, and then only the compositor knows what shows."""
    app, screen = widget.app, widget.screen
    place = rows.translate(widget.region.offset)
    if app.screen is not screen or app._notifications or app._batch_count:
        return False
    if not screen.region.contains_region(place):
        return False
    app._display(screen, LayoutUpdate([[row] for row in widget.render_lines(rows)], place))
    return True
