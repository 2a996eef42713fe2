"""Choosing, saving and removing the identity that the console calls as."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine, Mapping
from functools import partial

from textual.app import App

from b4tui.console.session.console_model import ConsoleModel
from b4tui.console.session.identities import SavedIdentity
from b4tui.ui.shell.header_dialog import HeaderDialog, IdentityDialog
from b4tui.ui.widgets.dialogs import Confirm
from b4tui.ui.widgets.picker import Choice, Picker

Step = Callable[[], Coroutine[None, None, None]]


async def ask_who_calls(app: App[None], model: ConsoleModel, *, refused: bool) -> None:
    """Offer the saved identities. With none, ask for the first, or after a 401 for a header."""
    saved = await asyncio.to_thread(model.connection.headers.identities)
    if app.screen.is_modal:
        return
    if refused and not saved:
        HeaderDialog(model, refused=True).open(lambda _: None)
    elif not saved:
        await _ask_for_new(model, saved)
    else:
        title = "The runtime answered 401. Call as" if refused else "Call as"
        Picker(title, _choices(model, saved)).open(partial(_take, model))


def _choices(model: ConsoleModel, saved: Mapping[str, SavedIdentity]) -> list[Choice[Step]]:
    now, call_as = model.connection.headers.identity, model.threads.call_as
    choices: list[Choice[Step]] = [
        Choice(partial(call_as, name), "", name, ", ".join(each.header_names), name == now)
        for name, each in saved.items()
    ]
    return [
        *choices,
        Choice(partial(call_as, ""), "", "No identity", "lists every thread", not now),
        Choice(partial(_ask_for_new, model, saved), "", "Save an identity…"),
        Choice(partial(_ask_to_remove, model, saved), "", "Remove an identity…"),
    ]


async def _ask_for_new(model: ConsoleModel, saved: Mapping[str, SavedIdentity]) -> None:
    used = [name for identity in saved.values() for name in identity.header_names]
    IdentityDialog(model, used[-1] if used else "Authorization").open(lambda _: None)


async def _ask_to_remove(model: ConsoleModel, saved: Mapping[str, SavedIdentity]) -> None:
    async def remove(name: str) -> None:
        if name == model.connection.headers.identity:
            await model.threads.call_as("")
        await asyncio.to_thread(model.connection.headers.remove_identity, name)

    def confirm(name: str) -> None:
        question = Confirm(
            "Remove this identity?", f"{name}\n\nIts saved headers go for good.", "remove"
        )
        question.set_locked(False)
        question.open(lambda _: model.services.spawn(remove(name)))

    picker = Picker("Remove an identity", [Choice(name, "", name) for name in saved])
    picker.set_locked(False)
    picker.open(confirm)


def _take(model: ConsoleModel, step: Step) -> None:
    model.services.spawn(step())
