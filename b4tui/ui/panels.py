"""The panels, in the order of their tabs."""

from __future__ import annotations

from b4tui.console.model import ConsoleModel
from b4tui.ui.panel import Panel, PanelEntry


def _run(model: ConsoleModel) -> Panel:
    from b4tui.ui.run.panel import RunPanel

    return RunPanel(model)


PANELS = (PanelEntry("Run", "f2", _run),)
