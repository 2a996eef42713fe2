"""Panels in a tiny window, and what a failed panel leaves behind."""

import asyncio
import os
import random

import pytest
from textual import events
from textual.widgets import Label

from b4tui.console.memory.views.memory_model import MemoryModel
from b4tui.ui.panels.base_panel import PANELS
from tests.support.console import open_screen, turn
from tests.support.runtime import bash
from tests.support.waiting import eventually

ROUNDS = int(os.environ.get("B4TUI_FAULT_ROUNDS", 1))
KEYS = ("up", "down", "left", "right", "pageup", "pagedown", "home", "end", "shift+down", "tab")
KEYS += ("enter", "escape", "slash", "ctrl+up", "ctrl+t", "ctrl+f", "alt+i", "f1")
MOUSE = ([events.MouseDown, events.MouseUp], [events.MouseScrollDown], [events.MouseMove])
SIZES = ((5, 3), (1, 1), (9, 5), (3, 9), (20, 7))


@pytest.mark.parametrize("seed", range(ROUNDS))
async def test_no_key_or_click_in_a_tiny_window_is_a_fault(chat_app, served, llm, seed):
    (chat_app.workspace / "AGENTS.md").write_text("# Notes\n\nSome 文字.")
    llm.queue(bash("touch a"))
    chance = random.Random(seed)
    async with open_screen(served, size=SIZES[0]) as screen:
        app = screen.app
        app.action_quit = lambda: None  # A click may fall on its hint.

        def point(kinds, x, y):
            for kind in kinds:
                app.post_message(kind(None, x, y, 0, 0, 1, False, False, False, x, y))

        await turn(screen.model, "go")
        for width, height in (SIZES[0], chance.choice(SIZES[1:])):
            await screen.pilot.resize_terminal(width, height)
            for index in range(len(PANELS)):
                while app.screen.is_modal:
                    await app.pop_screen()
                await app.action_show_panel(index)
                await screen.pilot.pause(0)
                for _ in range(12):
                    app.post_message(events.Key(chance.choice(KEYS), None))
                    # The rows above are the tabs, which would lead to another panel.
                    place = chance.randrange(width), chance.randrange(min(2, height - 1), height)
                    point(chance.choice(MOUSE), *place)
                    await asyncio.sleep(0.005)
                await screen.until(lambda: not app.holding_keys)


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
