"""Going back to a turn or to a graph's step, and on from there in a fork."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from itertools import takewhile
from typing import Any, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Input, Label

from b4tui.console.schema_form import SchemaForm
from b4tui.console.session.console_model import ConsoleModel
from b4tui.console.threads.forking import PRESENT_FILES, WHY_NO_FORKS, NoForksError, fork_point
from b4tui.console.transcript.blocks import Block, NodeBlock, UserBlock
from b4tui.core.errors import B4Error
from b4tui.core.text import safe
from b4tui.core.text.json_text import JsonObject
from b4tui.ui.panels.run.composer import Composer
from b4tui.ui.widgets.bar import DialogKeys
from b4tui.ui.widgets.dialogs import CANCEL, Form
from b4tui.ui.widgets.form_dialog import FormDialog

_NOT_UNDONE = "The thread stays as it is, and so does all that its tools have done."


class GoBack:
    """One use of the key, on the thread that is on screen."""

    def __init__(
        self, model: ConsoleModel, settle: Callable[[], None], retry: Callable[[str], None]
    ) -> None:
        """`settle` shows the current thread. `retry` offers a retry, and says why."""
        self._services = model.services
        self._threads = model.threads
        self._origin = model.threads.current
        self._settle = settle
        self._retry = retry

    def start(self, chosen: Block | None, model: str | None = None) -> None:
        """With a `model`, even an empty one, the dialog opens on its field for the model."""
        blocks = self._origin.transcript.blocks
        earlier = [*takewhile(lambda block: block is not chosen, blocks), chosen]
        turn = max(sum(isinstance(block, UserBlock) for block in earlier) - 1, 0)
        if model is None and isinstance(chosen, NodeBlock) and chosen.checkpoint_id:
            self._services.spawn(self._from_step(turn, chosen.name, chosen.checkpoint_id))
        else:
            self._from_turn(turn, model)

    def _from_turn(self, turn: int, new_model: str | None) -> None:
        """The dialog opens before the runtime has answered, so that it gets the next key."""
        origin, turns = self._origin, self._origin.transcript.turns
        dialog = TurnDialog(
            f"Go back to turn {turn + 1:,} of {len(turns):,}",
            turns[turn].text,
            lambda text, model: self._threads.go_back(origin, turn, text, model),
            takes_model=origin.route is not None and origin.route.kind == "agent",
            model=new_model,
        )
        dialog.open(lambda _: self._settle())
        self._services.spawn(self._ask_runtime(dialog, turn))

    async def _ask_runtime(self, dialog: TurnDialog, turn: int) -> None:
        try:
            point = await self._point({"turn": turn})
        except NoForksError:
            if dialog.is_active:
                await dialog.dismiss(None)
                self._retry(f"{WHY_NO_FORKS} A retry starts again from the first message.")
        except B4Error as error:
            dialog.show_problem(str(error))
        else:
            dialog.show_model(str(point.get("model") or ""))
            if point.get("copies_sandbox"):
                dialog.show_caution(PRESENT_FILES)

    async def _from_step(self, turn: int, node: str, checkpoint_id: str) -> None:
        point = await self._point({"checkpoint_id": checkpoint_id})
        before = point.get("values") or {}

        async def fork(values: Any) -> None:
            if not isinstance(values, dict) or before.keys() - values.keys():
                raise B4Error("The state is an object that keeps its keys. Empty one with null.")
            edited = {k: value for k, value in values.items() if (k, value) not in before.items()}
            await self._threads.fork_step(self._origin, turn, checkpoint_id, edited)

        form = SchemaForm(_schema_of(before), before, partial=True)
        note = f"This is the state that {safe.line(node)} starts from. {_NOT_UNDONE}"
        if point.get("copies_sandbox"):
            note += f" {PRESENT_FILES}"
        dialog = FormDialog(f"Fork before {node}", form, note=note, verb="fork", check=fork)
        dialog.open(lambda _: self._settle())

    async def _point(self, point: JsonObject) -> JsonObject:
        return await fork_point(self._services, self._origin.thread_id or "", point)


def _schema_of(values: JsonObject) -> JsonObject:
    """A field for each key, of the kind that its value has."""
    kinds = {str: "string", bool: "boolean", int: "number", float: "number"}
    fields = {k: {"type": kinds[type(v)]} if type(v) in kinds else {} for k, v in values.items()}
    return {"type": "object", "properties": fields}


class TurnDialog(Form[bool]):
    """A turn's message and model. It stays open until the fork is made, so no text is lost."""

    DEFAULT_CSS = """
    TurnDialog Composer, TurnDialog Composer:focus {
        height: auto; min-height: 3; max-height: 35vh; margin-bottom: 1; background: $surface;
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [Binding("tab", "app.focus_next", priority=True)]

    def __init__(
        self,
        title: str,
        message: str,
        fork: Callable[[str | None, str], Awaitable[None]],
        *,
        takes_model: bool,
        model: str | None = None,
    ) -> None:
        """`fork` gets the message, or None if it was not edited, and the model or ""."""
        super().__init__()
        self._heading = title
        self._fork = fork
        self._is_forking = False
        self._composer = Composer(())
        self._message = message
        self._model = Input(model, compact=True) if takes_model else None
        self._starts_on = self._model if self._model and model is not None else self._composer
        self._problem = Label()
        self._hint = DialogKeys()

    def compose(self) -> ComposeResult:
        with self.frame(self._heading):
            note = f"A fork goes on from this message. {_NOT_UNDONE}\n"
            yield from (Label(Content.styled(note, "$foreground-muted")), self._composer)
            if self._model is not None:
                yield from (Label("Model"), self._model)
            yield from (self._problem, self._hint)

    def on_mount(self) -> None:
        self.set_focus(self._starts_on)
        self._composer.put(self._message)
        self._message = self._composer.text  # The box has its own line endings.
        self._show_keys()

    def show_model(self, model: str) -> None:
        if self._model is not None:
            self._model.placeholder = safe.line(model)

    def show_caution(self, caution: str) -> None:
        self._problem.update(Content.styled(f"{caution}\n", "$text-warning"))

    def show_problem(self, problem: str) -> None:
        self._problem.update(Content.styled(f"{safe.prose(problem)}\n", "$text-error"))

    def on_text_area_changed(self) -> None:
        self._show_keys()

    def on_descendant_focus(self) -> None:
        self._show_keys()

    def on_composer_submitted(self) -> None:
        self.action_done()

    def on_input_submitted(self) -> None:
        self.action_done()

    def action_done(self) -> None:
        if not self._is_forking:
            self._is_forking = True
            self.run_worker(self._send())

    def action_cancel(self) -> None:
        if not self._is_forking:
            super().action_cancel()

    async def _send(self) -> None:
        text = self._composer.text
        try:
            if text != self._message and not text.strip():
                raise B4Error("Write a message, or press Esc.")
            model = self._model.value.strip() if self._model is not None else ""
            await self._fork(None if text == self._message else text, model)
        except B4Error as error:
            self.show_problem(str(error))
        else:
            self.finish(True)
        finally:
            self._is_forking = False

    def _show_keys(self) -> None:
        verb = "regenerate" if self._composer.text == self._message else "send"
        other = "message" if self.focused is self._model else "model"
        model = [("Tab", other, "app.focus_next")] * (self._model is not None)
        self._hint.offer(("Enter", verb, "done"), *model, CANCEL)
