"""A click answers only what was under the pointer when it was aimed."""

import asyncio
from unittest import mock

from textual import events

from b4tui.ui.widgets.dialogs import Confirm
from b4tui.ui.widgets.key_guard import PRESS_AGAIN, REPEAT_S
from tests.support.console import open_screen
from tests.support.model_server import Reply
from tests.support.runtime import bash
from tests.support.waiting import PATIENCE_S


def mouse(screen, kind, place):
    screen.app.post_message(kind(None, *place, 0, 0, 1, False, False, False))


async def click_just_after_a_shift(screen, hint):
    before = screen.place_of(hint)
    screen.app.notify(f"Two\nrows for {hint[-3:]}.", timeout=60)
    await screen.until(lambda: screen.place_of(hint) != before)
    # However slow this machine is, the click comes just after.
    with mock.patch("b4tui.ui.widgets.bar.REPEAT_S", PATIENCE_S):
        for kind in (events.MouseDown, events.MouseUp):
            mouse(screen, kind, screen.place_of(hint))
        await screen.see(PRESS_AGAIN)


async def test_neither_a_notice_nor_the_focus_moves_an_answer_under_a_click(served, llm):
    llm.queue(bash("touch ran"), Reply("Settled."))
    async with open_screen(served) as screen:
        await screen.submit("go")
        await screen.see("Tab, then:")
        answers = []
        question = Confirm("Sure?", "It is for good.", "do it")
        question.open(answers.append)
        await screen.see("y do it")
        await click_just_after_a_shift(screen, "y do it")
        assert not answers
        await screen.press("escape")

        await screen.see("Tab, then:")
        await asyncio.sleep(REPEAT_S)
        place = screen.place_of("Tab, then:")
        mouse(screen, events.MouseDown, place)
        await screen.until(lambda: screen.place_of("y once") == place)
        mouse(screen, events.MouseUp, place)
        await screen.pilot.pause()

        await click_just_after_a_shift(screen, "y once")
        await asyncio.sleep(REPEAT_S)
        await screen.click("n deny")
        await screen.see("Settled.")
    assert not (served.app.workspace / "ran").exists()
