"""The Config and Log panels, and `check` and `config`, on a supervised Python app."""

import json

from b4tui.console.session.target import Target
from b4tui.supervisor.reporting.log import MAX_LINES
from b4tui.ui.panels.config.views import SettingsView
from tests.support.console import open_screen
from tests.support.supervisor import save
from tests.support.terminal import run

KEY = "sk-test-0123456789"


async def test_the_panels_follow_a_reload_and_a_fault(chat_app):
    save(chat_app, ".env", f"OPENAI_API_KEY={KEY}")
    async with open_screen(Target(chat_app)) as screen:
        await screen.panel("f8")
        await screen.see("10_800_000 (3 h)")
        noisy = f"print('[b]key', '{KEY}')\nconfig = {{'toolOutput': {{'ttlMs': 60_000}}}}"
        save(chat_app, "b4.config.py", noisy)
        await screen.see("Last reload (b4.config.py)", "(3 h) → 60_000 (1 min)")
        assert screen.app.query_one(SettingsView).everything()[0].text == "60_000 (1 min)"
        await screen.press("right", "right")
        await screen.see("/chat#agent", "Ship it.")
        await screen.press("right")
        await screen.see("OPENAI_API_KEY")
        assert KEY not in screen.text

        save(chat_app, "b4.config.py", "config = {'envv': 1, 'agentsMd': 1}")
        await screen.press("left", "left")
        await screen.see("Findings 2", "[B4_E1010]")

        await screen.panel("f9")
        await screen.see("[b]key ••••••", "Reloading: b4.config.py")
        await screen.press("slash")
        await screen.submit("stdout key")
        await screen.see_no("Reloading")
        await screen.press("c")
        assert screen.app.clipboard.endswith("stdout     [b]key ••••••‹OPENAI_API_KEY›")


async def test_the_log_is_bounded_and_holds_still_once_scrolled(served):
    async with open_screen(served) as screen:
        note = screen.model.connection.note
        await screen.see("● ready")
        await screen.panel("f9")
        note("\n".join(f"line {number}." for number in range(MAX_LINES)))
        await screen.see(f"line {MAX_LINES - 1}.")
        await screen.press("pageup")
        await screen.see("f follows")
        held = screen.lines[3:]
        note("\n".join(["later"] * 100))
        await screen.see("101 older ones dropped")
        assert screen.lines[3:] == held
        await screen.press("f")
        await screen.see("later")


def test_check_verify_and_config_on_a_python_app(chat_app, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL")
    monkeypatch.setenv("B4_PERMISSIONS_MODE", "bypass")
    checked = run("check", cwd=chat_app.root, check=True)
    assert ("1 route, 1 warning" in checked.stdout, "OPENAI_API_KEY" in checked.stderr) == (
        True,
        True,
    )
    config = json.loads(run("config", "--json", cwd=chat_app.root).stdout)
    assert (config["permissions"]["mode"], config["toolOutput"]["previewLines"]) == ("bypass", 10)
    assert "sandbox" not in config

    save(chat_app, "b4.config.py", "config = {'sandbox': {}}")
    verified = run("verify", "--json", cwd=chat_app.root)
    assert (verified.returncode, "sandbox.provider" in verified.stdout) == (1, True)
