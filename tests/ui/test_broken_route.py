"""The console on an app with a route that does not load."""

from b4tui.console.session.target import Target
from tests.support.console import open_screen
from tests.support.supervisor import save

FILE = "src/app/sum/index.py"


async def test_the_fault_shows_until_it_is_mended_and_the_thread_keeps_its_route(chat_app):
    (chat_app.root / FILE).parent.mkdir()
    save(chat_app, FILE, "from .adding import workflow")  # Its kind cannot be told from this.
    async with open_screen(Target(chat_app), route="/sum", size=(80, 24)) as screen:
        await screen.see("● ready", f"✗ /sum cannot run. {FILE}:1: ModuleNotFoundError")
        save(chat_app, FILE, "def workflow(given: dict)")
        await screen.see("/sum#workflow", "SyntaxError")
        await screen.submit("no JSON")
        await screen.see(f"/sum does not load. {FILE}:1")

        save(chat_app, FILE, "def workflow(given: dict): return 1")
        await screen.see_no("cannot run")
