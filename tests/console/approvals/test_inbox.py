"""The Approvals and Rules panels, by keyboard."""

from b4tui.core.permissions.rule_file import RuleFile
from b4tui.core.permissions.rules import Entry
from tests.support.console import open_screen, turn
from tests.support.model_server import Reply
from tests.support.runtime import Runtime, bash, calls, connect
from tests.support.supervisor import save


def saved(app):
    return [str(entry) for entry in RuleFile(app).read().entries("saved")]


async def test_three_threads_are_cleared_from_the_inbox_as_answered(served, llm):
    llm.queue(bash("touch a"), bash("touch b", "touch c"), bash("touch d"))
    async with connect(served.address.url.rpartition(":")[2]) as http:
        for thread in "123":
            await Runtime(served.app, http).send(f"Message {thread}", thread=thread)
    async with open_screen(served) as screen:
        await screen.panel("f3")
        await screen.see("4 waiting", "Message 1", "Tab, then:")
        await screen.press("tab")
        keys = {"┃ touch a": "y", "┃ touch b": "n", "┃ touch c": "y", "┃ touch d": "n"}
        while keys:  # A card that has been answered can stay on screen for a frame.
            await screen.until(lambda: any(card in screen.text for card in keys))
            await screen.decide(keys.pop(next(card for card in keys if card in screen.text)))
        await screen.see("Nothing is waiting")
        await screen.until(lambda: len(llm.requests) == 6)
        await screen.press("left", "slash")
        await screen.submit("deny")
        await screen.see("touch b", "touch d")
        await screen.see_no("touch a")
    assert {path.name for path in served.app.workspace.iterdir()} == {"notes.txt", "a", "c"}


async def test_a_rule_is_edited_saved_found_revoked_and_the_call_asks_again(served, llm):
    llm.queue(bash("touch a"), Reply("Done."), bash("touch b"), Reply("Unasked."), bash("touch c"))
    async with open_screen(served) as screen:
        await screen.submit("go")
        await screen.see("Tab, then:")
        await screen.press("tab")
        await screen.decide("a")
        await screen.press("e", "backspace", "backspace", "enter")
        await screen.see("Save this rule?", '"touch"')
        await screen.decide("enter")
        await screen.see("Done.")
        await screen.model.threads.current.wait()
        assert not (await turn(screen.model, "again")).staged_answers.requests

        await screen.panel("f4")
        await screen.see("✓ allow")
        await screen.press("t")
        await screen.type("touch x; rm y")
        await screen.see("? unknown")
        await screen.press("escape", "d")
        await screen.see("No rules.")
        assert (await turn(screen.model, "once more")).staged_answers.requests
        await screen.press("u")
        await screen.until(lambda: saved(served.app) == ['allow bash "touch"'])


async def test_a_sweeping_rule_needs_a_second_yes(served):
    async with open_screen(served) as screen:
        await screen.panel("f4")
        await screen.see("No rules.")
        for key, expected in (("n", []), ("y", ['allow bash "python3"'])):
            await screen.press("a")
            await screen.submit("python3")
            await screen.see("Allow that much?")
            await screen.decide(key)
            await screen.until(lambda expected=expected: saved(served.app) == expected)


async def test_edits_by_others_show_live_and_a_broken_file_is_left_alone(served):
    async with open_screen(served) as screen:
        await screen.panel("f4")
        RuleFile(served.app).change(
            [Entry("allow", "bash", "git"), Entry("allow", "bash", "git log")]
        )
        await screen.see("git log", "shadowed")
        save(served.app, ".b4/permissions.json", '{\n"allow": oops}')
        await screen.see("✗ permissions.json", "Expecting")
        await screen.press("a")
        await screen.submit("ls")
        await screen.until(lambda: screen.text.count("Cannot read") == 2)
    assert "oops" in RuleFile(served.app).path.read_text()


async def test_a_write_outside_the_workspace_shows_its_diff(served, llm):
    save(served.app, "plan.txt", "keep\nold\n")
    llm.queue(calls(("writeFile", {"path": "../plan.txt", "content": "keep\nnew\n"})))
    async with open_screen(served) as screen:
        await screen.submit("go")
        await screen.see("outside the workspace", "-old", "+new")


async def test_grants_are_echoed_listed_and_never_shown(chat_app, serve_app, llm):
    save(
        chat_app,
        "b4.config.py",
        'config = {"approvals": {"grants": "required", "grantTtlMs": 90_000}}',
    )
    llm.queue(bash("touch a"))
    async with serve_app() as target, open_screen(target) as screen:
        conversation = await turn(screen.model, "go")
        await screen.panel("f3")
        await screen.press("right")
        await screen.see("expires in 1 min", "touch a")
        conversation.answer(conversation.staged_answers.requests[0], "once")
        await screen.see("answered once")
    assert (chat_app.workspace / "a").exists()
    assert not any(b"b4ag_" in file.read_bytes() for file in chat_app.console_dir.glob("journal*"))


async def test_an_expired_grant_is_explained_and_a_message_moves_on(chat_app, serve_app, llm):
    save(
        chat_app, "b4.config.py", 'config = {"approvals": {"grants": "required", "grantTtlMs": 1}}'
    )
    llm.queue(bash("touch a"), Reply("Moved on."))
    async with serve_app() as target, open_screen(target) as screen:
        conversation = await turn(screen.model, "go")
        conversation.answer(conversation.staged_answers.requests[0], "once")
        await screen.see("grant has expired")
        await conversation.wait()
        await turn(screen.model, "next")
        await screen.see("Moved on.")
    assert not (chat_app.workspace / "a").exists()
