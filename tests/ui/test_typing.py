"""Text that is being typed or pasted answers no dialog, and is not lost."""

import asyncio
import os
import sys
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st
from textual import events

from b4tui.ui.shell import textual_internals
from b4tui.ui.shell.textual_internals import PASTE_END, PASTE_START, WholePasteParser
from b4tui.ui.widgets.dialogs import TAB_FIRST, Ask, Confirm
from b4tui.ui.widgets.key_guard import WORD_GAP_S
from b4tui.ui.widgets.reading_screen import ReadingScreen
from b4tui.ui.widgets.view import View
from tests.support import terminal
from tests.support.apps import write_files
from tests.support.console import open_screen, turn
from tests.support.model_server import Reply
from tests.support.runtime import bash
from tests.support.terminal import Terminal
from tests.support.waiting import PATIENCE_S

COLOURED = "\x1b[31mFAILED\x1b[0m one\r\x1b[1;32mPASSED\x1b[m\x1b[K two\rthree \x1b[A\x1b"


def test_in_a_terminal(chat_app, llm, monkeypatch, tmp_path):
    copied = tmp_path / "copied"
    write_files(tmp_path / "bin", {"wl-copy": f"#!/bin/sh\ncat > {copied}"})
    write_files(tmp_path / "bin", {"pbcopy": "#!/bin/sh\nexit 1"})
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    monkeypatch.setenv("WAYLAND_DISPLAY", "none")
    monkeypatch.delenv("DISPLAY", raising=False)
    (tmp_path / "bin/pbcopy").chmod(0o755)
    (tmp_path / "bin/wl-copy").chmod(0o755)
    llm.queue(bash("touch ran"), Reply("Denied."), Reply("Welcome."), Reply("Pasted."))
    with Terminal("inspect", cwd=chat_app.root) as console:
        console.see("ready", "/chat")
        console.submit("go")
        console.see("Tab, then:")
        console.submit("thanks")
        console.see(TAB_FIRST)
        for key in ("d", "y", "n", "enter"):
            console.read_for(WORD_GAP_S + 0.1)
            console.send(key)
        console.read_for(0.2)
        console.send("you tooo\x7f")
        console.see("dyn", "you too ", TAB_FIRST)
        assert len(llm.requests) == 1
        console.send("tab")
        console.until(lambda: TAB_FIRST not in console.text)
        console.decide("d")
        console.see("Welcome.", "❯ dyn")
        assert llm.requests[-1]["messages"][-1]["content"] == "thanks"

        console.send(f"{PASTE_START}{COLOURED}".encode() + b" caf\xe9" + PASTE_END.encode())
        console.see("caf�")
        assert len(llm.requests) == 3
        console.send("enter")
        console.see("Pasted.")
        sent = llm.requests[-1]["messages"][-1]["content"]
        assert sent == "dyn\nyou tooFAILED one\nPASSED two\nthree ␛[A␛ caf�"

        console.send("\x1bu")
        console.see("Copied.")
        command = copied.read_text()
        assert command.startswith("curl")
        (tmp_path / "bin/wl-copy").write_text("#!/bin/sh\nexit 1")
        console.send("\x1bu")
        console.see("may not have arrived")
        console.send("\x1bs")
        console.see("b4tui-copy")
        console.send(f"{tmp_path}/saved\r")
        console.see("Wrote")
        assert (tmp_path / "saved").read_text() == command


def test_a_console_whose_input_thread_dies_does_not_exit_with_0(chat_app, monkeypatch):
    program = (
        "from b4tui.ui.shell.textual_internals import WholePasteParser as parser;"
        "parser.feed = None; from b4tui.cli import main; main()"
    )
    monkeypatch.setattr(terminal, "PROGRAM", [sys.executable, "-c", program])
    with Terminal("inspect", cwd=chat_app.root) as console:
        console.see("Approvals")
        console.send("x")
        assert console.wait_for_exit() == 1
    assert b"lost its keyboard" in console.output


async def test_a_question_that_comes_up_unasked_leaves_the_typing_where_it_was(served):
    answers = []
    async with open_screen(served) as screen:
        await screen.type("one")
        await screen.app.push_screen(Ask("A header", {"Value": ""}), answers.append)
        await screen.press(" ", "2", "enter", "3")
        await screen.until(lambda: screen.model.threads.current.draft == "one 2\n3")
        assert answers == []
        await screen.press("tab", "k", "enter")
        await screen.until(lambda: answers == [{"Value": "k"}])


async def test_a_view_that_comes_up_unasked_gives_way_to_typing(served):
    async with open_screen(served) as screen:
        await screen.app.push_screen(ReadingScreen("Compare", View()))
        for letter in "quit":
            screen.app.post_message(events.Key(letter, letter))
        await screen.see("❯ quit")


async def test_a_word_typed_at_a_list_does_not_confirm_what_its_first_letter_asks(
    served, monkeypatch
):
    # The test fires the guard's timer itself, and however slow it is, the dialog has just opened.
    timers = []
    monkeypatch.setattr(Confirm, "set_timer", lambda _, *timer: timers.append(timer))
    monkeypatch.setattr("b4tui.ui.widgets.dialogs.REPEAT_S", PATIENCE_S)
    async with open_screen(served) as screen:
        await turn(screen.model, "go")
        await screen.until(lambda: screen.model.threads.entries)
        await screen.press("ctrl+t")
        for word in ("dye", "day"):
            for letter in word:
                await screen.press(letter)
                await asyncio.sleep(WORD_GAP_S / 2)
            for seconds, judge in timers:
                assert seconds == WORD_GAP_S
                judge()
            await screen.see(TAB_FIRST)
            assert isinstance(screen.app.screen, Confirm)
            await screen.press("escape")
        assert len(timers) == 1


async def test_keys_right_behind_a_command_reach_its_dialog(served):
    async with open_screen(served) as screen:
        for key, character in (("ctrl+o", None), ("q", "q"), ("z", "z")):
            screen.app.post_message(events.Key(key, character))
        await screen.see("Start a thread", "qz")
        assert screen.model.threads.current.draft == ""


def parsed(parser, *reads):
    found = [event for read in reads if read for event in parser.feed(read)]
    typed = (event for event in found if isinstance(event, events.Key | events.Paste))
    return [event.key if isinstance(event, events.Key) else event.text for event in typed]


@given(st.lists(st.integers(0, 90), max_size=6))
def test_a_paste_is_whole_however_it_is_read(cuts):
    sent = f"a{PASTE_START}{COLOURED}{PASTE_END}\x1b[A{PASTE_START}b{PASTE_END}\r"
    cuts = [0, *sorted(cuts), len(sent)]
    reads = (sent[start:end] for start, end in pairwise(cuts))
    assert parsed(WholePasteParser(), *reads) == ["a", COLOURED, "up", "b", "enter"]


def test_a_paste_with_no_end_gives_the_keyboard_back(monkeypatch):
    parser = WholePasteParser()
    assert parsed(parser, f"{PASTE_START}cut") == [*parser.tick()] == []
    monkeypatch.setattr(textual_internals, "PASTE_STALL_S", -1)
    assert ([event.text for event in parser.tick()], parsed(parser, "a")) == (["cut"], ["a"])
