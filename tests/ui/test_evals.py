"""Saving a thread as an eval, and the Evals panel, with real keys and the real runner."""

from dataclasses import replace

from b4tui.core.app.folder import App
from b4tui.core.evals.eval_files import read_eval
from tests.support.console import answer, open_screen, turn
from tests.support.model_server import Reply
from tests.support.runtime import calls

FILE = "src/app/chat/evals/ship-it.eval.yaml"


async def test_a_saved_thread_fails_when_its_tool_breaks_and_passes_when_it_is_mended(served, llm):
    tool = served.app.root / "src/app/chat/tools/deploy.py"
    source = tool.read_text()
    llm.queue(calls(("deploy", {"env": "staging"})), Reply("Shipped."))
    async with open_screen(served, size=(80, 24)) as screen:
        await answer(await turn(screen.model, "Ship it!"), "once")
        await screen.press("alt+v")
        await screen.see("ship-it", "[ ] deploy", "[x] deploy is called", "[x] The final text")
        assert "gives" not in screen.text
        await screen.press("tab", "space")
        await screen.see("[x] gives deployed to staging")
        await screen.press("end", "space", "enter")
        await screen.see(f"Saved {FILE}")
        [case] = read_eval(served.app, FILE).cases
        assert (case.run, case.expect.text, case.answers[0].tool) == (["deploy"], None, "deploy")
        assert (served.app.workspace / "deployed").read_text() == "staging\n"

        written = (served.app.root / FILE).read_text()
        await screen.press("alt+v")
        await screen.see("[ ] deploy")
        await screen.press("enter")
        await screen.see("Replace this eval?")
        await screen.press("escape", "escape")
        assert (served.app.root / FILE).read_text() == written

        await screen.panel("f10")
        await screen.see("It has not been run yet")
        await screen.press("w")
        await screen.see("✓ pass", "1 passed", "runs on each save")
        await screen.panel("f2")
        tool.write_text(source.replace("deployed to", "dropped"))
        await screen.see("1 eval case failed", "Evals 1")
        await screen.panel("f10")
        await screen.see("✗ fail", "-deployed to staging", "+dropped staging")
        await screen.press("enter")
        await screen.see("recorded", "this run")
        assert "deployed to staging ≠ dropped staging" in " ".join(screen.text.split())
        await screen.press("escape")
        tool.write_text(source)
        await screen.see("✓ pass", "[Evals]")
    assert len(llm.requests) == 2


async def test_the_tabs_fit_80_columns_and_in_a_node_app_the_key_names_b4s_way(served):
    async with open_screen(served, size=(80, 24)) as screen:
        await screen.see("Evals")

        def shows_counts():
            screen.model.candidates.count = 100_000  # The first real count may still come.
            screen.model.evals.failures = 1_000
            screen.model.services.changed.emit()
            return "Memory 100000" in screen.text and "Evals 1000" in screen.text

        await screen.until(shows_counts)

        await turn(screen.model, "Hello")
        screen.model.services.target = replace(served, app=App(served.app.root, "node"))
        await screen.press("alt+v")
        await screen.see("Only a Python app's thread")
