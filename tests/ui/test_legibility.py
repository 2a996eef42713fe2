"""What shows in each theme and without colour, and what the key bar leaves out."""

import pytest
from rich.color import Color as RichColor
from textual.app import App
from textual.theme import BUILTIN_THEMES

from b4tui.console.schema_form import SchemaForm
from b4tui.core.permissions.rules import Entry
from b4tui.ui.rendering.styles import ThemeStyles
from b4tui.ui.widgets.form_dialog import FormDialog
from tests.support.apps import write_files
from tests.support.console import open_screen

INKS = ("text", "muted", "primary", "accent", "success", "warning", "error")


def luminance(color: RichColor):
    """By WCAG 2's definition."""
    parts = color.get_truecolor().normalized
    red, green, blue = (c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in parts)
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


def test_each_ink_can_be_read_on_the_chosen_row_in_each_theme():
    app = App()
    for name, theme in BUILTIN_THEMES.items():
        if theme.ansi:
            continue
        app.theme_variables = theme.to_color_system().generate()
        styles = ThemeStyles.of(app)
        for ink in INKS:
            dark, light = sorted(
                map(luminance, (getattr(styles, ink).color, styles.chosen.bgcolor))
            )
            assert (light + 0.05) / (dark + 0.05) >= 3, (name, ink)


@pytest.mark.parametrize("variable", ["NO_COLOR", ""])
async def test_without_shades_the_chosen_row_is_one_reversed_bar(served, monkeypatch, variable):
    if variable:
        monkeypatch.setenv(variable, "1")
    async with open_screen(served) as screen:
        if not variable:
            screen.app.theme = "ansi-dark"
        await screen.panel("f8")
        await screen.see("▌", "default")
        row = screen.app.screen._compositor.render_strips()[screen.place_of("▌")[1]]
        assert len({(s.style.color, s.style.reverse) for s in row if s.text.strip()}) == 1
        assert next(iter(row)).style.reverse


async def test_the_key_bar_leaves_out_what_has_nothing_to_act_on(chat_app, serve_app):
    config = "config = {'permissions': {'allow': {'bash': ['ls']}}}"
    write_files(chat_app.root, {"b4.config.py": config, "workspace/AGENTS.md": "Notes"})
    async with serve_app() as target, open_screen(target) as screen:

        async def bar_is(keys):
            await screen.until(lambda: screen.lines[-1].partition("F1")[0].split() == keys.split())

        await screen.panel("f4")
        await bar_is("/ search  a add  t test")
        rules = screen.model.rules
        await rules.apply(lambda: rules.rule_service.change([Entry("allow", "bash", "git")]))
        await screen.see("git")
        await screen.press("end")
        await bar_is("/ search  a add  e edit  d remove  u undo  t test")

        await screen.panel("f5")
        await screen.see("Nothing to review")
        await bar_is("→ next view")
        await screen.press("4")
        await bar_is("Enter keep  Esc clear  → next view")
        await screen.press("right")
        await screen.see("[Store]")

        await screen.panel("f7")
        await screen.see("No outputs")
        await bar_is("")
        await screen.press("slash")
        await bar_is("Enter keep  Esc clear")

        await screen.panel("f6")
        await screen.see("Notes")
        await screen.press("e")
        await bar_is("Esc back")


async def test_the_list_of_themes_opens_on_the_one_in_use(served):
    async with open_screen(served, size=(80, 24)) as screen:
        await screen.app.run_action("change_theme")
        await screen.see("❯ ✓ textual-dark")


async def test_a_text_box_with_a_hint_survives_every_narrow_width(served):
    form = SchemaForm({"type": "object", "properties": {"count": {"type": "integer"}}})
    async with open_screen(served, size=(5, 24)) as screen:
        await screen.app.push_screen(FormDialog("Form", form))
        for width in (1, 8, 15, 16):
            await screen.pilot.resize_terminal(width, 24)
            await screen.until(lambda: screen.text)
