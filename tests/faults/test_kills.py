"""The runtime, the bridge or the console is killed at a random moment of each turn."""

import asyncio
import os
import random
import sqlite3
import threading
import time
from contextlib import ExitStack, closing, suppress

import psutil
import pytest

from b4tui.console.session.target import Target
from b4tui.core.memory.sqlite.sqlite_store import SqliteMemoryStore
from b4tui.core.permissions.rule_file import RuleFile
from b4tui.core.text.secrets import Secrets
from b4tui.core.threads.thread_store import SqliteThreadStore
from b4tui.supervisor.process.ports import is_healthy
from b4tui.supervisor.sharing.ownership_lock import OwnershipLock
from b4tui.ui.widgets.key_guard import QUIET_S
from tests.support.apps import write_files
from tests.support.console import answer, attached, blocks, open_model, turn
from tests.support.memory import MEMORY_FILE
from tests.support.model_server import Reply, ToolCall, deltas_of
from tests.support.supervisor import processes_in
from tests.support.terminal import Terminal
from tests.support.waiting import wait_until

ROUNDS = int(os.environ.get("B4TUI_FAULT_ROUNDS", 4))
ROUNDS_IN_AN_APP = 25
VICTIMS = ("runtime", "console", "bridge")
TURN_S = 2.0
FILES = {
    # A custom store keeps a bridge alive.
    "b4.config.py": """
        from pathlib import Path
        from b4tui.core.app.folder import App
        from b4tui.core.memory.sqlite.sqlite_store import SqliteMemoryStore
        store = SqliteMemoryStore(App(Path(__file__).parent))
        config = {"memory": {"store": store}, "approvals": {"grants": "required"}}
    """,
    "src/app/chat/memory.py": MEMORY_FILE,
    "workspace/log.sh": 'echo "$1" >> ran; sleep 0.1',
}


def respond(request):
    """Remembers the message, asks to log it, and then finishes."""
    messages = request["messages"]
    name = next(m["content"] for m in reversed(messages) if m["role"] == "user")
    if messages[-1]["role"] == "tool" or name == "again":
        reply = Reply(f"{'word ' * 20}Finished {name}.")
    else:
        data = {"subject": name, "predicate": "is", "value": "seen"}
        calls = [
            ToolCall("remember", {"data": data}),
            ToolCall("runBash", {"command": f"./log.sh {name}"}),
        ]
        reply = Reply("word " * 20, tool_calls=calls)
    for delta in deltas_of(reply, len(messages)):
        time.sleep(0.005)
        yield delta


class Story:
    """What a user has done and seen in one app, and so may count on."""

    def __init__(self, app, stack):
        self.app, self.stack = app, stack
        self.approved, self.finished, self.rules, self.memories = set(), set(), set(), set()
        self.open_console()

    def open_console(self):
        self.console = self.stack.enter_context(Terminal(cwd=self.app.root))
        self.console.see("● ready")

    def find(self, victim):
        if victim == "console":
            return psutil.Process(self.console.process.pid)
        module = "b4tui.runtime.process." + {"runtime": "preload", "bridge": "bridge"}[victim]
        for process in processes_in(self.app.root):
            with suppress(psutil.Error):
                words = process.cmdline()
                ours = module in words and "b4tui.supervisor.process.guardian" not in words
                if ours and (victim == "bridge" or process.net_connections()):
                    return process
        return None

    def play(self, name, keys, killed):
        """Take the turn as far as it goes before the kill."""

        def reaches(condition):
            self.console.until(lambda: killed.is_set() or condition())
            return not killed.is_set()

        console = self.console
        console.send("enter")
        if not reaches(lambda: "Tab, then:" in console.text):
            return
        self.memories.add(name)
        console.send("tab")
        self.approved |= set() if keys == ["n"] else {name}
        for key in keys:
            console.read_for(2 * QUIET_S)
            console.send(key)
        if reaches(lambda: f"Finished {name}" in console.text and "● running" not in console.text):
            self.finished.add(name)
            self.rules |= {f"./log.sh {name}"} if "a" in keys else set()

    def round(self, name, victim, keys, delay):
        self.console.send("\x0e")
        self.console.see("new thread")
        self.console.send("\x15")  # A message that was not sent has come back.
        self.console.see("❯ Message")
        self.console.read_for(QUIET_S)
        self.console.send(f"\x1b[200~{name}\x1b[201~")
        self.console.see(f"❯ {name}")
        journal = Target(self.app).journal(Secrets())
        self.console.until(lambda: journal.draft("") == name and self.find(victim))
        killed, before = threading.Event(), self.threads()
        timer = threading.Timer(
            delay, lambda: (killed.set(), wait_until(lambda: self.find(victim)).kill())
        )
        timer.start()
        self.play(name, keys, killed)
        self.console.until(lambda: not timer.is_alive())

        if victim == "console":
            wait_until(lambda: not processes_in(self.app.root))
            self.open_console()
        self.console.until(
            lambda: (
                (p := OwnershipLock(self.app).read()) and p.phase == "ready" and is_healthy(p.port)
            )
        )
        self.console.read_for(2 * QUIET_S)  # The last key may yet start a resume.
        self.console.until(lambda: "● running" not in self.console.text)
        messages = [asyncio.run(self.check_thread(id, name)) for id in self.threads() - before]
        assert any(messages) or name in (journal.draft(""), *journal.history()), (
            "the message is lost"
        )
        self.check_files()

    def threads(self):
        return {thread.thread_id for thread in SqliteThreadStore(self.app).list_threads()}

    async def check_thread(self, thread_id, name):
        """Returns whether it has the message."""
        async with open_model(
            attached(OwnershipLock(self.app).read().url), thread=thread_id
        ) as model:
            conversation = model.threads.current
            await conversation.wait()
            done = any(
                f"Finished {name}" in block["text"] for block in blocks(conversation, "answer")
            )
            sent = bool(blocks(conversation, "user"))
            assert done or name not in self.finished
            assert (
                done
                or not sent
                or conversation.staged_answers.requests
                or blocks(conversation, "notice")
            )
            if conversation.staged_answers.requests:
                await answer(conversation, "deny")
            await turn(model, "again")
            assert not conversation.follower.outcome.error
            assert blocks(conversation, "answer")[-1]["text"].endswith("Finished again.")
        return sent

    def check_files(self):
        log = self.app.workspace / "ran"
        ran = log.read_text().split() if log.exists() else []
        assert len(ran) == len(set(ran))
        assert self.finished & self.approved <= set(ran) <= self.approved
        assert self.rules <= set(RuleFile(self.app).read().allow.get("bash", ()))
        assert self.memories <= {
            r.data["subject"] for r in SqliteMemoryStore(self.app).list_candidates()
        }
        for file in self.app.state_dir.rglob("*.sqlite"):
            with closing(sqlite3.connect(file, timeout=10)) as database:
                assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@pytest.mark.timeout(60 + 20 * min(ROUNDS, ROUNDS_IN_AN_APP))
@pytest.mark.parametrize("first", range(0, ROUNDS, ROUNDS_IN_AN_APP))
def test_nothing_is_lost_repeated_or_left_behind(chat_app, llm, first):
    write_files(chat_app.root, FILES)
    (chat_app.workspace / "log.sh").chmod(0o755)
    llm.respond = respond
    with ExitStack() as stack:
        story = Story(chat_app, stack)
        for number in range(first, min(first + ROUNDS_IN_AN_APP, ROUNDS)):
            chance = random.Random(number)
            keys = chance.choice([["y"], ["n"], ["a", "enter"]])
            story.round(f"r{number}x", VICTIMS[number % 3], keys, chance.uniform(0, TURN_S))
    assert processes_in(chat_app.root) == []
