"""Writing a rule, with what it would admit in view."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import ClassVar, Literal

from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Input

from b4tui.console.approvals.request_wording import word_rule
from b4tui.console.background.paged_rows import PagedRows
from b4tui.console.session.console_model import ConsoleModel
from b4tui.core.approvals.decision_log import Decision, DecisionLog
from b4tui.core.permissions.rule_wording import pattern_fault, sweep
from b4tui.core.permissions.rules import EFFECTS, KEYS, Dialect, Entry
from b4tui.core.text import safe
from b4tui.core.text.quantities import count
from b4tui.core.text.secrets import MASK
from b4tui.ui.widgets.bar import DialogKeys, LiveText, Span
from b4tui.ui.widgets.dialogs import CANCEL, Confirm, Form
from b4tui.ui.widgets.tab_bar import Chooser

SHOWN_PROMPTS = 3
SHOWN_CHARS = 68
KEYS_IN_VIEW = 6


class _KeyChooser(Chooser):
    """The row of a rule's keys. They do not all fit, so it shows those around the chosen one."""

    def show(
        self,
        left: Sequence[Span],
        right: Sequence[Span] = (),
        keep: Literal["left", "right"] = "right",
    ) -> None:
        first = max(0, min(self.index - KEYS_IN_VIEW // 2, len(left) - KEYS_IN_VIEW))
        end = first + KEYS_IN_VIEW
        before = [(" ‹", "$foreground-muted")] if first else []
        after = [("›", "$foreground-muted")] if end < len(left) else []
        super().show([*before, *left[first:end], *after], right, keep)


class RuleEditor(Form[list[Entry]]):
    """The dialog for a rule. For a request only the patterns can change, as it sets the rest."""

    AUTO_FOCUS = "Input"
    DEFAULT_CSS = """
    RuleEditor {
        .dialog { overflow-y: auto; }
        Chooser { padding: 0; }
        Chooser:last-of-type { margin-bottom: 1; }
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "app.focus_previous"),
        Binding("down", "app.focus_next"),
        Binding("enter", "done"),
    ]

    def __init__(
        self, model: ConsoleModel, title: str, entries: Sequence[Entry], *, for_prompt: bool = False
    ) -> None:
        super().__init__()
        self._model = model
        self._heading = title
        self._entries = entries
        self._for_prompt = for_prompt
        first = entries[0]
        self._effect = Chooser(EFFECTS, EFFECTS.index(first.effect))
        self._key = _KeyChooser(KEYS, KEYS.index(first.key) if first.key in KEYS else 0)
        patterns = (safe.revealed_line(entry.pattern) for entry in entries)
        self._inputs = [Input(text, compact=True, select_on_focus=False) for text in patterns]
        self._preview = LiveText()
        self._past = PagedRows(model.services, self._admitted)
        self._written = list(entries)

    def compose(self) -> ComposeResult:
        with self.frame(self._heading):
            yield from () if self._for_prompt else (self._effect, self._key)
            yield from (*self._inputs, self._preview)
            moving = [] if self._for_prompt else [("↑↓", "field", ""), ("←→", "choose", "")]
            yield DialogKeys(("Enter", "done", "done"), *moving, CANCEL)

    def sync(self) -> None:
        spans: list[Span] = []
        rules = self._model.rules
        for entry in self._written:
            if not entry.pattern:  # Saving it so still needs a second yes.
                spans.append(
                    ("Type the start of a command or path, or a name.\n", "$foreground-muted")
                )
                continue
            text = word_rule(entry.effect, entry.rule, rules.dialect)
            spans.append((f"{text.coverage}\n", ""))
            if warning := _sweep(entry, rules.dialect):
                spans.append((f"! {safe.revealed_line(warning)}\n", "bold $text-warning"))
            if fault := pattern_fault(entry, rules.dialect):
                spans.append((f"! This rule would be dead: {fault}.\n", "bold $text-warning"))
        if past := self._past.items:
            spans.append((f"\nIt would have admitted {count(len(past), 'recent prompt')}:\n", ""))
            for asked in list(dict.fromkeys(d.asked for d in past))[:SHOWN_PROMPTS]:
                spans.append((f"  {safe.revealed_line(asked, SHOWN_CHARS)}\n", "$foreground-muted"))
        self._preview.show(Content.assemble(*spans))

    def on_mount(self) -> None:
        self._read_fields()

    def on_input_changed(self) -> None:
        self._read_fields()

    def on_chooser_changed(self) -> None:
        self._read_fields()

    def on_input_submitted(self) -> None:
        self.action_done()

    def action_done(self) -> None:
        self._read_fields()
        # An edited field holds the mask itself, and the preview says so.
        if not any(MASK in entry.pattern for entry in self._written):
            self.finish(self._written)

    def _read_fields(self) -> None:
        effect, key = EFFECTS[self._effect.index], KEYS[self._key.index]
        # An exact line, once edited, could no longer admit the prompt's command.
        edited_key = "bash" if self._for_prompt and key == "exactBash" else key
        self._written = [
            # A pattern that was left alone keeps the characters that the field could not show.
            replace(entry, effect=effect, key=key)
            if field.value == safe.revealed_line(entry.pattern)
            else Entry(effect, edited_key, field.value)
            for entry, field in zip(self._entries, self._inputs, strict=True)
        ]
        self._past.refresh()
        self.sync()

    def _admitted(self, query: str, limit: int) -> list[Decision]:
        log, state = DecisionLog(self._model.services.journal.file), self._model.rules.state
        allows = [e.rule for e in self._written if e.effect == "allow" and e.pattern]
        return log.admitted_by(allows, state.policy) if state and allows else []


def confirm_if_sweeping(
    app: App[None], model: ConsoleModel, entries: Sequence[Entry], save: Callable[[], None]
) -> None:
    for entry in entries:
        if warning := _sweep(entry, model.rules.dialect):
            lines = (safe.revealed_line(text) for text in (str(entry), warning))
            question = Confirm("Allow that much?", "\n\n".join(lines), "save it anyway")
            app.push_screen(question, lambda confirmed: save() if confirmed else None)
            return
    save()


def _sweep(entry: Entry, dialect: Dialect) -> str:
    return sweep(entry.rule, dialect) if entry.effect == "allow" else ""
