"""Keys mean the same on a machine so busy that the console stands still between them."""

import asyncio
import time

from textual import events

from b4tui.ui.shell import key_input
from b4tui.ui.shell.textual_internals import WholePasteParser
from b4tui.ui.widgets.key_guard import PRESS_AGAIN, QUIET_S
from tests.console.approvals.test_card import asking
from tests.support.console import open_screen, turn
from tests.support.runtime import bash


async def test_text_does_not_overtake_the_key_before_it(served):
    async with open_screen(served) as screen:
        earlier = await turn(screen.model, "go")
        await screen.see("OK.")
        # The stall comes while the first key is on its way and the second waits.
        screen.app.focused.call_later(stall_once, lambda: screen.app.holding_keys)
        for key, character in (("ctrl+n", None), ("a", "a")):
            screen.app.post_message(events.Key(key, character))
        threads = screen.model.threads
        await screen.until(lambda: threads.current is not earlier)
        await screen.until(lambda: threads.current.draft or earlier.draft)
        assert (earlier.draft, threads.current.draft) == ("", "a")


async def stall_once(condition):
    while not condition():
        await asyncio.sleep(0)
    time.sleep(1.2 * key_input.LOST_KEY_S)


async def test_the_first_key_of_a_read_approves_nothing_while_the_rest_are_held_up(served, llm):
    llm.queue(bash("touch a", "touch b"))
    async with asking(served) as (screen, conversation):
        await asyncio.sleep(1.2 * QUIET_S)
        for message in WholePasteParser().feed("yes"):
            screen.app.post_message(message)
            if isinstance(message, events.Key):
                break
        await screen.until(lambda: PRESS_AGAIN in screen.text or conversation.staged_answers.staged)
        assert not conversation.staged_answers.staged
