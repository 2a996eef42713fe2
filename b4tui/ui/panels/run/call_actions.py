"""What can be done with a tool call: open the line where it failed, or make one by hand."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from b4tui.console.schema_form import SchemaForm
from b4tui.console.threads.hand_calls import call_by_hand, callable_tool, require_parameters
from b4tui.core.app.routes import Route
from b4tui.core.errors import B4Error
from b4tui.protocol.diagnostics import Diagnostics
from b4tui.ui.panels.base_panel import OpenThread
from b4tui.ui.shell.base_app import ModelApp
from b4tui.ui.shell.external_editor import edit_file
from b4tui.ui.widgets.form_dialog import Filled, FormDialog

_REALLY_RUNS = "This really runs the tool, under the same rules as a model's call."


async def open_failed_line(app: ModelApp, failure: Diagnostics) -> None:
    root = app.model.services.target.local_app.root
    await edit_file(app, await asyncio.to_thread(_file_in, root, failure.file), failure.line)


async def offer_call(app: ModelApp, route: Route, name: str, arguments: Any = None) -> None:
    """Open the tool's form. The call is made in a new thread, which is then shown."""
    threads, screen = app.model.threads, app.screen
    parameters: Mapping[str, str] = threads.current.parameters
    tool = await callable_tool(app.model.services, route, name)
    require_parameters(route, parameters, "Choose the route in Run first, which asks for it.")

    def call(filled: Filled) -> None:
        threads.new(route, parameters)
        call_by_hand(threads.current, name, filled.value)
        app.post_message(OpenThread(None))

    if app.screen is screen:
        form = SchemaForm(tool.parameters, arguments if isinstance(arguments, dict) else {})
        note = f"{_REALLY_RUNS}\n{tool.description}"
        FormDialog(f"Call {name}", form, note=note, verb="call", enter_submits=False).open(call)


def _file_in(root: Path, name: str) -> Path:
    """The name comes from a server, so it must not lead out of the app."""
    file = root / name
    if ".." in file.parts or not file.is_relative_to(root) or not file.is_file():
        raise B4Error(f"This app has no file {name}.")
    return file
