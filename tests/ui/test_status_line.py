"""The status line in a narrow window."""

from dataclasses import replace
from types import SimpleNamespace

from tests.support.console import open_screen, turn
from tests.support.runtime import bash


async def test_its_wording_follows_a_resize(served):
    async with open_screen(served) as screen:
        await screen.see("ready", "/chat")
        screen.model.candidates = SimpleNamespace(count=3)
        screen.model.services.changed.emit()
        await screen.see("3 candidates")
        # A screen below a dialog is not given the class of its new width.
        await screen.press("f1")
        await screen.pilot.resize_terminal(80, 24)
        await screen.see_no("3 candidates")
        await screen.press("escape")
        await screen.pilot.resize_terminal(120, 40)
        await screen.see("3 candidates")


async def test_a_waiting_prompt_does_not_crowd_out_the_warning(chat_app, serve_app, llm):
    chat_app.config_file.write_text("config = {'env': 'workspace/keys'}")
    llm.queue(bash("touch a"))
    async with (
        serve_app() as target,
        open_screen(replace(target, title="support-desk-of-the-north"), size=(80, 24)) as screen,
    ):
        await turn(screen.model, "go")
        await screen.see("! 1 waiting", "interactive · cannot confine")
        assert screen.lines[0].startswith(" support-desk")
        assert "● ready" in screen.lines[0]


async def test_a_long_name_does_not_crowd_out_the_mode(served):
    async with open_screen(replace(served, title="support-desk-" * 6), size=(80, 24)) as screen:
        await screen.see("● ready", "interactive")
