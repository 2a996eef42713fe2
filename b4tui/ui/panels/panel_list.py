"""The panels, in the order of their tabs."""

from __future__ import annotations

from b4tui.ui.panels.base_panel import PanelEntry

PANELS = (
    PanelEntry("Run", "f2", "run"),
    PanelEntry("Approvals", "f3", "approvals", lambda model: len(model.inbox.items)),
    PanelEntry("Rules", "f4", "rules"),
    PanelEntry("Memory", "f5", "memory", lambda model: model.candidates.count),
    PanelEntry("Context", "f6", "context"),
    PanelEntry("Outputs", "f7", "outputs"),
    PanelEntry("Config", "f8", "config"),
    PanelEntry("Log", "f9", "log"),
)
