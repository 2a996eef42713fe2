"""The prompt card: what it says, and which keys and clicks count as an answer."""

import asyncio
import time
from contextlib import asynccontextmanager

from textual import events

from b4tui.console.approvals.request_wording import word_requests
from b4tui.core.approvals.requests import ApprovalRequest
from b4tui.ui.panels.approvals.approval_card import ApprovalCard
from b4tui.ui.widgets.key_guard import PRESS_AGAIN, QUIET_S, REPEAT_S, KeyGuard
from tests.console.approvals.test_sending import logged, saved
from tests.support.console import attached, open_model, open_screen, turn
from tests.support.model_server import Reply
from tests.support.runtime import bash, calls


@asynccontextmanager
async def asking(target):
    """A screen whose card has the focus, and the conversation that it is of."""
    async with open_screen(target) as screen:
        conversation = await turn(screen.model, "go")
        await screen.see("Tab, then:")
        await screen.press("tab")
        await screen.see_no("Tab, then:")
        yield screen, conversation


def move_on(card, conversation):
    """The card shows the next prompt, by no key of the user's."""
    conversation.answer(conversation.staged_answers.next_request, "deny")
    card.show(conversation, conversation.staged_answers.next_request)


class Timers:
    """Stands for the widget whose timer gives the next key of a paste time to arrive."""

    def __init__(self):
        self.due = []

    def set_timer(self, _delay, callback):
        self.due.append(callback)


def is_meant(before, after=(), *, key="y", shown_at=0):
    """The verdict on the last of the (key, time) pairs `before`, given those that follow it."""
    guard, timers, verdicts = KeyGuard(), Timers(), []
    for press in before:
        guard.note(*press)
    guard.decide(timers, key, shown_at, verdicts.append)
    for press in after:
        guard.note(*press)
    for callback in timers.due:
        callback()
    [verdict] = verdicts
    return verdict


def test_only_a_key_that_stands_alone_is_meant():
    assert is_meant([("x", 9), ("y", 10)])
    assert not is_meant([("y", 10)], after=[("e", 10.001)]), "the first key of a paste"
    assert not is_meant([("x", 9.95), ("y", 10)]), "the last key of a word"
    assert not is_meant([("y", 9.5), ("y", 10)]), "the first repeat of a held key"
    assert not is_meant([("y", 10)], shown_at=9.95), "a key that was on its way"
    assert not is_meant([("x", 10)]), "another key's quiet"


async def test_a_paste_that_begins_with_y_approves_nothing(served, llm):
    llm.queue(bash("touch a", "touch b"))
    async with asking(served) as (screen, conversation):
        await asyncio.sleep(1.2 * QUIET_S)
        for key in "yes":
            screen.app.post_message(events.Key(key, key))
        await screen.until(lambda: PRESS_AGAIN in screen.text or conversation.staged_answers.staged)
        assert not conversation.staged_answers.staged


async def test_the_second_click_of_a_pair_does_not_answer_the_next_prompt(served, llm, monkeypatch):
    llm.queue(bash("touch a", "touch b", "touch c"))
    async with asking(served) as (screen, conversation):
        await asyncio.sleep(REPEAT_S)
        await screen.click("y once")
        await screen.see("2 of 3")
        # However slow this machine is, the next click is within the pair.
        monkeypatch.setattr("b4tui.ui.panels.approvals.approval_card.REPEAT_S", 60)
        await screen.click("y once")
        await screen.until(lambda: PRESS_AGAIN in screen.text or "3 of 3" in screen.text)
        assert len(conversation.staged_answers.staged) == 1


async def test_an_answer_counts_only_for_what_was_shown_when_it_was_given(served, llm):
    llm.queue(bash("touch a", "touch b"))
    async with asking(served) as (screen, conversation):
        card = screen.app.query_one(ApprovalCard)
        await asyncio.sleep(1.2 * QUIET_S)
        screen.app.key_guard.note("a", time.monotonic())
        card.action_answer("a")
        move_on(card, conversation)
        await asyncio.sleep(QUIET_S)
        assert "Save this rule?" not in screen.text

        await screen.see("Tab, then:")
        await screen.press("tab")
        await screen.decide("a")
        await screen.see("Save this rule?")
        await asyncio.sleep(1.2 * QUIET_S)
        await screen.press("y")
        await asyncio.sleep(QUIET_S)
    assert logged(served.app) == []


async def test_always_starts_narrow_widens_and_asks_twice_for_what_destroys(served, llm):
    llm.queue(bash("rm -rf build"), Reply("Gone."))
    async with asking(served) as (screen, conversation):
        await screen.decide("a")
        await screen.see('allow exactBash "rm -rf build"', "→ wider")
        await screen.press("left", "right", "right", "right", "right", "left")
        await screen.see('allow bash "rm -rf"', 'first words are "rm -rf"', "← narrower")
        for verdict in "ny":
            await screen.decide("enter")
            await screen.see("Allow that much?")
            assert (saved(served.app), conversation.busy) == ([], False)
            await screen.decide(verdict)
        await screen.see("Gone.")
    assert saved(served.app) == ['allow bash "rm -rf"']
    assert logged(served.app) == [("rm -rf build", "always", ["rm -rf"])]


async def test_a_second_yes_counts_only_for_the_prompt_that_asked_for_it(served, llm):
    llm.queue(bash("rm a", "rm b"))
    async with asking(served) as (screen, conversation):
        card = screen.app.query_one(ApprovalCard)
        await screen.decide("a")
        await screen.press(*["right"] * 3)
        await screen.decide("enter")
        await screen.see("Allow that much?")
        move_on(card, conversation)
        await screen.decide("y")
        await screen.see("2 of 2")
    assert saved(served.app) == logged(served.app) == []


async def test_a_path_widens_folder_by_folder(served, llm, tmp_path):
    file = tmp_path.resolve() / "notes/a.txt"
    llm.queue(calls(("readFile", {"path": str(file)})))
    async with open_model(served) as model:
        [text] = (await turn(model, "go")).texts.values()
    patterns = [proposal.rules[0].pattern for proposal in text.proposals]
    assert patterns[:2] == [str(file), f"{file.parent}/"]
    assert (text.proposals[0].warning, bool(text.proposals[-1].warning)) == ("", True)


async def test_a_command_says_whether_it_is_confined_and_why_not(served):
    def command(id, **detail):
        detail |= {"command": "ls -l src", "suggestedPattern": "ls -l"}
        return ApprovalRequest(id, "command", detail, allow_always="reason" not in detail)

    why = "This kernel has no Landlock. Upgrade it."
    prompts = [
        command("in", confined=True),
        command("out", confined=False, reason=why),
        command("b4"),
    ]
    async with open_model(attached(served.address.url)) as model:
        no_calls = model.threads.current.transcript.calls
        inside, outside, b4 = word_requests(model.services, prompts, no_calls).values()
    assert (inside.title, inside.warning) == ("runBash wants to run, confined", "")
    assert (outside.title, outside.notes) == ("runBash wants to run, NOT confined", (why,))
    assert ("any of your files" in outside.warning, outside.proposals) == (True, ())
    [as_the_server_saves_it] = b4.proposals
    assert as_the_server_saves_it.line == 'allow bash "ls -l"'
    assert "Without a sandbox" in as_the_server_saves_it.admits


async def test_a_prompt_that_the_user_did_not_lead_to_has_no_focus(served, llm):
    llm.queue(bash("touch a", "touch b"))
    async with asking(served) as (screen, conversation):
        move_on(screen.app.query_one(ApprovalCard), conversation)
        await screen.see("2 of 2", "Tab, then:")
