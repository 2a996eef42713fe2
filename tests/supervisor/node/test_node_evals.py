"""The Evals panel on a real B4. B4TUI_NODE_APP names an app whose packages are installed."""

import os
from pathlib import Path

import pytest

from b4tui.console.evals.eval_results import find_sources, run_sources
from b4tui.console.session.target import Target
from b4tui.core.app.folder import App
from tests.support.apps import write_files

INSTALLED = os.environ.get("B4TUI_NODE_APP")
AGENT = """
    import { agent } from "@b4run/sdk"
    export default agent({ model: "gpt-4o", systemPrompt: "Hi" })
"""
EVAL = """
    import { contains, defineEval } from "@b4run/evals"
    import { script } from "@b4run/testing"
    const fixtures = script().user("hello").replies("Good day")
    export default defineEval({
      name: "WORD",
      dataset: [{ name: "greets", input: "hello", fixtures }],
      scorers: [contains("WORD")],
      threshold: 1,
    })
"""


@pytest.mark.skipif(not INSTALLED, reason="B4TUI_NODE_APP names no app")
async def test_each_folder_is_run_by_b4_and_a_broken_one_fails_alone(tmp_path, llm):
    files = {
        "package.json": '{"type": "module"}',
        "b4.config.ts": "export default {}",
        "src/app/a/index.ts": AGENT,
        "src/app/a/evals/broken.eval.ts": "export default {}",
        "src/app/b/index.ts": AGENT,
        "src/app/b/evals/day.eval.ts": EVAL.replace("WORD", "day"),
        "src/app/b/evals/night.eval.ts": EVAL.replace("WORD", "night"),
    }
    app = App(write_files(tmp_path / "app", files), "node")
    (app.root / "node_modules").symlink_to(Path(INSTALLED, "node_modules").resolve())

    running = run_sources(Target(app), find_sources(app))
    broken, day, night = [case async for _, cases in running for case in cases]

    assert (broken.passed, 'a non-empty string "name"' in broken.lines[-1]) == (False, True)
    assert (day.name, day.passed, day.summary) == ("day › greets", True, "contains(day)=1.00")
    assert (night.passed, night.lines[-1]) == (False, "The eval's gate fails: mean 0.00 < 1.")
