"""A fault of our own, a small window, and the ways in which a console ends."""

import os
import signal
import subprocess
import sys
import termios

import psutil
import pytest

from b4tui.core.permissions.rule_file import RuleFile
from b4tui.core.permissions.rules import Entry
from b4tui.ui.panels.base_panel import PANELS
from b4tui.ui.panels.rules.panel import RulesPanel
from b4tui.ui.panels.rules.rule_table import RuleTable
from b4tui.ui.shell.textual_internals import LastingWriterThread
from tests.support.console import open_screen, turn
from tests.support.runtime import bash
from tests.support.supervisor import processes_in
from tests.support.terminal import Terminal
from tests.support.waiting import PATIENCE_S, eventually

SECRET = "hunter2hunter2"
LEAVES_THE_SCREEN = b"\x1b[?1049l"


@pytest.mark.parametrize(
    ("owner", "method"),
    [
        (RulesPanel, "sync"),
        (RuleTable, "draw"),
        (RulesPanel, "on_item_list_moved"),
        (RulesPanel, "action_add"),
    ],
)
async def test_a_fault_in_a_panel_ends_nothing_else(served, monkeypatch, owner, method):
    def fail(*_):
        raise RuntimeError(f"Broke on {SECRET}")

    RuleFile(served.app).change([Entry("allow", "bash", "git")])
    async with open_screen(served, secrets=[SECRET]) as screen:
        with monkeypatch.context() as patch:
            patch.setattr(owner, method, fail)
            await screen.pilot.press("f4")
            await eventually(lambda: screen.app.faults or "git" in screen.text)
            await screen.pilot.press("down", "a" if method == "action_add" else "up")
            await eventually(lambda: screen.app.faults)
        screen.app.faults.clear()
        await screen.panel("f9")
        await screen.see("RuntimeError: Broke on ••••••")
        await screen.panel("f4")
        await screen.see("interactive (default)")
        assert (await turn(screen.model, "go")).transcript.blocks[1].text == "OK."


@pytest.mark.parametrize("size", [(1, 1), (12, 4), (30, 8)])
async def test_every_panel_survives_a_tiny_window(served, llm, size):
    llm.queue(bash("touch a"))
    async with open_screen(served, size=size) as screen:
        await turn(screen.model, "go")
        for entry in (*PANELS[1:], PANELS[0]):
            await screen.press(entry.function_key, "right", "right", "right")
        await screen.pilot.resize_terminal(80, 24)
        await screen.see("runBash wants to run")


@pytest.mark.parametrize("ending", ["\x11", "\x03\x03", signal.SIGTERM, signal.SIGHUP])
def test_the_terminal_is_left_as_it_was_found(chat_app, ending):
    with Terminal(cwd=chat_app.root) as console:
        console.see("● ready")
        (console.send if isinstance(ending, str) else console.process.send_signal)(ending)
        assert console.wait_for_exit() == 0
        assert termios.tcgetattr(console.device)[3] & (termios.ICANON | termios.ECHO)
    assert (LEAVES_THE_SCREEN in console.output, processes_in(chat_app.root)) == (True, [])


@pytest.mark.parametrize("editing", [False, True])
def test_the_console_ends_with_its_terminal(chat_app, monkeypatch, editing):
    monkeypatch.setenv("VISUAL", "sh -c 'echo Editing; read line'")
    with Terminal(cwd=chat_app.root) as console:
        console.see("● ready")
        if editing:
            console.send("\x07")
            console.until(lambda: b"Editing" in console.output)
        console.hang_up()
        try:
            console.process.wait(PATIENCE_S)
        finally:
            console.process.kill()
    assert processes_in(chat_app.root) == []


def test_the_writer_goes_on_after_the_terminal_has_closed():
    master, device = os.openpty()
    os.close(master)
    with os.fdopen(device, "w") as terminal:
        writer = LastingWriterThread(terminal)
        writer.start()
        for _ in range(100):  # More than its queue holds.
            writer.write("a row\n")
        assert writer.is_alive()
        writer.stop()


def test_an_input_thread_that_outlives_the_app_does_not_block_the_exit():
    code = """if True:
        import os, pty
        from b4tui.ui.shell.textual_internals import ContainingApp
        os.dup2(pty.openpty()[1], 0)
        app = type("Brief", (ContainingApp,), {"on_ready": lambda self: self.exit()})()
        app.driver_class.disable_input = lambda _: None
        app.run()
    """
    subprocess.run(
        [sys.executable, "-c", code], check=True, timeout=PATIENCE_S, capture_output=True
    )


def test_ctrl_z_gives_the_terminal_back_until_it_is_continued(chat_app):
    with Terminal(cwd=chat_app.root) as console:
        console.see("● ready")
        console.send("\x1a")
        console.until(lambda: psutil.Process(console.process.pid).status() == psutil.STATUS_STOPPED)
        assert termios.tcgetattr(console.device)[3] & termios.ECHO
        console.process.send_signal(signal.SIGCONT)
        console.until(lambda: not termios.tcgetattr(console.device)[3] & termios.ECHO)
        console.submit("go")
        console.see("OK.")


def test_ctrl_c_in_the_editor_ends_only_the_editor(chat_app, monkeypatch):
    # `read` is built in: a signal that came while sh started a child could be lost.
    monkeypatch.setenv("VISUAL", """sh -c 'echo Written > "$0"; echo Editing; read line'""")
    with Terminal(cwd=chat_app.root) as console:
        console.see("● ready")
        console.send("\x07")
        console.until(lambda: b"Editing" in console.output)
        console.send("\x03")
        console.see("❯ Written")
