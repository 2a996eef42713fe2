"""A copy out of more files than can be read at once."""

from b4tui.ui.panels.outputs import copy_dialog
from tests.support.console import attached, open_screen
from tests.support.sandboxed_app import needs_bubblewrap, sandboxed, stdout


@needs_bubblewrap
async def test_the_wait_for_the_review_is_announced(serve, llm, monkeypatch):
    monkeypatch.setattr(copy_dialog, "QUICK_FILES", 2)
    runtime = await serve(sandboxed())
    await stdout(runtime, llm, "touch one two three")
    async with open_screen(attached(runtime.http.base_url, runtime.app), thread="t") as screen:
        await screen.see("OK.")
        await screen.panel("f7")
        await screen.see("3 added")
        await screen.press("a", "c", "enter")
        await screen.see("Write 3 files on this machine?")
        await screen.decide("n")
        await screen.see("Reading 3 files.")
