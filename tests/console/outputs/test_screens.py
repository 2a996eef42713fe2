"""The panel and the viewer under real keys."""

import json
import os
import re
import threading
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from b4tui.console.outputs import whole_file_tasks
from b4tui.console.outputs.document import OutputBytes
from b4tui.core.offloads.stub import parse_stub
from b4tui.core.text.json_text import dump_json
from b4tui.core.text.secrets import MASK
from b4tui.ui.panels.outputs.viewer import Viewer, open_output
from tests.support import recordings
from tests.support.console import attached, open_screen

NUMBERED = "".join(f"row {number} of the log\n" for number in range(1, 20_001))


@pytest.fixture
def console(app):
    """A console on the app's files. The server that it is attached to knows nothing."""
    with recordings.replaying([]) as server:
        yield lambda app=app, **options: open_screen(
            attached(server.url, app), "/echo", size=(80, 24), **options
        )


@pytest.fixture
def viewing(console, put):
    @asynccontextmanager
    async def view(content, **options):
        path = put(content, age=60)
        async with console(**options) as screen:
            screen.path = path
            open_output(screen.app, screen.model, f"tool-outputs/{path.name}")
            await screen.see(path.name, "Esc back")
            yield screen

    return view


async def ask(screen, key, title, text):
    await screen.press(key)
    await screen.see(title)
    await screen.submit(text)


async def test_the_list_follows_the_folder_and_leads_to_output_and_thread(console, put):
    async with console() as screen:
        await screen.panel("f7")
        await screen.see("No outputs. A tool result of over 40,000 characters")
        journal = screen.model.services.journal
        journal.rename("t-1", "Count the harvest")
        journal.note_outputs("t-1", ["tool-outputs/harvest-call_1.txt"])
        put("x" * 2048, "harvest-call_1.txt", age=1830)
        put("old news", "weather-call_2.txt", age=4 * 3600)
        await screen.see(
            "2 outputs · 2.0 KiB of 256 MiB", "30m  2 h 29 min left   Count the harvest"
        )
        await screen.see("! past its time")
        await screen.press("down", "enter")
        await screen.see("1  old news")
        await screen.press("escape", "slash", *"count", "enter")
        await screen.see_no("weather")
        await screen.press("t")
        await screen.until(lambda: screen.model.threads.current.thread_id == "t-1")


async def test_what_cannot_be_opened_is_explained(console, put):
    put("")
    async with console() as screen:
        for path, notice in [("tool-outputs/gone.txt", "expired"), ("../b4.config.py", "is not a")]:
            open_output(screen.app, screen.model, path)
            await screen.see(notice)
        assert not isinstance(screen.app.screen, Viewer)
    async with console(None) as screen:
        open_output(screen.app, screen.model, "tool-outputs/a.txt")
        await screen.see("Outputs are files")
    async with console(None) as screen:
        await screen.panel("f7")
        await screen.see("Name its folder")


async def test_a_list_is_read_even_if_textual_never_says_that_it_shows(console, monkeypatch):
    async with console(None) as screen:
        monkeypatch.setattr("textual.events.Show.handler_name", "on_nothing")
        await screen.panel("f7")
        await screen.see("Name its folder")


async def test_moving_about_leaves_the_file_untouched(viewing):
    async with viewing(NUMBERED) as screen:
        modified = screen.path.stat().st_mtime_ns
        await screen.see("lines 1–21 of 20,000")
        await screen.press("end")
        await screen.see("20000  row 20000 ", "lines 19,980–20,000")
        await ask(screen, "g", "Go to a line", "810")
        await screen.see("lines 810–830")
        # Across the end of a page, and back.
        for key, lines in [("pagedown", "lines 886–906"), ("pageup", "lines 810–830")]:
            await screen.press(*[key] * 4)
            await screen.see(lines)
        await ask(screen, "g", "Go to a line", "ten")
        await screen.see("A line is a whole number")
        await screen.press("home")
        await screen.see("lines 1–20")  # The notice has taken a row.
        assert screen.path.stat().st_mtime_ns == modified


async def test_search(viewing):
    async with viewing(NUMBERED) as screen:
        await ask(screen, "slash", "Type to search", "7777 OF")
        await screen.see(" 7777  row", "n next")
        for key, texts in [("n", ["17777  row"]), ("n", [" 7777  row", "round to the start"])]:
            await screen.press(key)
            await screen.see(*texts)
        await screen.press("N")
        await screen.see("17777  row", "round to the end")
        await ask(screen, "slash", "Type to search", "zz")
        await screen.see("/zz · No match.")
        await screen.press("escape")
        await screen.see_no("/zz")
        await screen.press("escape")
        await screen.see("Approvals")


async def test_keys_work_while_a_search_waits_for_the_disk(viewing, monkeypatch):
    release, read = threading.Event(), OutputBytes.read

    def slow_read(source, offset, length):
        assert threading.current_thread() is not threading.main_thread()
        assert offset < 200_000 or release.wait(30)
        return read(source, offset, length)

    monkeypatch.setattr(OutputBytes, "read", slow_read)
    monkeypatch.setattr(whole_file_tasks, "SLICE_S", 0)
    monkeypatch.setattr(whole_file_tasks, "PROGRESS_S", 0)
    async with viewing(NUMBERED) as screen:
        try:
            await ask(screen, "slash", "Type to search", "z")
            await screen.press("down")
            await screen.see("Searching…", "lines 2–22")
            await screen.press("escape")
            await screen.see_no("Searching…")
        finally:
            release.set()


async def test_a_long_line_wrapped_and_not(viewing):
    async with viewing("start" + "." * 100 + "middle" + "." * 100_000 + "finish") as screen:
        await screen.see("1  start", "middle", "line 1 of 1 · 0%")
        await screen.press("w")
        await screen.see("not wrapped", ".›")
        assert "middle" not in screen.text
        await screen.press("right", "right")
        await screen.see("middle")
        await ask(screen, "slash", "Type to search", "fin")
        await screen.see(".finish")
        await screen.press("w", "home")
        await screen.see("1  start")
        await screen.press("end")
        await screen.see("ish")


async def test_json_is_coloured_copied_and_saved_as_shown(viewing):
    value = {"id": 7, "note": "[red]hi", "key": "sk-0123456789"}
    shown = json.dumps(value | {"key": MASK}, indent=2, ensure_ascii=False)
    async with viewing(dump_json(value), secrets=["sk-0123456789"]) as screen:
        await screen.see('2    "id": 7,', '"[red]hi"', MASK)
        places = (screen.place_of(text) for text in ('"id"', "7,", "[red]"))
        assert len({screen.app.screen.get_style_at(*place).color for place in places}) == 3
        await screen.press("c")
        await screen.until(lambda: screen.app.clipboard == shown)
        for outcome in ("Saved ", "Cannot write"):
            await ask(screen, "s", "~/tool-call_1.json", "")
            await screen.see(outcome)
        assert (Path.home() / "tool-call_1.json").read_text() == shown
        await screen.press("r")
        await screen.see('1  {"id":7,', MASK, "· raw")
        await screen.press("r")
        await screen.see('"id": 7')


async def test_binary_is_harmless_and_too_much_is_not_copied(viewing):
    async with viewing(b"\x1b]0;title\x07\x00\xff\xfe\tend\r\n" * 60_000) as screen:
        await screen.see("1  ␛]0;title␇␀\ufffd\ufffd   end")
        await screen.press("c")
        await screen.see("A clipboard takes no more than 1 MiB")


async def test_a_selection_is_copied_without_line_numbers(viewing):
    async with viewing(NUMBERED) as screen:
        await screen.see("row 3 ")
        await screen.pilot.mouse_down(offset=screen.place_of("row 2 "))
        await screen.pilot.hover(offset=(60, screen.place_of("row 3 ")[1]))
        await screen.pilot.mouse_up(offset=(60, screen.place_of("row 3 ")[1]))
        await screen.press("c")
        await screen.until(lambda: screen.app.clipboard == "row 2 of the log\nrow 3 of the log")


async def test_a_file_that_shrinks_says_so(viewing):
    async with viewing(NUMBERED) as screen:
        await screen.see("of 20,000")
        os.truncate(screen.path, 0)
        await screen.press("end", "down")
        await screen.see("has shrunk", "row 22 ")


async def test_an_empty_file_takes_every_key_and_help_lists_them(viewing):
    async with viewing("") as screen:
        await screen.press("end", "home", "w", "right", "slash", "a", "enter", "n", "N", "escape")
        await screen.see("The file is empty.")
        await screen.press("f1")
        await screen.see("Go to the next match")
        await screen.press("escape", "ctrl+p", *"go to a l")
        await screen.see("Go to a line", "Enter run")
        await screen.press("enter")
        await screen.see("Enter done")
        await screen.press("escape", "f7")
        await screen.see("1 output · 0 B")


def recorded_stub(scenario):
    stream = (recordings.ROOT / scenario / "02.sse").read_text()
    found = re.search(r'"\[Tool output offloaded(?:[^"\\]|\\.)*"', stream)
    return parse_stub(json.loads(found[0]))


@recordings.needs_recordings
async def test_b4s_own_outputs(console, put):
    log, harvest = map(recorded_stub, ("offloaded-output", "offloaded-output-object"))
    put((recordings.ROOT / "state" / log.path).read_bytes(), Path(log.path).name)
    async with console() as screen:
        open_output(screen.app, screen.model, log.path)
        await screen.see("decoded string", "2  00002 bed=2 temp=13°C moisture=27% valve=closed")
        await screen.press("q")
        # The second file was not recorded. One like it must start as B4's preview of it does.
        open_output(screen.app, screen.model, harvest.path)
        await screen.see("has expired")
        rows = [{"id": number, "bed": 1, "crop": "kale", "grams": 100} for number in range(1200)]
        put(dump_json({"rows": rows}), Path(harvest.path).name)
        open_output(screen.app, screen.model, harvest.path)
        await screen.see(*(f"{n}  {line}" for n, line in enumerate(harvest.preview.split("\n"), 1)))
