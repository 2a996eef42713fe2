"""Asking for a header that the runtime demands, for this console or for a saved identity."""

from __future__ import annotations

import asyncio
from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Label

from b4tui.console.session.console_model import ConsoleModel
from b4tui.core.errors import B4Error
from b4tui.core.text import safe
from b4tui.ui.key_names import with_user_keys
from b4tui.ui.widgets.dialogs import Ask

NAME = "Header"
VALUE = "Its value, which is not saved"
IDENTITY = "Name"
SAVED_VALUE = "Its value, which is saved in a file that only you can read"
VARIABLE = "Or the env variable that holds it, whose name is remembered"
# A few keys that arrive together also come as a paste.
SHORTEST_PASTED_VALUE = 8


class HeaderForm(Ask):
    """A form with a header's value in the field `secret`. It stays open until it is accepted."""

    def __init__(
        self, model: ConsoleModel, title: str, fields: dict[str, str], note: str, *, secret: str
    ) -> None:
        super().__init__(title, fields, note)
        self._model = model
        self._secret = self._inputs[secret]
        self._secret.password = True
        self._secret.id = "value"
        self._inputs[VARIABLE].placeholder = "API_TOKEN, or Bearer $API_TOKEN"

    async def apply(self, *fields: str) -> None:
        raise NotImplementedError

    def intercept(self, event: events.Key | events.Paste) -> bool:
        """Take a line pasted before Tab as the value, or the draft would save a secret to disk."""
        pasted = event.text.strip() if isinstance(event, events.Paste) else ""
        if self._locked and len(pasted) >= SHORTEST_PASTED_VALUE and "\n" not in pasted:
            self._secret.insert_text_at_cursor(pasted)
            return True
        return super().intercept(event)

    def action_done(self) -> None:
        self._model.services.spawn(self._submit())

    async def _submit(self) -> None:
        fields = {label: field.value.strip() for label, field in self._inputs.items()}
        try:
            await self.apply(*fields.values())
        except B4Error as error:
            if self.is_active:
                problem = Content.styled(f"{safe.prose(str(error))}\n", "$text-error")
                self.query(Label).first().update(problem)
            return
        self.finish(fields)


class HeaderDialog(HeaderForm):
    AUTO_FOCUS = "#value"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("alt+a", "save_identity", priority=True, id="as")
    ]

    def __init__(self, model: ConsoleModel, *, refused: bool) -> None:
        name = next(reversed(list(model.connection.sent_headers)), "Authorization")
        why = "The runtime answered 401: it wants credentials. " if refused else ""
        note = (
            f"{why}This header goes with every request. With no value or variable, it is dropped. "
        ) + with_user_keys("Alt+A saves it as an identity, to switch between users.")
        fields = {NAME: name, VALUE: "", VARIABLE: ""}
        super().__init__(model, "Request header", fields, note, secret=VALUE)

    async def apply(self, *fields: str) -> None:
        await self._model.connection.change_header(*fields)
        self._model.threads.current.load()

    def action_save_identity(self) -> None:
        if self.is_active:
            self.finish(None)
            typed = (field.value for field in self._inputs.values())
            IdentityDialog(self._model, *typed).open(lambda _: None)


class IdentityDialog(HeaderForm):
    def __init__(
        self, model: ConsoleModel, header: str, value: str = "", variable: str = ""
    ) -> None:
        note = "To add or change a header of an identity, give its name again."
        fields = {IDENTITY: "", NAME: header, SAVED_VALUE: value, VARIABLE: variable}
        super().__init__(model, "Save an identity", fields, note, secret=SAVED_VALUE)
        self.set_locked(False)  # The user has just asked for it.

    async def apply(self, *fields: str) -> None:
        await asyncio.to_thread(self._model.connection.headers.save_identity, *fields)
        await self._model.threads.call_as(fields[0])
