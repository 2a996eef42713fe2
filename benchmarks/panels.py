"""Each panel's first opening, on a new app and on one with a long past."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator
from statistics import median

from b4tui.core.app.folder import App
from b4tui.core.approvals.decision_log import Decision, DecisionLog
from b4tui.core.clock import now_iso
from b4tui.core.memory.b4_formats.times import shift
from b4tui.core.permissions.rule_file import RuleFile
from b4tui.core.storage.journal_file import JournalFile
from b4tui.core.text.secrets import Secrets
from b4tui.core.threads.thread_store import SqliteThreadStore
from benchmarks import terminal as keys
from benchmarks.apps import python_app
from benchmarks.screen import console, work_ms
from benchmarks.server import serving
from benchmarks.table import Figure
from benchmarks.terminal import B4TUI, Terminal

ROUNDS = 3
OPEN_MS = 100
_EVAL = "cases: [{name: greeting, input: Hi, replies: [{text: Hello}]}]"
_SANDBOXED = """
from b4tui.sdk.sandbox import BubblewrapSandbox
config = {"sandbox": {"provider": BubblewrapSandbox(scope="benchmark")}}
"""
# What is pressed, and a word of what then shows.
VISITS = {
    "Approvals": (keys.F3, "Nothing is waiting"),
    "Decisions": ("\x1b[D", "decided"),
    "Rules": (keys.F4, "command-"),
    "Memory": (keys.F5, "Nothing to review"),
    "Context": (keys.F6, "missing"),
    "Outputs": (keys.F7, "No outputs"),
    "Config": (keys.F8, "Findings"),
    "Log": (keys.F9, "Attached"),
    "Evals": (keys.F10, "greeting"),
}


def figures() -> Iterator[Figure]:
    small, large = _visit(_app(10, 10, 10)), _visit(_app(50_000, 5_000, 100_000))
    sizes = {
        "Threads": "Launch to the thread list, with 50,000 threads",
        "Rules": "Open Rules, with 5,000 rules",
        "Decisions": "Open Decisions, with 100,000 decisions",
    }
    for name, work in sizes.items():
        yield Figure(work, large[name], "ms", ("with 10", small[name]), 1.5)
    for times, past in ((small, "10 of each"), (large, "all of those")):
        yield Figure(f"Deciding key to resume request, with {past}", times["resume"], "ms", most=50)
    for name in VISITS:
        yield Figure(f"Open {name}", small[name], "ms", most=OPEN_MS)
    yield Figure("Open Config, until it lists the settings", small["settings"], "ms", most=OPEN_MS)
    files = median(_files_ms() for _ in range(ROUNDS))
    yield Figure("Open Files, with 200 changed in a sandbox", files, "ms", most=OPEN_MS)


def _files_ms() -> float:
    app = python_app({"b4.config.py": _SANDBOXED})
    with serving(2) as server:
        server.sandboxed = True
        with console(server, "--cwd", app.root, "--thread", "t") as terminal:
            terminal.wait_for("64 processes")
            terminal.settle()
            return terminal.press_ms(keys.F7, "made-0.txt")


def _app(threads: int, rules: int, decisions: int) -> App:
    app, now = python_app({"src/app/chat/evals/greeting.eval.yaml": _EVAL}), now_iso()
    app.make_state_dirs()
    with SqliteThreadStore(app).database.transaction() as connection:
        times = (shift(now, -1000 * number) for number in range(threads))
        rows = ((f"thread-{number}", at, at, "{}", "idle") for number, at in enumerate(times))
        connection.executemany("INSERT INTO threads VALUES (?, ?, ?, ?, ?)", rows)
    patterns = [f"command-{number}" for number in range(rules)]
    RuleFile(app).path.write_text(json.dumps({"allow": {"bash": patterns}}))
    asked = (f"echo decided {number}" for number in range(decisions))
    DecisionLog(JournalFile.of_app(app, Secrets())).add(
        [
            Decision(now, "t", "/chat#agent", text, "command", "bash", text, text, "once", [])
            for text in asked
        ]
    )
    return app


def _visit(app: App) -> dict[str, float]:
    rounds = []
    for _ in range(ROUNDS):
        with (
            serving() as server,
            Terminal([B4TUI, "--url", server.url, "--cwd", app.root]) as terminal,
        ):
            times = {"Threads": terminal.started_ms("thread-0")}
            terminal.wait_for("ready")
            for name, visit in VISITS.items():
                terminal.settle()
                pressed = time.perf_counter()
                times[name] = terminal.press_ms(*visit)
                if name == "Config":
                    times["settings"] = (terminal.wait_for("appDir") - pressed) * 1000
            terminal.press_ms("\x1bOQ", "Write a message")
            work_ms(terminal, "ask", 1, until="wants to run")
            terminal.send("\t")
            terminal.settle()
            pressed = time.perf_counter()
            terminal.press_ms("y", "FINIS")
            rounds.append(times | {"resume": (server.resumed_at - pressed) * 1000})
    return {name: median(times[name] for times in rounds) for name in rounds[0]}
