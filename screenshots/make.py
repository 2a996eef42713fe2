"""Walks the real console through the sample app, and saves each screen beside this file."""

import asyncio
import os
import re
import tempfile
from pathlib import Path

from b4tui.console.session.target import Target
from b4tui.core.app.folder import App
from b4tui.core.permissions.rule_file import RuleFile
from b4tui.core.permissions.rules import Entry
from b4tui.demo.copying import copy_sample
from tests.support.console import Screen, answer, open_screen, turn
from tests.support.projects import write_project

SIZE = (112, 32)
EDITED_CONFIG = """
print("Fern & Kiln: config loaded")
config = {
    "permissions": {"allow": {"bash": ["ls", "cat"]}, "deny": {"bash": ["sudo"]}},
    "approvals": {"grants": "required", "grantTtlMs": 86_400_000},
    "toolOutput": {"ttlMs": 21_600_000},
}
"""
BROKEN_TOOL = '''import json


def bill(order: str):
    """Send the bill for an order."""
    print("billing", order)
    return json.loads(order)["customer"]
'''
GRAPH = """
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import interrupt

builder = StateGraph(MessagesState)
for name in ("plan", "search_web", "search_notes", "draft"):
    builder.add_node(name, lambda state: {})
builder.add_node("review", lambda state: interrupt("Publish it?") and {})
builder.add_edge(START, "plan").add_edge("plan", "search_web").add_edge("plan", "search_notes")
builder.add_edge(["search_web", "search_notes"], "draft").add_edge("draft", "review")
builder.add_conditional_edges("review", lambda state: "done", {"done": END, "again": "plan"})
graph = builder.compile()
"""


async def shoot(screen: Screen, name: str, *texts: str) -> None:
    await screen.see(*texts)
    screen.app.clear_notifications()
    await screen.pilot.pause(0.3)
    # Without the web font, so that the picture loads nothing.
    svg = re.sub(r"@font-face \{.*?\}", "", screen.app.export_screenshot(), flags=re.DOTALL)
    # Outside a browser, the spaces at the edges of a text are dropped without this.
    svg = svg.replace("<svg ", '<svg xml:space="preserve" ', 1).replace("&#160;", " ")
    Path(__file__).with_name(f"{name}.svg").write_text(svg)


async def new_thread(screen: Screen, message: str) -> None:
    await screen.panel("f2")
    await screen.press("ctrl+n")
    await turn(screen.model, message)


def edit(file: Path, old: str, new: str) -> None:
    file.write_text(file.read_text().replace(old, new))


async def runs(screen: Screen, app: App) -> None:
    await new_thread(screen, "Announce the release")
    await asyncio.sleep(0.4)
    await answer(screen.model.threads.current, "once")
    await screen.press("alt+i", "enter")
    await shoot(screen, "model-call", "src/app/release/memory.md")
    await screen.press("escape", "right")
    await shoot(screen, "inspect", "waiting for you")
    await screen.press("escape")

    await new_thread(screen, "Which products are low on stock?")
    edit(app.workspace / "products.csv", "68.00,0", "68.00,9")
    await screen.press("ctrl+y")
    await screen.press("enter")
    await shoot(screen, "compare", "before ·")
    await screen.press("escape")
    edit(app.workspace / "products.csv", "68.00,9", "68.00,0")

    for message in (
        "Learn the supplier news",
        "Export last month's orders",
        "Remember that we close in August",
        "Deploy to production",
        "Announce the release",
    ):
        await new_thread(screen, message)
    await new_thread(screen, "Which products are low on stock?")
    await screen.press("alt+r")
    await shoot(screen, "go-back", "Go back to turn")
    await screen.press("escape")
    await turn(screen.model, "Run the release checks")
    await shoot(screen, "run", "runBash wants to run")


async def panels(screen: Screen, app: App) -> None:
    await screen.panel("f3")
    await screen.press("down")
    await shoot(screen, "approvals", "send_newsletter wants")

    patterns = ("git status", "git", "npm test", "sh scripts/lint.sh")
    saved = [*(Entry("allow", "bash", p) for p in patterns), Entry("deny", "bash", "git push")]
    RuleFile(app).change([*saved, Entry("allow", "readFile", "/srv/shop/photos/")])
    await screen.panel("f4")
    await screen.see("shadowed")
    await screen.press("down", "down", "down", "t")
    await screen.type("npm test && git push")
    await shoot(screen, "rules", "⊘ deny  deny bash")

    await screen.panel("f5")
    await screen.see("replaces")
    while "Replaces memory" not in screen.text:
        await screen.press("s")
    await shoot(screen, "memory", "Replaces memory")

    await screen.panel("f6")
    await screen.press("right", "right")
    await screen.see("Memory index")
    await screen.press(*["down"] * 4)
    await shoot(screen, "context", "We close in August")

    await screen.panel("f7")
    await shoot(screen, "outputs", "export_orders")
    await screen.press("enter")
    await shoot(screen, "viewer", '"bestseller"')
    await screen.press("q")

    app.config_file.write_text("config = {'permisions': {}}")
    await screen.see("✗ failed")
    app.config_file.write_text(EDITED_CONFIG)
    await screen.panel("f8")
    await shoot(screen, "config", "21_600_000 (6 h)", "● ready")
    await screen.panel("f9")
    await screen.press("slash")
    await screen.submit("supervisor")
    await shoot(screen, "log", "Reloading")


async def failed_call(screen: Screen, app: App) -> None:
    (app.root / "src/app/release/tools/bill.py").write_text(BROKEN_TOOL)
    await screen.panel("f8")
    await screen.press("left")
    await screen.see("Send the bill")
    await screen.press("slash")
    await screen.submit("bill for")
    await screen.see_no("readFile")
    await screen.press("enter")
    await screen.see("really runs")
    await screen.type('{"id": 7}')
    await screen.press("ctrl+s")
    await screen.see("KeyError")
    await screen.press("ctrl+up", "enter")
    await shoot(screen, "traceback", "Traceback", "Printed")


async def evals(screen: Screen, app: App) -> None:
    await new_thread(screen, "Deploy to staging")
    await asyncio.sleep(0.4)
    await answer(screen.model.threads.current, "once")
    await screen.press("alt+v")
    await shoot(screen, "save-eval", "deploy is called")
    await screen.press("escape")
    edit(app.workspace / "products.csv", "68.00,0", "68.00,1")
    await screen.panel("f10")
    await screen.see("low-stock")
    await screen.press("a")
    await screen.see("1 failed", "passed")
    await screen.click("✗ fail")
    await shoot(screen, "evals", "+++ actual")
    edit(app.workspace / "products.csv", "68.00,1", "68.00,0")


async def graph(project: App) -> None:
    async with open_screen(Target(project), route=None, size=SIZE) as screen:
        await screen.see("● ready")
        await turn(screen.model, "Write up our spring glazes")
        await screen.press("alt+i")
        await shoot(screen, "graph", "waits at review")


async def main(app: App) -> None:
    async with open_screen(Target(app), route=None, size=SIZE) as screen:
        await screen.see("● ready")
        await runs(screen, app)
        await panels(screen, app)
        await evals(screen, app)
        await failed_call(screen, app)
    graphs = {"article": "./article.py:graph"}
    await graph(write_project(app.root.with_name("blog"), {"article.py": GRAPH}, graphs=graphs))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        # The scripted model and the default theme, whatever the developer has set.
        os.environ |= {"OPENAI_API_KEY": "", "HOME": folder, "XDG_CONFIG_HOME": folder}
        asyncio.run(main(copy_sample(Path(folder, "fern-and-kiln"))))
