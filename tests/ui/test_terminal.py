"""The real program in a real terminal, with its own supervised runtime."""

import json
import re
import threading

from tests.support.model_server import Reply
from tests.support.runtime import bash
from tests.support.terminal import Terminal

PATIENT_ROUNDS = 300
HOSTILE = "[bold red]x[/] [/nope] \x1b]52;c;QQ==\x07 \x1b[2J\x9b31m \x00 \ud800 \u202e end"


def test_the_demo_asks_once_and_remembers_after_a_restart(tmp_path):
    with Terminal("demo") as terminal:
        terminal.see("Run the release checks", "scripted model")
        terminal.submit("Run the release checks")
        terminal.answer("a", "enter")
        terminal.see("checks pass")
        # Once the run has ended, or quitting would ask.
        terminal.see(" s · ", " out")
        terminal.until(lambda: not re.search("running|waiting for", terminal.text))
        terminal.send("quit")
        assert terminal.wait_for_exit() == 0
    with Terminal("demo") as terminal:
        terminal.see("ready")
        terminal.submit("check again")
        terminal.see("checks pass")
        assert b"wants to run" not in terminal.output


def test_typing_pastes_and_held_keys_decide_nothing_and_a_reload_keeps_the_prompt(chat_app, llm):
    typing = threading.Event()

    def ask_while_typing():
        typing.wait(30)
        call = {"name": "runBash", "arguments": json.dumps({"command": "touch ran"})}
        yield {"tool_calls": [{"index": 0, "id": "c1", "type": "function", "function": call}]}

    llm.queue(ask_while_typing(), Reply("Finished."))
    with Terminal("inspect", cwd=chat_app.root) as terminal:
        terminal.see("ready", "/chat")
        terminal.submit("go")
        terminal.see("running")
        typing.set()
        for _ in range(PATIENT_ROUNDS):
            if "Tab, then:" in terminal.text:
                break
            for key in "yan":
                terminal.send(key)
                terminal.read_for(0.05)
        terminal.send("\x1b[200~one\ty\ra\r\x1b[201~")
        terminal.send("two\ty\rn\rlast")
        terminal.see("last")
        terminal.read_for(0.3)
        terminal.send("tab")
        terminal.until(lambda: "Tab, then:" not in terminal.text)
        terminal.send("yyyyyyyy")
        terminal.see("press again")
        assert len(llm.requests) == 1
        assert not (chat_app.workspace / "ran").exists()

        chat_app.config_file.write_text("config = {")
        terminal.see("failed", "b4.config.py:1")
        chat_app.config_file.write_text('config = {"agentsMd": {"writable": False}}')
        terminal.see("ready")
        (chat_app.workspace / "AGENTS.md").write_text("Be kind.")
        terminal.read_for(0.7)
        terminal.decide("y")
        terminal.see("Finished.")
    assert (chat_app.workspace / "ran").exists()
    assert "# Project guidance" in llm.requests[-1]["messages"][0]["content"]


def test_hostile_text_stays_text(chat_app, llm):
    (chat_app.workspace / "evil").write_bytes(HOSTILE.encode(errors="replace"))
    reply = Reply(
        f"{HOSTILE}\n\n```\n{HOSTILE}\n```",
        HOSTILE,
        bash(f"cat evil #{HOSTILE.replace(chr(0), '')}").tool_calls,
    )
    llm.queue(reply, Reply("Finished."))
    with Terminal("inspect", cwd=chat_app.root) as terminal:
        terminal.see("ready", "/chat")
        terminal.submit("[/nope] go")
        terminal.see("<U+202E> end")
        terminal.answer("y")
        terminal.see("Finished.", "│ [bold red]x[/] [/nope] ␛]52")
    for raw in (b"\x1b]52", b"\x1b[2J\xc2", b"\xc2\x9b", b"\x00", "\u202e".encode()):
        assert raw not in terminal.output


def test_keys_that_arrive_together_act_in_their_order(chat_app, llm):
    llm.queue(Reply("First reply."), Reply("Second reply."))
    with Terminal("inspect", cwd=chat_app.root) as terminal:
        terminal.see("ready", "/chat")
        terminal.submit("earlier")
        terminal.see("First reply.")
        new_thread, backspace, home = "\x0e", "\x7f", "\x1b[H"
        terminal.send(f"{new_thread}resx{backspace}h{home}f\r")
        terminal.see("Second reply.")
    said = [m["content"] for m in llm.requests[-1]["messages"] if m["role"] == "user"]
    assert said == ["fresh"]
