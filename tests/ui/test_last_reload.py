"""The Config panel's line about the last reload."""

import threading

from b4tui.console.config import app_check
from b4tui.console.session.target import Target
from tests.support.console import open_screen
from tests.support.supervisor import save

SIX_CHANGES = {
    "toolOutput": dict.fromkeys(("offloadThresholdChars", "previewLines", "maxBytes", "ttlMs"), 7),
    "summarization": {"maxTokens": 7, "keepRecentTurns": 7},
}


async def test_it_lists_the_changes_while_the_checks_still_run(chat_app, monkeypatch):
    seen, examine = threading.Event(), app_check.examine
    monkeypatch.setattr(app_check, "examine", lambda *given: seen.wait() and examine(*given))
    async with open_screen(Target(chat_app), size=(80, 24)) as screen:
        try:
            await screen.see("● ready")
            save(chat_app, "b4.config.py", f"config = {SIX_CHANGES}")
            await screen.until(lambda: screen.model.connection.earlier)
            await screen.panel("f8")
            await screen.see("toolOutput.previewLines: 10 → 7;", "… 6 changes in all")
        finally:
            seen.set()
