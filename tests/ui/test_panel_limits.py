"""Clicks on a panel, and what a failed panel leaves behind."""

import asyncio
from unittest import mock

from textual import events
from textual.widgets import Label

from b4tui.console.memory.views.memory_model import MemoryModel
from b4tui.ui.panels.base_panel import TabbedPanel
from b4tui.ui.widgets.reading_screen import ReadingScreen
from b4tui.ui.widgets.view import View
from tests.support.console import open_screen
from tests.support.waiting import eventually


async def test_a_click_on_a_views_tab_opens_it(served):
    async with open_screen(served) as screen:
        await screen.panel("f6")
        await screen.click("Summary")
        await screen.see("[Summary]")


async def test_a_click_on_a_widget_that_was_just_removed_is_dropped(served):
    async with open_screen(served) as screen:
        label = Label("Going")
        await screen.app.panel.mount(label, before=0)
        await screen.see("Going")
        x, y = screen.place_of("Going")
        with screen.app.batch_update():  # No layout comes between.
            await label.remove()
            await screen.app.on_event(events.MouseDown(None, x, y, 0, 0, 1, *[False] * 3, x, y))


async def test_late_work_of_a_closed_screen_ends_nothing(served):
    async with open_screen(served) as screen:
        app, label = screen.app, Label()

        async def close_and(work):
            app.pop_screen()
            await eventually(lambda: not app.screen.is_modal)
            work()

        await app.push_screen(ReadingScreen("Closing", View(label)))
        label.call_later(close_and, lambda: 1 / 0)
        await eventually(lambda: app.faults or app.crash)
        assert (app.crash, type(app.faults.pop())) == (None, ZeroDivisionError)

        panel = TabbedPanel(screen.model, [View(), View()])
        panel.titles = lambda: ["One", "Two"]
        await app.push_screen(ReadingScreen("Closing", panel))
        await app.pop_screen()
        panel.mount = mock.AsyncMock()  # A widget that is being removed mounts nothing.
        panel.enter = lambda: panel.view.screen
        await panel.action_show_view(1)

    await app.on_event(events.Key("x", "x"))  # The console itself has closed by now.


async def test_a_frame_leaves_alone_a_screen_that_has_no_widgets_yet(served):
    async with open_screen(served) as screen:
        view = View()
        view.sync = lambda: view.screen
        opening = screen.app.push_screen(ReadingScreen("Opening", view))
        screen.app.sync()
        await opening
        await screen.see("Opening")


async def test_a_replaced_panel_leaves_no_loop_and_no_listener(served):
    def left_running():
        loops = [t for t in asyncio.all_tasks() if t.get_coro().cr_code is MemoryModel.run.__code__]
        return len(loops), len(screen.model.connection.logged._listeners)

    async with open_screen(served) as screen:
        before = left_running()
        for key in ("f5", "f9"):
            await screen.panel(key)
            assert left_running() != before
            screen.app.panel.call_later(lambda: 1 / 0)
            await eventually(lambda: screen.app.faults)
            screen.app.faults.clear()
            await screen.until(lambda: left_running() == before)
