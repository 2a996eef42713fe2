"""What keeps a key from waiting, and a panel from being drawn more than it needs."""

import string
import subprocess
import sys

from textual.app import App
from textual.events import Key
from textual.geometry import Region
from textual.widget import Widget

from b4tui.ui.shell.textual_internals import KeyBurst, WholePasteParser, XTermParser
from b4tui.ui.widgets.view import Box


def keys(events):
    return [(event.key, event.character) for event in events]


def test_alt_with_a_letter_is_at_once_the_key_that_textual_gives_after_its_wait():
    for letter in string.ascii_lowercase:
        theirs = XTermParser()
        waited = [*theirs.feed(f"\x1b{letter}"), *theirs.feed("")]
        assert keys(WholePasteParser().feed(f"\x1b{letter}")) == keys(waited) != []


def test_an_arrow_right_behind_an_alt_key_does_not_make_it_text():
    found = WholePasteParser().feed("\x1bi\x1b[Bd")
    assert [event.key for event in found if isinstance(event, Key)] == ["alt+i", "down", "d"]


def test_keys_behind_a_focus_or_mouse_report_are_a_burst_too():
    for report in ("\x1b[I", "\x1b[<1;5;5m"):
        assert isinstance(next(WholePasteParser().feed(f"{report}yes")), KeyBurst)
        assert KeyBurst not in map(type, WholePasteParser().feed(f"{report}y"))


async def test_a_box_draws_the_rows_that_textual_would():
    class Boxes(App):
        CSS = "Box { height: 9; border: round red; padding: 0 1; background: blue; }"

        def compose(self):
            yield Box(Widget())

    async with Boxes().run_test() as pilot:
        box = pilot.app.query_one(Box)
        for crop in (
            Region(0, 0, 80, 9),
            Region(2, 1, 30, 8),
            Region(0, 0, 5, 6),
            Region(0, 8, 5, 1),
        ):
            assert box.render_lines(crop) == Widget.render_lines(box, crop)


def test_listing_the_configs_keys_builds_no_validator():
    program = (
        "from b4tui.core.config.keys import ConfigBlock;"
        "print({block.__pydantic_complete__ for block in ConfigBlock.__subclasses__()})"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "{False}\n"
