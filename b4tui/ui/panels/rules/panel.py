"""The Rules panel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widget import Widget

from b4tui.console.rules.rule_change_log import RuleChange
from b4tui.console.rules.rule_service import RuleService
from b4tui.console.session.console_model import ConsoleModel
from b4tui.core.permissions.rule_state import RuleState
from b4tui.core.permissions.rules import Entry
from b4tui.core.text import safe
from b4tui.core.text.quantities import count
from b4tui.ui.panels.base_panel import Panel
from b4tui.ui.panels.rules.rule_editor import RuleEditor, confirm_if_sweeping
from b4tui.ui.panels.rules.rule_table import RuleTable
from b4tui.ui.panels.rules.tester import Tester
from b4tui.ui.shell.external_editor import edit_file
from b4tui.ui.widgets.bar import LiveText, Span
from b4tui.ui.widgets.dialogs import Confirm

_MODES = {
    "interactive": "A call that no rule covers asks.",
    "non-interactive": "A call that no rule of the config covers is refused.",
    "bypass": "Everything runs, and no rule counts.",
}


class RulesPanel(Panel):
    DEFAULT_CSS = "RulesPanel > LiveText { padding: 0 1; margin-bottom: 1; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("a", "add", "add", tooltip="Add a rule"),
        Binding("e,enter", "edit", "edit", tooltip="Edit the chosen rule"),
        Binding("d,delete", "remove", "remove", tooltip="Remove the chosen rule"),
        Binding("k", "keep", "keep", tooltip="Keep a revoked rule that has come back"),
        Binding("u", "undo", "undo", tooltip="Undo the last change of rules"),
        Binding("t", "test", "test", tooltip="Test a command, a path or a tool"),
        Binding("o", "open_file", tooltip="Open permissions.json in $EDITOR", show=False),
        Binding("escape", "back", "back"),
    ]

    def __init__(self, model: ConsoleModel) -> None:
        super().__init__(model)
        self._summary = LiveText()
        self._table = RuleTable(model)
        self._tester = Tester(model)
        self._tester.display = model.rules.rule_service is not None

    def compose(self) -> ComposeResult:
        yield from (self._summary, self._table, self._tester)

    def key_groups(self) -> Sequence[tuple[str, Widget]]:
        return [("Rules", self), ("List", self._table), ("Tester", self._tester)]

    def enter(self) -> None:
        self._table.enter()

    def sync(self) -> None:
        if state := self.model.rules.state:
            self._summary.show(Content.assemble(*self._summarise(state)))
        self._table.sync()
        self._tester.sync()

    def is_idle_action(self, action: str) -> bool:
        if action in ("edit", "remove"):
            return (chosen := self._table.list.chosen) is None or chosen.source == "config"
        return action == "undo" and not self.model.rules.can_undo

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        state, chosen = self.model.rules.state, self._table.list.chosen
        if action == "back":
            return self._tester.has_focus_within
        if action == "open_file":
            return state is not None and not state.in_store
        if action == "keep":
            return state is not None and chosen in state.revoked
        if action in ("edit", "remove"):
            return chosen is not None and self._table.list.has_focus
        return state is not None

    def on_item_list_moved(self) -> None:
        self.refresh_bindings()

    def action_add(self) -> None:
        editor = RuleEditor(self.model, "Add a rule", [Entry("allow", "bash", "")])
        self.app.push_screen(editor, partial(self._save, ()))

    def action_edit(self) -> None:
        if (entry := self._table.list.chosen) and entry.source == "config":
            self.action_remove()  # It is refused, with the place to edit it.
        elif entry:
            editor = RuleEditor(self.model, "Edit the rule", [entry])
            self.app.push_screen(editor, partial(self._save, [entry]))

    def action_remove(self) -> None:
        def remove(confirmed: bool | None = True) -> None:
            if confirmed:
                self._apply(lambda rule_service: rule_service.change(remove=chosen))

        if (entry := self._table.list.chosen) is None:
            return
        chosen = [entry]
        # Without a deny rule more may run, which a stray key must not bring about.
        if entry.effect == "deny" and entry.source == "saved":
            rule = safe.revealed_line(str(entry))
            self.app.push_screen(Confirm("Remove this deny rule?", rule, "remove"), remove)
        else:
            remove()

    def action_keep(self) -> None:
        if entry := self._table.list.chosen:
            self._apply(lambda rule_service: rule_service.change(add=[entry]))

    def action_undo(self) -> None:
        self._apply(RuleService.undo)

    def action_test(self) -> None:
        self.screen.set_focus(self._tester.field)

    def action_back(self) -> None:
        self.enter()

    def action_open_file(self) -> None:
        if rule_service := self.model.rules.rule_service:
            self.model.services.spawn(edit_file(self.app, rule_service.file.path))

    def _save(self, old: Sequence[Entry], new: list[Entry] | None) -> None:
        if new is not None and new != old:
            save = partial(self._apply, lambda rule_service: rule_service.change(new, old))
            confirm_if_sweeping(self.app, self.model, new, save)

    def _apply(self, work: Callable[[RuleService], RuleChange]) -> None:
        async def apply(rule_service: RuleService) -> None:
            change = await self.model.rules.apply(partial(work, rule_service))
            self.notify(safe.revealed_line(str(change)), timeout=4)

        if rule_service := self.model.rules.rule_service:
            self.model.services.spawn(apply(rule_service))

    def _summarise(self, state: RuleState) -> list[Span]:
        mode = state.policy.mode
        spans: list[Span] = [
            (mode, "bold $text-error" if mode == "bypass" else "bold"),
            (f" ({state.mode_source})  {_MODES[mode]}", "$foreground-muted"),
        ]
        if state.problem:
            problem = safe.prose(state.problem)
            advice = "" if state.in_store else " Press o to open it in $EDITOR."
            spans.append((f"\n✗ {problem}{advice}", "$text-error"))
        if state.returned:
            returned = f"{count(len(state.returned), 'rule')} that you revoked"
            spans.append((f"\n! B4 wrote back {returned}. d removes, k keeps.", "$text-warning"))
        if state.suspension:
            spans.append((f"\n! {safe.revealed_line(state.suspension)}", "$text-warning"))
        if state.notice:
            spans.append((f"\n! {safe.prose(state.notice)}", "$text-warning"))
        return spans
