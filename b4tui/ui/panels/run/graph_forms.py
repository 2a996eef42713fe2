"""The forms of a graph's thread: its input, and its context."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from b4tui.console.schema_form import ABSENT, SchemaForm
from b4tui.console.threads.conversation import Conversation
from b4tui.console.threads.run_input import context_schema, input_schema
from b4tui.core.app.routes import Route
from b4tui.core.text.json_text import JsonObject, dump_json
from b4tui.ui.widgets.form_dialog import Filled, FormDialog

CONTEXT_NOTE = "The graph gets this as its context, from the thread's next message on."

_input_forms: WeakKeyDictionary[Conversation, tuple[JsonObject, SchemaForm, str]] = (
    WeakKeyDictionary()
)
"""Each thread's form, with its schema and the composer's text that it last took."""


def ask_input(
    conversation: Conversation, route: Route, typed: str, send: Callable[[str], None]
) -> None:
    """Ask for a run's input. The thread keeps its form, and `typed` fills its first text field."""
    schema = input_schema(route)
    if route.graph and route.graph.chat:
        message = {"messages": {"type": "string"}}
        schema = schema | {"properties": message | schema.get("properties", {}) | message}
    made_from, form, taken = _input_forms.get(conversation, (None, None, ""))
    if form is None or made_from != schema:
        # A state's schema requires even the keys that its nodes are yet to write.
        form, taken = SchemaForm(schema, partial=route.kind == "graph"), ""
    _input_forms[conversation] = schema, form, typed
    if typed.strip() and typed != taken:
        first = next((field for field in form.fields if field.kind == "text"), None)
        first = first or next((field for field in form.fields if field.kind != "choice"), None)
        form.texts.update({first.name: typed} if first else {})

    def submit(filled: Filled) -> None:
        _input_forms[conversation] = schema, form, ""
        send(dump_json(_with_message(route, filled.value)))

    dialog = FormDialog(f"Input · {route.key}", form, kept=True)
    dialog.set_locked(False)
    dialog.open(submit)


def ask_context(
    conversation: Conversation, route: Route, then: Callable[[], None], *, locked: bool
) -> None:
    def take(filled: Filled) -> None:
        conversation.new_context = filled.value
        then()

    form = SchemaForm(context_schema(route), conversation.context or ABSENT)
    dialog = FormDialog(f"Context · {route.key}", form, note=CONTEXT_NOTE, verb="set")
    dialog.set_locked(locked)
    dialog.open(take)


def _with_message(route: Route, value: Any) -> Any:
    match value:
        case {"messages": str(text)} if route.graph and route.graph.chat:
            return value | {"messages": [{"role": "user", "content": text}]}
    return value
