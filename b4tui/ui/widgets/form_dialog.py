"""The dialog for a `SchemaForm`. It stays open, with what was typed, until the value is good."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any, ClassVar, NamedTuple

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Label, TextArea

from b4tui.console.schema_form import FormError, FormField, SchemaForm
from b4tui.core.errors import B4Error
from b4tui.core.text import safe
from b4tui.ui.widgets.bar import DialogKeys, Span, clickable
from b4tui.ui.widgets.dialogs import Form

NAME_WIDTH = 24
CHOICES_IN_VIEW = 8
NOTE_CHARS = 600
DISCARD = "Esc again discards your changes."

_MUTED = "$foreground-muted"


class Filled(NamedTuple):
    """A form's value. It is wrapped because null is a value too."""

    value: Any


class _TextField(TextArea):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+j,shift+enter", "new_line", show=False)]

    def __init__(self, field: FormField, text: str) -> None:
        super().__init__(text, compact=True, highlight_cursor_line=False)
        self.placeholder = Content(field.hint)
        self.cursor_blink = False

    def on_mount(self) -> None:
        if self.document.line_count == 1:
            self.move_cursor(self.document.end)

    def on_key(self, event: events.Key) -> None:
        if event.key == "enter" and not self.has_class("-raw"):
            event.prevent_default()  # The dialog gets it instead.

    def action_new_line(self) -> None:
        self.replace("\n", *self.selection, maintain_selection_offset=False)


class _ChoiceField(Widget, can_focus=True):
    """The choices in a row. ← and → move, and a letter goes to the next one that starts with it."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left", "move(-1)", show=False),
        Binding("right,space", "move(1)", show=False),
    ]

    def __init__(self, field: FormField, text: str) -> None:
        super().__init__()
        self.text = text
        self._labels = field.labels if field.required and text else ["", *field.labels]
        self._unset = field.hint if field.hint.startswith("default") else "not set"

    def render(self) -> Content:
        chosen = self._labels.index(self.text)
        first = chosen - chosen % CHOICES_IN_VIEW
        spans: list[Span] = []
        for index, label in list(enumerate(self._labels))[first : first + CHOICES_IN_VIEW]:
            words = f"{'●' if index == chosen else '○'} {label or self._unset}"
            spans += [(words.replace(" ", "\N{NO-BREAK SPACE}"), clickable(str(index))), ("  ", "")]
        if len(self._labels) > CHOICES_IN_VIEW:
            spans.append((f"{chosen + 1} of {len(self._labels)}", _MUTED))
        return Content.assemble(*spans)

    def on_click(self, event: events.Click) -> None:
        if index := event.style.meta.get("action"):
            self._choose(self._labels[int(index)])

    def on_key(self, event: events.Key) -> None:
        after, letter = self._labels.index(self.text) + 1, (event.character or "").casefold()
        if event.is_printable and letter != " ":
            labels = self._labels[after:] + self._labels[:after]
            self._choose(next((x for x in labels if x.casefold().startswith(letter)), self.text))

    def action_move(self, step: int) -> None:
        self._choose(self._labels[(self._labels.index(self.text) + step) % len(self._labels)])

    def _choose(self, label: str) -> None:
        self.text = label
        self.refresh(layout=True)


class FormDialog(Form[Filled]):
    """Edits `form` in place, so a caller that keeps the form gets the typing back next time.

    `check` runs on a valid value while the dialog is open, and a `B4Error` from it shows there.
    Without `enter_submits`, only Ctrl+S ends the form. Without `kept`, Esc warns of lost changes.
    """

    AUTO_FOCUS = ".field"
    DEFAULT_CSS = """
    FormDialog VerticalScroll { height: auto; max-height: 60vh; }
    FormDialog Horizontal, FormDialog Horizontal > Vertical { height: auto; }
    FormDialog Horizontal { margin-bottom: 1; }
    FormDialog .about { color: $foreground-muted; }
    FormDialog .note { color: $foreground-muted; margin-bottom: 1; }
    FormDialog Horizontal:focus-within > Label { color: $text-accent; text-style: bold; }
    FormDialog .field, FormDialog .field:focus {
        width: 1fr; height: auto; max-height: 40vh; padding: 0 1; background: $surface;
    }
    FormDialog .field.-raw, FormDialog .field.-raw:focus { min-height: 5; max-height: 55vh; }
    FormDialog _ChoiceField.field:focus { background: $primary 25%; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+r", "switch")]

    def __init__(
        self,
        title: str,
        form: SchemaForm,
        *,
        note: str = "",
        verb: str = "send",
        check: Callable[[Any], Awaitable[None]] | None = None,
        enter_submits: bool = True,
        kept: bool = False,
    ) -> None:
        super().__init__()
        self._heading = title
        self._form = form
        self._note = note
        self._verb = verb
        self._check = check
        self._enter_submits = enter_submits
        self._kept = kept
        self._fields: dict[str, _TextField | _ChoiceField] = {}
        self._rows = VerticalScroll(can_focus=False)
        self._status = DialogKeys()
        self._warned_of: dict[str, str] | None = None
        self._checking = False

    def compose(self) -> ComposeResult:
        self._say("")
        with self.frame(self._heading):
            with self._rows:
                yield from self._new_rows()
            yield self._status

    def on_key(self, event: events.Key) -> None:
        if event.key != "enter" or self._form.raw:
            return
        event.stop()
        if self.focused is not list(self._fields.values())[-1]:
            self.focus_next()
        elif self._enter_submits:
            self.action_done()

    def action_cancel(self) -> None:
        self._take_typing()
        if self._kept or not self._form.edited or self._warned_of == self._form.texts:
            self.finish(None)
        else:
            self._warned_of = dict(self._form.texts)
            self._say(DISCARD, "$text-warning")

    async def action_switch(self) -> None:
        if not self._form.can_switch:
            return
        self._take_typing()
        try:
            self._form.switch()
        except FormError as error:
            self._show_fault(error)
            return
        await self._rows.remove_children()
        await self._rows.mount_all(self._new_rows())
        self.set_focus(next(iter(self._fields.values())))
        self._say("")

    def action_done(self) -> None:
        if self._locked or self._checking:
            return
        self._take_typing()
        try:
            value = self._form.value()
        except FormError as error:
            self._show_fault(error)
            return
        if self._check is None:
            self.finish(Filled(value))
        else:
            self._checking = True
            self.run_worker(self._finish_after(self._check(value), value))

    async def _finish_after(self, check: Awaitable[None], value: Any) -> None:
        try:
            await check
            self.finish(Filled(value))
        except B4Error as error:
            self._show_fault(error)
        finally:
            self._checking = False

    def _new_rows(self) -> list[Widget]:
        form, self._fields = self._form, {}
        names = [safe.line(field.name) + " *" * field.required for field in form.fields]
        width = min(max(map(len, names)), NAME_WIDTH) + 2
        note = Label(Content(safe.prose(self._note, NOTE_CHARS)), classes="note")
        rows: list[Widget] = [note] if self._note else []
        for field, name in zip(form.fields, names, strict=True):
            kind = _ChoiceField if field.kind == "choice" else _TextField
            box = self._fields[field.name] = kind(field, form.texts[field.name])
            box.add_class("field").set_class(form.raw, "-raw")
            label = Label(Content(name))
            label.styles.width, label.display = width, not form.raw
            about = [Label(Content(field.description), classes="about")] * bool(field.description)
            rows.append(Horizontal(label, Vertical(box, *about)))
        return rows

    def _take_typing(self) -> None:
        self._form.texts.update((name, box.text) for name, box in self._fields.items())

    def _show_fault(self, error: B4Error) -> None:
        self._say(str(error), "$text-error")
        if isinstance(error, FormError) and error.field in self._fields:
            self.set_focus(self._fields[error.field])

    def _say(self, text: str, style: str = "") -> None:
        raw, hints = self._form.raw, [("^S", self._verb, "done")]
        fields = [] if raw else self._form.fields
        if len(fields) > 1:
            hints.append(("Tab", "next", ""))
        if any(field.kind == "choice" for field in fields):
            hints.append(("←→", "choose", ""))
        if any(field.kind in ("text", "json") for field in fields):
            hints.append(("^J", "new line", ""))
        if self._form.can_switch:
            hints.append(("^R", "fields" if raw else "JSON", "switch"))
        leave = ("Esc", "close" if self._kept else "cancel", "cancel")
        self._status.offer(*hints, leave, note=safe.line(text, 400), style=style)
