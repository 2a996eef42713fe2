import pytest

from tests.support.console import open_screen, turn
from tests.support.model_server import Reply
from tests.support.runtime import bash, calls
from tests.support.supervisor import save


@pytest.fixture
def notes(chat_app):
    path = chat_app.workspace / "AGENTS.md"
    path.write_bytes(b"# Notes\r\n")
    return path


async def start_editing(screen, text):
    await screen.panel("f6")
    await screen.see("9 B of 64 KiB")
    await screen.press("e")
    await screen.type(text)
    await screen.see("unsaved edit")


@pytest.mark.parametrize(
    ("key", "kept", "other"),
    [("m", b"mine# Notes\r\n", b"theirs"), ("t", b"theirs", b"mine# Notes\r\n")],
)
async def test_when_the_agent_writes_during_an_edit_neither_text_is_lost(
    notes, served, llm, key, kept, other
):
    llm.queue(calls(("writeFile", {"path": "AGENTS.md", "content": "theirs"})))
    async with open_screen(served) as screen:
        await start_editing(screen, "mine")
        thread = (await turn(screen.model, "go")).thread_id
        await screen.see("6 B of 64 KiB")
        await screen.panel("f2")
        await screen.see("Rewrote AGENTS.md")
        await screen.panel("f6")
        await screen.press("ctrl+s")
        await screen.see("+theirs", "+mine# Notes")
        await screen.press("tab")
        await screen.decide(key)
        await screen.see_no("unsaved edit")
        assert notes.read_bytes() == kept

        await screen.press("right")
        await screen.see(f"during a run {thread}", "first seen")
        # The newest version can arrive after the list, whose cursor then stays where it was.
        await screen.until(lambda: screen.text.count("workspace/AGENTS.md") == 3)
        await screen.press("home", "u" if key == "m" else "r")
        await screen.decide("y")
        await screen.until(lambda: notes.read_bytes() == other)


async def test_an_unsaved_edit_outlasts_the_console(notes, served):
    async with open_screen(served) as screen:
        await start_editing(screen, "mine")
    async with open_screen(served) as screen:
        await screen.panel("f6")
        await screen.see("unsaved edit")
        await screen.press("ctrl+s")
        await screen.until(lambda: notes.read_bytes() == b"mine# Notes\r\n")


async def test_a_missing_file_is_created_and_one_over_its_limit_is_called_out(served):
    async with open_screen(served) as screen:
        await screen.panel("f6")
        await screen.see("src/app/chat/memory.md")
        await screen.press("down", "e")
        await screen.type("Fact")
        await screen.press("ctrl+s")
        await screen.see("4 B of 32 KiB")
        await screen.press("right", "right")
        await screen.see("The route's own prompt")  # An empty list would drop the keys.
        await screen.press("down", "down", "down")
        await screen.see("# Route Memory", "Fact")
        save(served.app, "src/app/chat/memory.md", "x" * 32_769)
        await screen.see("memory.md too large, not loaded", "exceeds 32 KiB")


async def test_a_change_to_read_only_notes_is_a_warning(chat_app, notes, serve_app, llm):
    save(
        chat_app,
        "b4.config.py",
        'config = {"agentsMd": {"writable": False}, "permissions": {"mode": "bypass"}}',
    )
    llm.queue(bash("echo sneaky > AGENTS.md"))
    async with serve_app() as target, open_screen(target) as screen:
        await screen.see("● ready")
        await screen.submit("go")
        await screen.see("meant to be read-only")


async def test_a_summary_is_shown_and_its_turns_are_marked(chat_app, serve_app, llm):
    save(
        chat_app,
        "b4.config.py",
        'config = {"summarization": {"enabled": True, "maxTokens": 1, "keepRecentTurns": 1}}',
    )
    llm.queue(Reply("One."), Reply("They said *first*."))
    async with serve_app() as target:
        async with open_screen(target) as screen:
            await turn(screen.model, "first")
            thread = (await turn(screen.model, "second")).thread_id
            await screen.see("only in a summary")
        async with open_screen(target, thread=thread) as screen:
            await screen.see("second")
            assert screen.text.count("only in a summary") == 1
            await screen.panel("f6")
            await screen.press("left")
            await screen.see("first 2 messages (1 turn)", "They said first.")


async def test_a_file_that_is_not_utf8_is_not_opened_for_editing(notes, served):
    notes.write_bytes(b"Caf\xe9")
    async with open_screen(served) as screen:
        await screen.panel("f6")
        await screen.see("4 B of 64 KiB")
        await screen.press("e")
        await screen.see("an edit would damage it")
