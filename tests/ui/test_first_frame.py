"""The console is usable from its first frame, before the model has been imported."""

import subprocess
import sys
import threading
from contextlib import asynccontextmanager
from importlib import import_module

import pytest
from textual import events

from b4tui.core.errors import B4Error
from b4tui.ui.shell.app import ConsoleApp
from tests.support.b4_server import B4Server
from tests.support.console import Screen, attached
from tests.support.waiting import eventually


class LoadingScreen(Screen):
    def __init__(self, app, pilot):
        self.app, self.pilot = app, pilot


@asynccontextmanager
async def loading(monkeypatch, url, route="/chat"):
    """A console that stays at its first frame until the event is set."""
    go_on = threading.Event()
    monkeypatch.setenv("COLUMNS", "120")
    monkeypatch.setattr(
        "b4tui.ui.shell.app.import_module", lambda name: go_on.wait(10) and import_module(name)
    )
    app = ConsoleApp(attached(url), route)
    try:
        async with app.run_test(size=(120, 40)) as pilot:
            yield LoadingScreen(app, pilot), go_on
    finally:
        go_on.set()
        await app.close_model()


@pytest.fixture
def url():
    with B4Server() as server:
        yield server.url


async def test_early_keys_are_echoed_and_then_reach_the_console_in_order(monkeypatch, url):
    async with loading(monkeypatch, url) as (screen, go_on):
        await screen.see("[Run]", "for commands")
        await screen.pilot.press("h", "x", "backspace", "i")
        screen.app.post_message(events.Paste(" [b]\x1b[31mthere"))
        await screen.see("❯ hi [b]there")
        echoed_at = screen.place_of("hi [b]")
        await screen.pilot.click(offset=screen.place_of("Config"))
        await screen.pilot.press("home", "O")
        assert "thereO" not in screen.text

        go_on.set()
        await screen.see("ready", "Ohi [b]there")
        assert screen.app.model.threads.current.draft == "Ohi [b]there"
        assert "[Run]" in screen.text
        assert screen.place_of("Ohi") == echoed_at


async def test_an_early_panel_key_opens_its_panel(monkeypatch, url):
    async with loading(monkeypatch, url) as (screen, go_on):
        await screen.pilot.press("f9")
        go_on.set()
        await screen.see("[Log]")


async def test_a_console_that_ends_at_its_first_frame_ends_cleanly(monkeypatch, url):
    async with loading(monkeypatch, url) as (screen, _):
        await screen.pilot.resize_terminal(80, 24)
        await screen.pilot.pause(0.05)
        screen.app.exit()
    assert screen.app.crash is None


async def test_a_fault_while_loading_ends_the_console_with_that_fault(monkeypatch, url):
    def refuse(*_):
        raise B4Error("No model.")

    monkeypatch.setattr("b4tui.console.session.console_model.ConsoleModel", refuse)
    async with loading(monkeypatch, url) as (screen, go_on):
        go_on.set()
        await eventually(lambda: screen.app.crash)
    assert str(screen.app.crash) == "No model."


def test_slow_imports_stay_off_the_ui_thread():
    script = (
        "import sys, b4tui.cli.commands.inspect, b4tui.ui.shell.app; print(*sys.modules);"
        "import b4tui.ui.panels.run.panel, b4tui.ui.panels.config.panel, httpx;"
        "import b4tui.ui.panels.inspect.inspector;"
        "print(*sys.modules)"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    first_frame, config_panel = (set(line.split()) for line in run.stdout.splitlines())
    late = {"b4tui.console.stores", "b4tui.protocol", "textual.widgets._text_area", "httpx"}
    assert not first_frame & late
    assert late <= config_panel
    assert not config_panel & {"pydantic", "click", "b4tui.console.memory.record_sources"}
