"""A rule for a command that holds a secret is saved whole, and never with the mask in it."""

from b4tui.core.permissions.rules import Entry
from b4tui.core.text.safe import SECRETS
from b4tui.ui.panels.rules.rule_editor import RuleEditor
from tests.support.console import open_screen

KEY = "zq81hd7Gk20sPw93mm"


async def test_an_edited_pattern_is_not_saved_with_its_mask(chat_app, serve_app):
    entry, results = Entry("deny", "bash", f"send {KEY}"), []
    async with serve_app() as target, open_screen(target) as screen:
        SECRETS.add({KEY: "MY_KEY"})
        screen.app.push_screen(RuleEditor(screen.model, "Edit", [entry]), results.append)
        await screen.see("send ••••••‹MY_KEY›")
        editor = screen.app.screen
        field = editor.query_one("Input")
        field.value += "x"
        await screen.see("it holds a mask")
        editor.action_done()
        assert screen.app.screen is editor
        field.value = field.value.removesuffix("x")
        await screen.see_no("it holds a mask")
        editor.action_done()
        await screen.see_no("MY_KEY")
    assert results == [[entry]]
