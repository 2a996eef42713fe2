"""Commands in the composer, the palette, the key bar and the top row of tabs."""

from textual import events

from b4tui.ui.panels.base_panel import PANELS
from b4tui.ui.widgets.tab_bar import counted
from tests.support.console import blocks, open_screen, turn
from tests.support.model_server import Reply
from tests.support.runtime import bash


async def test_commands_complete_and_run(served, llm, tmp_path):
    async with open_screen(served, size=(80, 24)) as screen:
        threads = screen.model.threads
        await screen.submit("/fork")
        await screen.see("/fork has nothing to act on", "not now", "❯ /fork")
        await screen.press(*["backspace"] * 5)
        first = await turn(screen.model, "one")

        await screen.type("/exp")
        await screen.see("Export as Markdown", "Enter run", "Tab complete")
        await screen.press("tab")
        await screen.submit(str(tmp_path / "a(1).md"))
        await screen.see("Export the thread")
        await screen.press("ctrl+s")
        await screen.until((tmp_path / "a(1).md").exists)

        await screen.submit("/model other-model")
        await screen.see("Go back to turn 1")
        assert screen.app.focused.value == "other-model"
        await screen.press("escape")

        await screen.submit("/NEW")
        await screen.until(lambda: threads.current is not first)
        assert (first.draft, threads.current.draft, len(blocks(first, "user"))) == ("", "", 1)


async def test_paths_pastes_and_dismissed_commands_are_messages(served, llm):
    async with open_screen(served) as screen:
        conversation = screen.model.threads.current

        async def sends(text):
            await screen.press("enter")
            await screen.until(lambda: conversation.transcript.last_message == text)
            await conversation.wait()

        for text in ("/etc/hosts is broken", "/tmp", "/run is full"):
            await screen.type(text)
            await sends(text)
        screen.app.post_message(events.Paste("/new"))
        await screen.see("❯ /new")
        await sends("/new")
        await screen.type("/log")
        await screen.press("escape")
        await sends("/log")
        await screen.press("up", "enter")
        await screen.until(lambda: len(conversation.transcript.turns) == 6)


async def test_what_is_offered_is_what_is_useful_now(served, llm):
    llm.queue(bash("touch ran"), Reply("Done."))
    async with open_screen(served, size=(80, 24)) as screen:
        await screen.see("^N new")
        assert "inspect" not in screen.text
        await screen.press("ctrl+p")
        await screen.see("❯ /new")
        assert "/export" not in screen.text
        await screen.press("escape")
        await screen.submit("go")
        await screen.see("Tab, then:", "Alt+I inspect")

        await screen.type("/")
        await screen.see("Enter run")
        assert screen.lines[-2].strip() == "❯ /"
        await screen.type("nwe")
        await screen.press("tab", "y")
        await screen.see("❯ /nwey")

        await screen.press("ctrl+p")
        await screen.see("❯ Run         Go to the prompt that waits")
        await screen.press("enter")
        await screen.see_no("Tab, then:")
        assert "Prompt" not in {action.group for action in screen.app.useful_actions()}

        await screen.press("alt+i", "f1")
        await screen.see("Close this screen")
        await screen.press("escape", "f3", "right", "right")
        await screen.see("No decisions yet")
        assert "open thread" not in screen.lines[-1]

        await screen.panel("f8")
        await screen.see("permissions.mode")
        await screen.until(lambda: screen.app.panel.view.list.items)
        kinds = [
            (row.source == "default", not row.counts) for row in screen.app.panel.view.list.items
        ]
        assert kinds == sorted(kinds)
        assert kinds[-1] == (True, True)

        badges = {"Approvals": 999, "Memory": 100_000, "Evals": 1000}
        labels = [counted(entry.title, badges.get(entry.title, 0)) for entry in PANELS]
        screen.app.query_one("Screen > TabBar").relabel(labels)
        assert all(label in screen.lines[1] for label in labels)
    assert not (served.app.workspace / "ran").exists()
