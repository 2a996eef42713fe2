"""Answering on a plain terminal, and from a script."""

import asyncio
import os
import pty
import sys

import pytest

from b4tui.cli.support import terminal_questions
from b4tui.cli.support.scripted_answers import ScriptedAnswers, send_reply
from b4tui.core.errors import B4Error
from tests.console.approvals.test_sending import logged, saved
from tests.support.console import open_model, turn
from tests.support.runtime import bash
from tests.support.waiting import eventually


@pytest.fixture
def keyboard(monkeypatch):
    """The far end of a terminal that is this process's input."""
    master, device = pty.openpty()
    with os.fdopen(master, "wb", buffering=0) as keys, os.fdopen(device) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        yield keys


async def test_the_terminal_widens_asks_twice_and_ignores_what_was_typed_ahead(
    served, llm, keyboard, monkeypatch
):
    shown = []
    monkeypatch.setattr(terminal_questions, "warn", lambda text, **_: shown.append(text))

    def questions():
        return [text for text in shown if text.endswith(": ")]

    llm.queue(bash("rm -rf build"))
    async with open_model(served) as model:
        conversation = await turn(model, "go")
        keyboard.write(b"y\n")
        asked = asyncio.create_task(
            terminal_questions.ask(conversation, conversation.staged_answers.next_request)
        )
        for number, line in enumerate(["", "s", "w", "w", "w", "s", "a", "y", "a", "yes"]):
            await eventually(lambda number=number: len(questions()) > number or asked.done())
            assert not asked.done()
            keyboard.write(f"{line}\n".encode())
        await asked
        await conversation.wait()
    assert 'Always saves allow exactBash "rm -rf build"' in shown[0]
    assert "Type yes to save it" in questions()[-1]
    assert saved(served.app) == ['allow bash "rm -rf"']


async def test_a_script_names_each_prompt_and_confirms_a_destructive_rule(served, llm):
    llm.queue(bash("rm -f a", "rm -f b"))
    async with open_model(served) as model:

        async def reply(*words, rule=None, yes=False):
            return await send_reply(model.services, ScriptedAnswers.parse(words, rule, yes=yes))

        conversation = await turn(model, "go")
        first, second = (prompt.id for prompt in conversation.staged_answers.requests)
        for words, rule, problem in [
            ((conversation.thread_id, "once"), None, "Give an answer for each prompt"),
            ((first, "once"), None, "Give an answer for each prompt"),
            ((first, "once", second, "once", "perm-1", "deny"), None, "perm-1 is not waiting"),
            ((first, "always", second, "once"), "rm", "Add --yes"),
        ]:
            with pytest.raises(B4Error, match=problem):
                await reply(*words, rule=rule)
        assert logged(served.app) == []
        assert await reply(first, "always", second, "always")
        assert sorted(saved(served.app)) == [f'allow exactBash "rm -f {name}"' for name in "ab"]

        llm.queue(bash("rm -f c"))
        model.threads.new()
        assert await reply((await turn(model, "go")).thread_id, "always", rule="rm", yes=True)
    assert 'allow bash "rm"' in saved(served.app)
