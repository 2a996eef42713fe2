"""Where notices and tracebacks show in a small window, and when an error goes."""

from b4tui.console.session.target import Target
from b4tui.core.errors import B4Error
from tests.support.console import open_screen
from tests.support.supervisor import save

BROKEN = 'import json\n\njson.loads("{")\n'


async def test_an_error_covers_nothing_and_goes_with_its_cause(chat_app):
    save(chat_app, "src/auth.py", BROKEN)
    async with open_screen(Target(chat_app), size=(80, 24)) as screen:
        await screen.see("✗ failed", "Saving a fix reloads")
        before = screen.lines
        screen.app.report(B4Error("The runtime is away."))
        await screen.until(lambda: "The runtime is away." in screen.lines[-1])
        assert (screen.lines[:5], screen.lines[-2]) == (before[:5], before[-1])
        await screen.press("escape")
        await screen.see_no("The runtime is away.")
        screen.app.notify("Brief.", timeout=600)
        await screen.see("Brief.")
        screen.app.notify("Brief.", timeout=0.01)  # Said again, it takes the new time.
        await screen.until(lambda: screen.lines[-1] == before[-1])

        await screen.panel("f9")
        await screen.see(" │ src/auth.py:3 in <module>", '→    3  json.loads("{")')
        assert "importer.py" not in screen.text

        screen.app.notify("Still away.", severity="error", timeout=600)
        await screen.see("Still away.")
        (chat_app.root / "src/auth.py").unlink()
        await screen.see("● ready")
        await screen.see_no("Still away.")
