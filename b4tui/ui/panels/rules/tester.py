"""What a command, a path or a tool would get, answered as it is typed."""

from __future__ import annotations

from typing import ClassVar, NamedTuple

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Input

from b4tui.console.background.paged_rows import PagedRows
from b4tui.console.session.console_model import ConsoleModel
from b4tui.core.permissions.rule_state import RuleState, explain
from b4tui.core.permissions.rules import KEYS, LINE_KEYS
from b4tui.core.text import safe
from b4tui.ui.widgets.bar import Bar, LiveText, clickable

_LOOKS = {"allow": ("✓", "success"), "deny": ("⊘", "error"), "unknown": ("?", "warning")}
_EXAMPLES = {
    "bash": "a command",
    "hostBash": "a command that asks to run unconfined",
    "memory": "a namespace, then |",
    "tool": "a tool's name",
    "subagent": '["/route","name"]',
    "clientTool": "a tool's name",
}


class _Outcome(NamedTuple):
    decision: str
    lines: list[str]


class Tester(Widget):
    DEFAULT_CSS = """
    Tester {
        height: 4;
        border-top: solid $foreground 15%;
        Horizontal { height: 1; }
        Bar { width: 19; }
        Input { width: 1fr; margin-right: 1; background: $surface; }
        LiveText { padding: 0 1; }
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down", "step(1)", "next kind", tooltip="Test the next kind of call"),
        Binding("up", "step(-1)", show=False),
    ]

    def __init__(self, model: ConsoleModel) -> None:
        super().__init__()
        self.field = Input(compact=True)
        self.field.cursor_blink = False
        self._model = model
        # A command is tested as `bash`, whether a `bash` or an `exactBash` rule admits it.
        untested = ("exactBash",) if model.services.target.traits.guards_access else LINE_KEYS
        self._keys = [key for key in KEYS if key not in untested]
        self._key = self._keys[0]
        self._label = Bar()
        self._answer = LiveText()
        self._outcome = PagedRows(model.services, self._test)
        self._tested: RuleState | None = None

    def compose(self) -> ComposeResult:
        yield from (Horizontal(self._label, self.field), self._answer)

    def sync(self) -> None:
        if self._tested is not self._model.rules.state:
            self._tested = self._model.rules.state
            self._outcome.refresh()
        self._label.show([("Test ", "bold"), (f"{self._key} ↕", clickable("step(1)"))])
        self.field.placeholder = f"Type {_EXAMPLES.get(self._key, 'a path, from the workspace')}"
        words = Content.styled(self._outcome.problem, "$text-error")
        for decision, lines in self._outcome.items:
            mark, role = _LOOKS[decision]
            reason = safe.revealed_line(" ".join(f"{line.rstrip('.')}." for line in lines))
            words = Content.assemble((f"{mark} {decision}  ", f"bold $text-{role}"), reason)
        self._answer.show(words)

    def action_step(self, step: int) -> None:
        self._key = self._keys[(self._keys.index(self._key) + step) % len(self._keys)]
        self._outcome.refresh()
        self.sync()

    def on_input_changed(self, event: Input.Changed) -> None:
        self._outcome.filter(event.value)

    def _test(self, text: str, limit: int) -> list[_Outcome]:
        rule_service, state, key = (
            self._model.rules.rule_service,
            self._model.rules.state,
            self._key,
        )
        if not (text and rule_service and state):
            return []
        verdict = rule_service.test(state, key, text)
        return [_Outcome(verdict.decision, explain(verdict, key, state))]
