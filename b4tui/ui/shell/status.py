"""The rows above the panel: what the runtime is doing, the tabs, and what went wrong."""

from __future__ import annotations

from urllib.parse import urlsplit

from textual.content import Content
from textual.style import Style

from b4tui.console.session.console_model import ConsoleModel
from b4tui.core.app.description import AppDescription
from b4tui.core.text import safe
from b4tui.core.text.quantities import count
from b4tui.ui.panels.panel_list import PANELS
from b4tui.ui.widgets.bar import Bar, LiveText, clickable, joined

BANNER_LINES = 8

_PHASES = {
    "starting": ("◌", "$text-warning"),
    "ready": ("●", "$text-success"),
    "reloading": ("↻", "$text-warning"),
    "failed": ("✗", "$text-error"),
    "crashed": ("✗", "$text-error"),
}


class StatusLine(Bar):
    DEFAULT_CSS = "StatusLine { background: $panel; }"

    def __init__(self, model: ConsoleModel) -> None:
        super().__init__()
        self._model = model

    def sync(self) -> None:
        connection, target = self._model.connection, self._model.services.target
        status, description = connection.status, connection.description
        symbol, color = _PHASES[status.phase]
        phase = f"{symbol} {status.phase}"
        if status.phase == "ready" and target.address is None:
            phase += f" :{urlsplit(status.url or '').port}"
        elif status.phase == "reloading":
            phase += f" {safe.line(status.detail)}"
        mode = description.permissions_mode if description else ""
        route, waiting = self._model.threads.current.route, len(self._model.inbox.items)
        dropped = [s.file.path.name for s in self._model.prompt_files.states if s.over_limit]
        # The mode must not be crowded out, and the candidates' tab has their number too.
        narrow = self.screen.has_class("-narrow")
        candidates = 0 if narrow else self._model.candidates.count
        confinement = _confinement(description, narrow)
        crowded = narrow and bool(confinement[0])
        scripted = "scripted" if crowded or (narrow and waiting) else "scripted model"
        is_scripted = route and route.scripted and not (crowded and waiting)
        kind = target.app.kind if target.app and not crowded else ""
        rules = self._model.rules.state
        self.show(
            (
                ("b4tui  ", "bold $text-primary"),
                *joined(
                    (safe.line(target.name), "bold"),
                    ("attached" if target.address else "shared" if status.shared else kind, ""),
                    (phase, color),
                    (mode, "bold $text-error" if mode == "bypass" else ""),
                    confinement,
                ),
            ),
            joined(
                (scripted if is_scripted else "", "$foreground-muted"),
                ("✗ permissions.json" if rules and rules.problem else "", "bold $text-error"),
                (
                    "! revoked rule is back" if rules and rules.returned else "",
                    "bold $text-warning",
                ),
                (f"! {dropped[0]} too large, not loaded" if dropped else "", "bold $text-warning"),
                (f"! {waiting} waiting" if waiting else "", "bold $text-warning"),
                (count(candidates, "candidate") if candidates else "", "$text-accent"),
            ),
        )


def _confinement(description: AppDescription | None, narrow: bool) -> tuple[str, str]:
    """Nothing for a Node app, which has no boundary, nor in bypass mode, which says more."""
    if description is None or description.permissions_mode == "bypass":
        return "", ""
    confinement = description.confinement
    if confinement.state == "on":
        text = "confined, with network" if confinement.network else "confined"
        return "" if narrow else text, ""
    text = "cannot confine" if confinement.state == "unavailable" else "unconfined"
    return text if confinement.reason else "", "bold $text-warning"


class TabBar(Bar):
    DEFAULT_CSS = "TabBar { background: $surface; }"

    def __init__(self, model: ConsoleModel, note: str) -> None:
        super().__init__()
        self.selected = 0
        self._model = model
        self._note = safe.line(note)

    def sync(self) -> None:
        tabs: list[tuple[str, str | Style]] = []
        for index, entry in enumerate(PANELS):
            chosen = index == self.selected
            look = Style(bold=chosen, underline=chosen, dim=not chosen)
            click = clickable(f"show_panel({index})")
            title = f"{entry.title} {entry.badge(self._model) or ''}".strip()
            tabs += [(title, look + click), ("   ", "")]
        note = "" if self.screen.has_class("-narrow") else self._note
        self.show(tabs, [(note, "$foreground-muted")], keep="left")


class RuntimeBanner(LiveText):
    """Only in view while there is something to do about the runtime."""

    DEFAULT_CSS = """
    RuntimeBanner { padding: 0 1; max-height: 40%; background: $warning 15%; }
    RuntimeBanner.-error { background: $error 15%; }
    """

    def __init__(self, model: ConsoleModel) -> None:
        super().__init__()
        self._model = model

    def sync(self) -> None:
        status = self._model.connection.status
        broken = status.phase in ("failed", "crashed")
        self.display = broken or status.reload_waiting
        self.set_class(broken, "-error")
        if status.reload_waiting:
            self.show(Content("↻ Saved. The reload waits for the run to end; Ctrl+R reloads now."))
        elif broken:
            first, *rest = safe.prose(status.detail).strip().split("\n")
            detail = "\n".join([first, *rest[1 - BANNER_LINES :]])
            self.show(Content.assemble(f"✗ {detail}\n", (self._advice(), "$foreground-muted")))

    def _advice(self) -> str:
        if self._model.services.target.address is not None:
            return "Trying again every second."
        if self._model.connection.status.phase == "crashed":
            return "Ctrl+R restarts it now."
        return "Saving a fix reloads the app. Ctrl+R tries again now."
