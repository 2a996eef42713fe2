"""The Run panel under real keys, on the real runtime."""

import threading

from tests.support.console import open_screen, turn
from tests.support.model_server import Reply
from tests.support.runtime import bash, calls


async def test_once_always_and_deny(served, llm):
    llm.queue(bash("echo once"), bash("echo kept rule"), bash("touch ran"), Reply("All settled."))
    async with open_screen(served) as screen:
        await screen.submit("go")
        for shown, keys in [("echo once", "y"), ("echo kept", ("a", "enter")), ("touch ran", "n")]:
            await screen.see("Tab, then:", f'always "{shown}')
            await screen.press("tab")
            await screen.decide(*keys)
        await screen.see("All settled.", "│ once", "│ kept rule", "⊘ runBash")
        await screen.type("next")
        await screen.see("❯ next")
    assert "echo kept" in (served.app.state_dir / "permissions.json").read_text()
    assert not (served.app.workspace / "ran").exists()


async def test_several_prompts_are_staged_and_can_be_taken_back(served, llm):
    llm.queue(bash("touch a", "touch b"), Reply("Settled."))
    async with open_screen(served, size=(80, 24)) as screen:
        await screen.submit("go")
        await screen.see("1 of 2")
        await screen.press("tab")
        await screen.decide("y")
        await screen.see("2 of 2")
        await screen.press("backspace")
        await screen.see("1 of 2")
        await screen.decide("n", "n")
        await screen.see("Settled.")
    assert [path.name for path in served.app.workspace.iterdir()] == ["notes.txt"]


async def test_a_long_call_can_be_read_to_its_end(served, llm):
    llm.queue(calls(("deploy", {"env": "word " * 900 + "\u202e" * 2})))
    async with open_screen(served, size=(80, 24)) as screen:
        await screen.submit("go")
        await screen.see("more below")
        await screen.press("tab", *["pagedown"] * 8)
        await screen.see("<U+202E>")


async def test_the_transcript_holds_still_once_scrolled(served, llm):
    release = threading.Event()

    def reply():
        yield from ({"content": f"Paragraph {number}.\n\n"} for number in range(60))
        release.wait(30)
        yield {"content": "The last words."}

    llm.queue(reply())
    async with open_screen(served) as screen:
        await screen.submit("go")
        await screen.see("Paragraph 59.")
        await screen.press("pageup")
        await screen.see("Ctrl+L latest")
        held = [line for line in screen.lines if "Paragraph" in line]
        release.set()
        await screen.see_no("running")
        assert [line[32:] for line in screen.lines if "Paragraph" in line] == [h[32:] for h in held]
        await screen.press("ctrl+l")
        await screen.see("The last words.")


async def test_calls_and_thoughts_unfold_and_copy(served, llm):
    reading = calls(("readFile", {"path": "notes.txt"})).tool_calls
    llm.queue(Reply(reasoning="first " * 40 + "LAST", tool_calls=reading), Reply("**Read** it."))
    async with open_screen(served) as screen:
        await screen.submit("go")
        await screen.see("Read it.", "240 in · 24 out")
        assert "LAST" not in screen.text
        await screen.press("ctrl+up", "c")
        assert screen.app.clipboard == "**Read** it."
        await screen.press("e")
        await screen.see("LAST", '"path": "notes.txt"')


async def test_threads_are_renamed_filtered_and_deleted(served):
    async with open_screen(served) as screen:
        for message in ("apples", "pears"):
            await screen.press("ctrl+n")
            await screen.submit(message)
            await screen.see("OK.", f"   {message}")
            await screen.see_no("running")
        await screen.press("ctrl+t", "r")
        await screen.submit("[b]plums")
        await screen.see("   [b]plums")
        await screen.press("slash")
        await screen.submit("app")
        await screen.see_no("plums")
        await screen.press("d")
        await screen.see("Delete this thread?")
        await screen.decide("y")
        await screen.see("Nothing matches.")
        await screen.press("escape")
        await screen.see("[b]plums")


async def test_a_route_with_a_segment_asks_for_it_and_takes_json(chat_app, serve_app):
    (folder := chat_app.root / "src/app/echo/[shop]").mkdir(parents=True)
    (folder / "index.py").write_text("def workflow(given):\n    return given\n")
    async with serve_app() as served, open_screen(served) as screen:
        await screen.until(lambda: screen.model.threads.routes)
        await screen.press("ctrl+o")
        await screen.submit("echo")
        await screen.see("each bracketed part")
        await screen.submit("acme")
        await screen.submit("{oops")
        await screen.see("must be JSON", "❯ {oops")
        await screen.press("ctrl+u")
        await screen.submit('{"n":1}')
        await screen.see('"shop": "acme"', '"n": 1')


async def test_help_and_the_palette_list_the_actions(served):
    async with open_screen(served, size=(80, 24)) as screen:
        await screen.press("f1")
        await screen.see("Start a new thread")
        await screen.press("escape", "ctrl+p")
        await screen.type("another route")
        await screen.see("Start a thread on another route")
        await screen.press("enter")
        await screen.see("Start a thread on a route")


async def test_a_draft_survives_a_recalled_message_being_edited_and_sent(served, llm):
    async with open_screen(served) as screen:
        await turn(screen.model, "old")
        await screen.type("draft")
        await screen.press("up", "!", "down")
        await screen.see("❯ draft")
        await screen.press("up", "enter")
        await screen.until(
            lambda: len(llm.requests) == 2 and screen.model.threads.current.draft == "draft"
        )
    assert llm.requests[-1]["messages"][-1]["content"] == "old!"


async def test_both_keys_for_a_new_line_send_nothing(served, llm):
    async with open_screen(served) as screen:
        await screen.press("a", "ctrl+j", "b", "shift+enter", "c", "enter")
        await screen.see("OK.")
    assert [request["messages"][-1]["content"] for request in llm.requests] == ["a\nb\nc"]
