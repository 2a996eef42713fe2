"""The Config panel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widget import Widget

from b4tui.console.config.config_model import LiveConfig
from b4tui.console.session.console_model import ConsoleModel
from b4tui.core.text import safe
from b4tui.core.text.quantities import count
from b4tui.ui.panels.base_panel import TabbedPanel
from b4tui.ui.panels.config.tools_view import ToolsView
from b4tui.ui.panels.config.views import EnvView, FindingsView, RoutesView, SettingsView
from b4tui.ui.shell.external_editor import edit_file
from b4tui.ui.widgets.bar import LiveText
from b4tui.ui.widgets.tab_bar import counted

RELOAD_ROWS = 3


class ConfigPanel(TabbedPanel):
    DEFAULT_CSS = "ConfigPanel > LiveText { dock: bottom; padding: 0 1; background: $boost; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("e", "edit", "edit", tooltip="Open the config in $EDITOR")
    ]

    def __init__(self, model: ConsoleModel) -> None:
        self._config = LiveConfig(model.services, model.rules)
        kinds = (SettingsView, FindingsView, RoutesView, EnvView)
        super().__init__(model, [*(kind(model, self._config) for kind in kinds), ToolsView(model)])
        self._last_reload = LiveText()

    def titles(self) -> list[str]:
        return [
            "Settings",
            counted("Findings", len(self._config.findings)),
            "Routes",
            "Env",
            "Tools",
        ]

    def compose(self) -> ComposeResult:
        yield from (*super().compose(), self._last_reload)

    def key_groups(self) -> Sequence[tuple[str, Widget]]:
        return [("Config", self), ("List", self.view)]

    def sync(self) -> None:
        self._config.keep_current()
        cause = self.model.connection.reload_cause
        self._last_reload.display = bool(cause)
        self._last_reload.show(_reload_note(cause, self._config.changes, self.app.size.width - 2))
        super().sync()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return action != "edit" or self.model.services.target.app is not None

    def action_edit(self) -> None:
        self.model.services.spawn(
            edit_file(self.app, self.model.services.target.local_app.config_file)
        )


def _reload_note(cause: str, changes: Sequence[str], width: int) -> Content:
    """What the last reload changed. If that takes too many rows, it ends with how much it was."""
    width, muted = max(width, 1), "$foreground-muted"
    changed = safe.line("; ".join(changes), width * (RELOAD_ROWS + 1))
    heading = f"Last reload ({safe.line(cause)}): "
    rows = Content.assemble((heading, muted), changed or "no setting or route changed").wrap(width)
    if len(rows) > RELOAD_ROWS:
        mark = Content.styled(f"… {count(len(changes), 'change')} in all", muted)
        last = rows[RELOAD_ROWS - 1].rstrip().truncate(max(width - mark.cell_length, 0))
        rows[RELOAD_ROWS - 1 :] = [last + mark]
    return Content("\n").join(rows)
