"""The console's memory over a long day: many turns, large results and a noisy log."""

from __future__ import annotations

from collections.abc import Iterator

from benchmarks.apps import python_app
from benchmarks.table import Figure
from benchmarks.terminal import B4TUI, Terminal

TURNS = 1_000
TURNS_IN_A_THREAD = 50
_FILES = {
    "src/app/chat/index.py": """
        from b4tui.sdk import Agent, Reply, ScriptedModel, ToolCall

        def script(messages):
            if messages[-1].type == "human":
                return Reply(tool_calls=[ToolCall("dump", {"turn": messages[-1].text})])
            return Reply(f"Finished{messages[-3].text}")

        agent = Agent(ScriptedModel(script))
    """,
    "src/app/chat/tools/dump.py": """
        def dump(turn: str):
            print(f"turn {turn} has much to say\\n" * 200)
            return f"reading of turn {turn:>13}\\n" * 1000
    """,
}


def figures() -> Iterator[Figure]:
    with Terminal([B4TUI], python_app(_FILES).root) as terminal:
        terminal.wait_for("ready")
        for turn in range(1, TURNS + 1):
            if turn % TURNS_IN_A_THREAD == 1:
                terminal.settle()
                terminal.send("\x0e")
            terminal.send(f"\x1b[200~{turn}\x1b[201~")
            terminal.press_ms("\r", f"Finished{turn}")
            if turn in (TURNS // 2, TURNS * 3 // 4, TURNS):
                work = f"Console memory after {turn:,} turns with 30 KB results"
                yield Figure(work, terminal.megabytes, "MB", most=200)
