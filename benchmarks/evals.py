"""Replaying 200 cases of one tool call each, beside `b4 eval` where B4TUI_NODE_APP names an app."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from b4tui.core.app.folder import App
from b4tui.core.evals.cases import Case
from b4tui.core.evals.eval_files import eval_text
from benchmarks.apps import command_ms
from benchmarks.table import Figure
from tests.support.apps import write_app, write_files

CASES = 200
ROUNDS = 3

PYTHON_FILES = {
    "workspace/AGENTS.md": "Be brief.\n",
    "src/app/sums/index.py": """
        from b4tui.sdk import Agent
        agent = Agent("openai:gpt-5-mini", system_prompt="Add numbers.")
    """,
    "src/app/sums/tools/add.py": "def add(a: int, b: int) -> int:\n    return a + b\n",
}
NODE_FILES = {
    "package.json": '{"type": "module"}',
    "b4.config.ts": "export default {}",
    "workspace/AGENTS.md": "Be brief.\n",
    "src/app/sums/index.ts": """
        import { agent } from "@b4run/sdk"
        export default agent({ model: "gpt-5-mini", systemPrompt: "Add numbers." })
    """,
    "src/app/sums/tools/add.ts": """
        export default async (input: { a: number; b: number }) => input.a + input.b
    """,
    "src/app/sums/evals/sums.eval.ts": """
        import { custom, defineEval, exactMatch, toolCalled } from "@b4run/evals"
        import { script } from "@b4run/testing"
        export default defineEval({
          name: "sums",
          dataset: Array.from({ length: CASES }, (_, n) => ({
            input: `Add ${n} and 1.`,
            expected: `${n + 1}`,
            fixtures: script()
              .user(`Add ${n} and 1.`).callsTool("add", { a: n, b: 1 }).replies(`${n + 1}`),
          })),
          scorers: [
            toolCalled("add"),
            exactMatch(),
            custom((run, each) => String(run.toolResults[0].content) === each.expected),
          ],
          threshold: 1,
        })
    """.replace("CASES", str(CASES)),
}


def figures() -> Iterator[Figure]:
    """Each command must exit with 0, so every case has passed."""
    with tempfile.TemporaryDirectory() as folder:
        ours = command_ms(
            python_app(Path(folder, "py")), sys.executable, "-m", "b4tui", "eval", rounds=ROUNDS
        )
        theirs = None
        if node := node_app(Path(folder, "node")):
            b4 = node.root / "node_modules/.bin/b4"
            theirs = command_ms(node, b4, "eval", rounds=ROUNDS) / 1000
    work = f"`eval`: {CASES} replayed cases of one tool call"
    yield Figure(work, ours / 1000, "s", most=5)
    yield Figure(work, ours / 1000, "s", ("`b4 eval`", theirs), most=0.5)


def python_app(root: Path) -> App:
    cases = (
        Case(
            input=f"Add {n} and 1.",
            run=["add"],
            replies=[{"calls": [{"tool": "add", "args": {"a": n, "b": 1}}]}, f"{n + 1}"],
            expect={"calls": [{"tool": "add", "result": n + 1}], "text": f"{n + 1}"},
        )
        for n in range(CASES)
    )
    return write_app(root, PYTHON_FILES | {"src/app/sums/evals/sums.eval.yaml": eval_text(cases)})


def node_app(root: Path) -> App | None:
    if not (installed := os.environ.get("B4TUI_NODE_APP")):
        return None
    root = write_files(root, NODE_FILES)
    (root / "node_modules").symlink_to(Path(installed, "node_modules").resolve())
    return App(root, "node")
