"""The rows above the panel: the status line, and the runtime's banner."""

from __future__ import annotations

from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from rich.cells import cell_len
from textual.app import App
from textual.content import Content

from b4tui.core.text import safe
from b4tui.core.text.quantities import count
from b4tui.ui.key_names import with_user_keys
from b4tui.ui.widgets.bar import Bar, LiveText, Span, joined

if TYPE_CHECKING:
    from b4tui.console.session.console_model import ConsoleModel
    from b4tui.core.app.description import AppDescription

BANNER_LINES = 8
NARROW_BELOW = 100

_WARNING = "bold $text-warning"
_PROGRAM = "b4tui  ", "bold $text-primary"
_MEND_ROUTE = "Saving a fix reloads the app. Threads are kept, and any other route works."
_PHASES = {
    "starting": ("◌", "$text-warning"),
    "ready": ("●", "$text-success"),
    "reloading": ("↻", "$text-warning"),
    "failed": ("✗", "$text-error"),
    "crashed": ("✗", "$text-error"),
}


def is_narrow(app: App[None]) -> bool:
    """Whether the window is narrow. The screen's `-narrow` class would lag behind a resize."""
    return app.size.width < NARROW_BELOW


def opening_status(name: str) -> list[Span]:
    """The status line of the first frame, which has no model to ask."""
    return [_PROGRAM, (safe.line(name), "bold")]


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
        has_agents = not target.traits.lists_graphs
        mode = description.permissions_mode if description and has_agents else ""
        route, waiting = self._model.threads.current.route, len(self._model.inbox.items)
        dropped = [s.file.path.name for s in self._model.prompt_files.states if s.over_limit]
        # The mode must not be crowded out, and the candidates' tab has their number too.
        narrow = is_narrow(self.app)
        candidates = 0 if narrow else self._model.candidates.count
        confinement = _confinement(description, narrow)
        crowded = narrow and bool(confinement[0])
        scripted = "scripted" if crowded or (narrow and waiting) else "scripted model"
        is_scripted = route and route.scripted and not (crowded and waiting)
        kind = target.app.kind if target.app and not crowded else ""
        rules, identity = self._model.rules.state, connection.headers.identity
        left = [
            (safe.line(target.name), "bold"),
            ("attached" if target.address else "shared" if status.shared else kind, ""),
            (phase, color),
            (f"as {safe.line(identity)}" if identity else "", "bold $text-accent"),
            (mode, "bold $text-error" if mode == "bypass" else ""),
            confinement,
        ]
        rules_name = "permissions.store" if rules and rules.in_store else "permissions.json"
        right = joined(
            (scripted if is_scripted else "", "$foreground-muted"),
            (f"✗ {rules_name}" if rules and rules.problem else "", "bold $text-error"),
            ("! revoked rule is back" if rules and rules.returned else "", _WARNING),
            (f"! {dropped[0]} too large, not loaded" if dropped else "", _WARNING),
            (f"! {waiting} waiting" if waiting else "", _WARNING),
            (count(candidates, "candidate") if candidates else "", "$text-accent"),
        )
        whole = [_PROGRAM, *joined(*left)]
        room = self.app.size.width - self.gutter.width - (_cells(right) + 2 if right else 0)
        too_long = (mode or confinement[0] or identity) and _cells(whole) > room
        self.show(_shortened(left, room) if too_long else whole, right)


def _shortened(parts: list[tuple[str, str]], room: int) -> list[Span]:
    """The parts, cut from the start until they fit, so that the last two stay whole."""
    while (over := _cells(joined(*parts)) - room) > 0 and len(parts) > 2:
        (text, style), *parts = parts
        if (width := cell_len(text) - over) > 1:
            return joined((Content(text).truncate(width, ellipsis=True).plain, style), *parts)
    return joined(*parts)


def _cells(spans: list[Span]) -> int:
    return sum(cell_len(text) for text, _ in spans)


def _confinement(description: AppDescription | None, narrow: bool) -> tuple[str, str]:
    """The label for confinement. A Node app has none, and bypass mode has its own warning."""
    if description is not None and description.config.get("sandbox"):
        return "" if narrow else "sandboxed", ""  # Each thread states its own limits.
    if description is None or description.permissions_mode == "bypass":
        return "", ""
    confinement = description.confinement
    if confinement.state == "on":
        text = "confined, with network" if confinement.network else "confined"
        return "" if narrow else text, ""
    text = "cannot confine" if confinement.state == "unavailable" else "unconfined"
    return text if confinement.reason else "", _WARNING


class RuntimeBanner(LiveText):
    """What is wrong with the runtime, and what to do. It is hidden while all is well."""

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
        rows = [Content(f"! {status.debug_warning}")] if status.debug_port else []
        if status.reload_waiting:
            advice = with_user_keys("Ctrl+R reloads now.")
            rows += [Content(f"↻ Saved. The reload waits for the run to end; {advice}")]
        elif broken:
            first, *rest = safe.prose(status.detail).strip().split("\n")
            detail = "\n".join([first, *rest[1 - BANNER_LINES :]])
            rows += [Content.assemble(f"✗ {detail}\n", (self._advice(), "$foreground-muted"))]
        elif faults := self._route_faults():
            broken = True
            rows += [Content.assemble(f"{faults}\n", (_MEND_ROUTE, "$foreground-muted"))]
        self.display = bool(rows)
        self.set_class(broken, "-error")
        self.show(Content("\n").join(rows))

    def _route_faults(self) -> str:
        """Each fault once, with the routes that it stops. An attached server has its own files."""
        description = self._model.connection.description
        if description is None or self._model.services.target.address is not None:
            return ""
        stopped: dict[str, list[str]] = {}
        for route in description.broken_routes:
            stopped.setdefault(route.fault, []).append(route.id)
        text = "\n".join(
            f"✗ {', '.join(ids)} cannot run. {fault}" for fault, ids in stopped.items()
        )
        return "\n".join(safe.prose(text).splitlines()[:BANNER_LINES])

    def _advice(self) -> str:
        if self._model.services.target.address is not None:
            return "Trying again every second."
        if self._model.connection.status.phase == "crashed":
            return with_user_keys("Ctrl+R restarts it now.")
        return with_user_keys("Saving a fix reloads the app. Ctrl+R tries again now.")
