"""Walks the real console through the sample app, and saves each screen beside this file."""

import asyncio
import os
import shutil
import sys
import tempfile
from pathlib import Path

from b4tui.console.session.target import Target
from b4tui.core.app.folder import App
from b4tui.core.permissions.rule_file import RuleFile
from b4tui.core.permissions.rules import Entry
from b4tui.demo.copying import SAMPLE, copy_sample
from screenshots.pictures import Animation, picture
from tests.support.apps import write_app
from tests.support.console import Screen, answer, open_screen, turn
from tests.support.projects import write_project

FOLDER = Path(__file__).parent
SIZE = (112, 32)
STILL_S = 0.3
STREAM_FRAMES = 4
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
AUTH = """
from b4tui.sdk import Principal

def authenticate(request):
    return Principal(request.headers.get("x-user", "guest"))
"""
SANDBOXED = {
    "b4.config.py": """
        from b4tui.sdk.sandbox import BubblewrapSandbox
        config = {
            "permissions": {"allow": {"bash": ["sed", "cp", "rm"]}},
            "sandbox": {
                "provider": BubblewrapSandbox(scope="shop"),
                "workspace": {
                    "source": {"directory": "workspace", "include": ["products.csv", "VERSION"]}
                },
            },
        }
    """,
    "src/app/release/index.py": """
        from b4tui.sdk import Agent, Reply, ScriptedModel, ToolCall
        COMMAND = "cp products.csv old.csv && sed -i s/68.00,0/72.00,6/ products.csv && rm VERSION"

        def reply(messages):
            if messages[-1].type == "tool":
                return Reply("The teapot is back in stock.")
            return Reply(tool_calls=[ToolCall("runBash", {"command": COMMAND})])

        agent = Agent(ScriptedModel(reply))
    """,
}


async def settled(screen: Screen, *texts: str) -> str:
    """A picture of the screen, once it has the texts and has stopped changing."""
    for _ in range(20):  # A clock on the screen never stops.
        await screen.see(*texts)
        screen.app.clear_notifications()
        before = screen.text
        await screen.pilot.pause(STILL_S)
        if screen.text == before:
            break
    return picture(screen)


async def shoot(screen: Screen, name: str, *texts: str) -> None:
    (FOLDER / f"{name}.svg").write_text(await settled(screen, *texts))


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
    await screen.press("alt+i")
    await settled(screen, "Calls")
    await screen.press("enter")
    await shoot(screen, "model-call", "src/app/release/memory.md")
    await screen.press("escape", "right")
    await shoot(screen, "inspect", "waiting for you")
    await screen.press("escape")

    await new_thread(screen, "Which products are low on stock?")
    edit(app.workspace / "products.csv", "68.00,0", "68.00,9")
    await screen.press("ctrl+y")
    await settled(screen)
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
    await screen.type("/")
    await shoot(screen, "commands", "Enter run")
    await screen.press("backspace")
    await turn(screen.model, "Run the release checks")
    await shoot(screen, "run", "runBash wants to run")


async def panels(screen: Screen, app: App) -> None:
    await screen.panel("f3")
    await settled(screen, "Announce the release")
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
    for _ in range(3):
        await settled(screen)
        if "Replaces memory" not in screen.text:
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
    await shoot(screen, "config", "21_600_000 (6 h)", "● ready", "→ 86_400_000")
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
    shutil.copy(SAMPLE / "workspace/AGENTS.md", app.workspace)  # As the evals were recorded.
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
    await settled(screen, "1 failed", "4 passed")
    await screen.click("✗ fail")
    await shoot(screen, "evals", "+++ actual")
    edit(app.workspace / "products.csv", "68.00,1", "68.00,0")


async def graph(project: App) -> None:
    async with open_screen(Target(project), route=None, size=SIZE) as screen:
        await screen.see("● ready")
        await turn(screen.model, "Write up our spring glazes")
        await screen.press("alt+i")
        await shoot(screen, "graph", "waits at review")


async def identities(app: App) -> None:
    (app.root / "src/auth.py").write_text(AUTH)
    async with open_screen(Target(app), route=None, size=SIZE) as screen:
        await screen.see("● ready")
        for name, message in (("bob", "Deploy to staging"), ("ada", "Which products are low?")):
            screen.model.connection.headers.save_identity(name, "X-User", name, "")
            await screen.model.threads.call_as(name)
            await new_thread(screen, message)
        await screen.press("alt+a")
        await shoot(screen, "identities", "Call as", "as ada")


async def sandbox_files(folder: Path) -> None:
    if not shutil.which("bwrap"):
        print("sandbox-files.svg is left as it is, since bwrap is not installed.", file=sys.stderr)
        return
    app = write_app(folder, SANDBOXED)
    app.workspace.mkdir(exist_ok=True)
    for name in ("products.csv", "VERSION"):
        shutil.copy(SAMPLE / "workspace" / name, app.workspace)
    async with open_screen(Target(app), route=None, size=SIZE) as screen:
        await screen.see("● ready")
        await turn(screen.model, "Restock the teapot")
        await screen.panel("f7")
        await settled(screen, "1 added · 1 changed")
        await screen.press("down", "down")
        await shoot(screen, "sandbox-files", "+TEA-01")


async def film_stream(screen: Screen, film: Animation, last_text: str) -> None:
    """Add a few of the screens on the way to `last_text`, evenly spaced."""
    seen: dict[str, str] = {}

    def has_ended() -> bool:
        if (text := screen.text) not in seen and last_text not in text:
            seen[text] = picture(screen)
        return last_text in text

    await screen.until(has_ended)
    pictures = list(seen.values())
    for number in range(STREAM_FRAMES if pictures else 0):
        film.add(pictures[number * len(pictures) // STREAM_FRAMES], 0.25)


async def tour(app: App) -> None:
    """The README's moving picture: a message, its prompt, the answer, and the model call."""
    film = Animation()
    async with open_screen(Target(app), route=None, size=(80, 24)) as screen:
        film.add(await settled(screen, "● ready", "Deploy to staging"), 1.6)
        for word in ("Run", " the", " release", " checks"):
            await screen.type(word)
            film.add(await settled(screen), 0.2)
        await screen.press("enter")
        await film_stream(screen, film, "Tab, then:")
        film.add(await settled(screen), 2, is_still=True)
        await screen.press("tab")
        film.add(await settled(screen), 0.9)
        await screen.decide("y")
        await film_stream(screen, film, "deploy to staging now")
        await screen.model.threads.current.wait()
        film.add(await settled(screen), 2)
        for text, seconds in (("/", 1.1), ("insp", 0.6)):
            await screen.type(text)
            film.add(await settled(screen, "Enter run"), seconds)
        await screen.press("enter")
        film.add(await settled(screen, "Calls"), 1.2)
        await screen.press("enter")
        film.add(await settled(screen, "memory.md"), 2.8)
    (FOLDER / "tour.svg").write_text(film.to_svg())


async def main(folder: Path) -> None:
    await tour(copy_sample(folder / "demo"))
    await sandbox_files(folder / "sandbox/fern-and-kiln")
    await identities(copy_sample(folder / "users/fern-and-kiln"))
    app = copy_sample(folder / "fern-and-kiln")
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
        homes = ("HOME", *(f"XDG_{kind}_HOME" for kind in ("CONFIG", "DATA", "STATE", "CACHE")))
        os.environ |= {"OPENAI_API_KEY": ""} | dict.fromkeys(homes, folder)
        os.environ.pop("NO_COLOR", None)
        asyncio.run(main(Path(folder)))
