"""Retry, compare, inspect, search, export and the rest of what a thread offers."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from textual.theme import BUILTIN_THEMES

from b4tui.console.session.target import Target
from tests.support.apps import write_files
from tests.support.console import attached, open_model, open_screen, turn
from tests.support.model_server import Refusal, Reply
from tests.support.runtime import CHAT, bash, calls
from tests.support.supervisor import save
from tests.support.terminal import Terminal, run
from tests.support.waiting import eventually


def held(release):
    yield {"content": "Working."}
    release.wait(30)


def asked(llm):
    return [request["messages"][-1]["content"] for request in llm.requests]


async def test_an_edit_of_the_prompt_is_retried_and_compared(chat_app, llm):
    llm.respond = lambda request: Reply(f"I was told: {request['messages'][0]['content']}")
    async with open_screen(Target(chat_app)) as screen:
        for message in ("one", "two"):
            await turn(screen.model, message)
        entry = "src/app/chat/index.py"
        write_files(chat_app.root, {entry: CHAT[entry].replace("brief", "kind")})
        await screen.until(lambda: screen.model.connection.earlier)
        await screen.press("ctrl+y", "tab")
        await screen.see("next message")
        await screen.submit("!")
        await screen.see("before ·", "❯ two!")
        assert (
            sum("Be brief." in line and "≠" in line and "Be kind." in line for line in screen.lines)
            == 2
        )
    assert asked(llm) == ["one", "two", "one", "two!"]


async def test_a_queued_message_waits_for_the_turn_and_its_prompts(served, llm):
    llm.queue(bash("touch a"))
    async with open_screen(served) as screen:
        screen.model.threads.send("first")
        screen.model.threads.send("second")
        await screen.see("queued: second", "Tab, then:")
        await screen.press("tab")
        await screen.decide("y")
        await screen.see("❯ second")
        await screen.model.threads.current.wait()
    assert (asked(llm)[-1], (served.app.workspace / "a").exists()) == ("second", True)


@pytest.mark.parametrize("ending", ["failure", "stop", "quit"])
async def test_a_queued_message_that_is_not_sent_becomes_the_draft(served, llm, ending):
    release = threading.Event()
    llm.queue(Refusal(400, "No.") if ending == "failure" else held(release))
    async with open_model(served) as model:
        conversation = model.threads.current
        model.threads.send("first")
        model.threads.send("second")
        await eventually(lambda: llm.requests)
        if ending == "stop":
            conversation.stop()
        if ending != "quit":
            await conversation.wait()
    release.set()
    assert (asked(llm), model.services.journal.draft(conversation.thread_id)) == (
        ["first"],
        "second",
    )


async def test_a_subagents_approval_is_nested_and_on_the_timeline(chat_app, serve_app, llm):
    child = "from b4tui.sdk import Agent\nagent = Agent('openai:test', workspace_tools=['runBash'])"
    write_files(chat_app.root, {"src/app/chat/subagents/helper/index.py": child})
    llm.queue(
        calls(("task", {"subagent": "helper", "input": "x"})),
        bash("touch a"),
        Reply("Key sk-12345678 9."),
    )
    async with serve_app() as target, open_screen(target, secrets=["sk-12345678 9"]) as screen:
        await screen.submit("go")
        await screen.see("helper › runBash wants to run", "│ ! runBash")
        await screen.press("tab")
        await screen.decide("y")
        await screen.see("│ ✓ runBash", "OK.")
        await screen.press("alt+i", "right")
        await screen.see("waiting for you", "120 in")
        spans = [
            (span.kind, span.depth) for span in screen.model.threads.current.follower.trace.spans
        ]
        call = [("subagent", 0), ("tool", 1)]
        assert spans == [
            ("model", 0),
            call[0],
            ("model", 1),
            call[1],
            ("approval", 0),
            *call,
            ("model", 1),
            ("model", 0),
        ]
        await screen.press("right", "end")
        await screen.see("Key ••••••.")
        assert "12345678" not in screen.text
        await screen.press("right")
        await screen.see("messages")
        await screen.press("escape")
        await screen.see("❯ go")


async def test_text_is_found_in_the_thread_and_in_all_of_them(served, llm):
    filler = "Filler.\n\n" * 80
    llm.queue(
        calls(("readFile", {"path": "notes.txt"})), Reply(f"{filler}A Needle here.\n\n{filler}")
    )
    async with open_screen(served) as screen:
        first = (await turn(screen.model, "haystack")).thread_id
        await screen.press("ctrl+n")
        await turn(screen.model, "other")
        await screen.press("ctrl+f")
        await screen.type("needle")
        await screen.see("not found")
        await screen.press("tab")
        await screen.see("Found in 1 of 2 threads.")
        await screen.press("enter")
        await screen.see(first, "1 of 1", "A Needle here.")
        await screen.press("escape")
        await screen.see_no("1 of 1")
    command = (
        "threads",
        "search",
        "THREE",
        "--json",
        "--url",
        served.address,
        "--cwd",
        served.app.root,
    )
    [found] = json.loads((await asyncio.to_thread(run, *command)).stdout)
    assert found["thread_id"] == first


@pytest.mark.skipif(not shutil.which("curl"), reason="There is no curl on PATH")
async def test_a_thread_is_exported_and_its_request_can_be_sent_by_curl(served, llm, tmp_path):
    target = attached(served.address, served.app, ["X-Key: hunter2hunter2"])
    async with open_screen(target) as screen:
        await turn(screen.model, "it's $(here)")
        await screen.press("alt+e")
        await screen.submit(str(tmp_path / "t.json"))
        await screen.see("Wrote")
        await screen.press("alt+u")
        command = screen.app.clipboard
    assert json.loads((tmp_path / "t.json").read_text())["transcript"][0]["text"] == "it's $(here)"
    assert "hunter2" not in command
    await asyncio.to_thread(subprocess.run, f"{command} --noproxy '*'", shell=True, check=True)
    assert asked(llm) == ["it's $(here)"] * 2


async def test_every_theme_draws_and_the_look_is_remembered(chat_app, serve_app):
    write_files(chat_app.root, {"src/app/zeta/index.py": "workflow = lambda given: given"})
    async with serve_app() as target:
        async with open_screen(target, route="/zeta#workflow") as screen:
            await turn(screen.model, "{}")
            for theme in BUILTIN_THEMES:
                screen.app.theme = theme
                await screen.pilot.pause()
                screen.app.sync()
                await screen.see("❯ {}")
            await screen.press("alt+t")
        async with open_screen(target, route=None) as screen:
            await screen.see("/zeta#workflow")
            assert (screen.app.theme, "Threads" in screen.text) == (theme, False)


def test_the_editor_writes_a_message_and_alt_opens_a_panel(chat_app, monkeypatch):
    save(chat_app, "editor.sh", 'echo "From the editor" > "$1"; exit 1')
    monkeypatch.setenv("VISUAL", f"sh {chat_app.root / 'editor.sh'}")
    with Terminal(cwd=chat_app.root) as console:
        console.see("● ready")
        console.send("\x07")
        console.see("❯ From the editor")
        console.send("\x1bt")
        console.until(lambda: "Threads" not in console.text)
        console.send("\x1b2")
        console.see("Nothing is waiting")


def test_a_shell_completes_commands():
    asking = {
        "_B4TUI_COMPLETE": "complete_bash",
        "COMP_WORDS": "b4tui memory con",
        "COMP_CWORD": "2",
    }
    done = subprocess.run(
        [Path(sys.executable).with_name("b4tui")],
        env=os.environ | asking,
        capture_output=True,
        text=True,
    )
    assert done.stdout.split() == ["consolidate"]
