"""A secret and terminal controls, planted in each kind of outside text, reach no reader."""

import ast
import asyncio
import json
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.segment import Segment
from textual.content import Content

import b4tui
from b4tui.console.transcript.reducer import Transcript
from b4tui.core.text import safe
from b4tui.core.text.json_text import dump_json
from b4tui.core.text.safe import SECRETS
from b4tui.core.text.secrets import MASK
from b4tui.protocol.events import MessageEnd, TextDelta
from b4tui.ui.panels.base_panel import PANELS
from b4tui.ui.rendering.documents import Line, markdown, paragraph
from b4tui.ui.rendering.styles import ThemeStyles
from b4tui.ui.widgets.bar import Bar, LiveText
from b4tui.ui.widgets.dialogs import Ask, Confirm
from b4tui.ui.widgets.item_list import column
from b4tui.ui.widgets.picker import Choice, Picker
from tests.support.console import open_screen, turn
from tests.support.memory import fact, put, service_of
from tests.support.model_server import Reply
from tests.support.runtime import calls

KEY = "Zq8xW3vK7pL2mN9rT4yB"
# Each half is too short to be known as a part of the key.
PLANTED = f"planted {KEY[:10]}\r\x1b[1m{KEY[10:]} \x1b]0;x\x07\x9b\u202e"
FILLERS = ["\r", "\x00", "\x1b", "\x1b[01;31m\x1b[K", "\u200b", "\u202e", "\u2028", "\xad"]
FORMS = [safe.prose, safe.line, safe.cell, safe.revealed, safe.revealed_line]


@pytest.fixture(autouse=True)
def known_key(isolated_environment):
    SECRETS.add({KEY: "K"})


def assert_harmless(text):
    assert not [KEY[at : at + 5] for at in range(len(KEY) - 4) if KEY[at : at + 5] in text], text
    assert not set(text) & set("\x1b\x07\x9b\u202e\r"), text


@pytest.mark.parametrize("filler", FILLERS)
def test_a_secret_is_masked_whatever_invisible_text_splits_it(filler):
    text = f"a {filler.join((KEY[:7], KEY[7:14], KEY[14:]))} b"
    assert {form(text) for form in FORMS} == {f"a {MASK}‹K› b"}
    assert json.loads(safe.json(dump_json(text))) == f"a {MASK}‹K› b"


@pytest.mark.parametrize("form", [safe.prose, safe.line, safe.revealed_line])
def test_a_limit_cuts_only_what_is_masked_already(form):
    assert form(f"abc {KEY} and more", 10).removesuffix("…") == f"abc {MASK}"


def test_joining_lines_does_not_complete_a_secret():
    SECRETS.add(["open 8Zq sesame"])
    assert safe.line("open\n8Zq   sesame") == MASK


@given(st.lists(st.integers(0, len(PLANTED))))
def test_a_stream_is_masked_wherever_it_is_cut(cuts):
    edges = [0, *sorted(cuts), len(PLANTED)]
    pieces = (TextDelta(PLANTED[a:b]) for a, b in pairwise(edges))
    assert Transcript([*pieces, MessageEnd()]).blocks[0].text == safe.prose(PLANTED)


async def test_each_widget_takes_the_step_itself(served):
    async with open_screen(served) as screen:
        app, bar, live = screen.app, Bar(), LiveText()
        styles = ThemeStyles.of(app)
        for document in (
            paragraph(PLANTED, styles.text).document,
            markdown(PLANTED).document,
            markdown(f"planted {KEY[:10]}&#{ord(KEY[10])};{KEY[11:]}").document,
            Line([Segment(PLANTED)], [Segment(PLANTED)]),
        ):
            text = "".join(row.text for row in document.lines(0, 100, styles))
            assert_harmless(text)
            assert f"planted {MASK}" in text
        assert column(f"planted {KEY}", 12, styles.text).text == "planted •••…  "
        await app.screen.mount(bar, live, before=0)
        bar.show([(f"bar {PLANTED}", "")])
        live.show(Content.assemble(("live ", "bold"), PLANTED))
        app.panel.notify(f"[b]toast {PLANTED}")
        await screen.see("bar planted", "live planted", "[b]toast planted")
        assert_harmless(screen.text)
        for dialog in (
            Confirm(f"dialog {PLANTED}", PLANTED, "go"),
            Ask(f"dialog {PLANTED}", {PLANTED: ""}, PLANTED),
            Picker(f"dialog {PLANTED}", [Choice(1, "", PLANTED, PLANTED)]),
        ):
            await app.push_screen(dialog)
            await screen.see("dialog planted")
            assert_harmless(screen.text)
            await app.pop_screen()


async def test_no_panel_or_command_shows_what_was_planted(chat_app, serve_app, llm, monkeypatch):
    route = chat_app.root / "src/app/chat/index.py"
    route.write_text(route.read_text().replace('"Be brief."', repr(PLANTED)))
    (chat_app.workspace / "notes.txt").write_text(PLANTED)
    # In a prompt file a CR is a line end, and a secret on two lines is two texts.
    (chat_app.workspace / "AGENTS.md").write_text(PLANTED.replace("\r", ""))
    chat_app.state_dir.mkdir(exist_ok=True)
    rules = {"version": 1, "allow": {"bash": [PLANTED]}, "deny": {}}
    (chat_app.state_dir / "permissions.json").write_text(json.dumps(rules))
    put(service_of(chat_app).origin.store, fact(PLANTED, PLANTED, tags=(PLANTED,)))
    llm.queue(calls(("readFile", {"path": "notes.txt"})), Reply(PLANTED))
    llm.queue(calls(("deploy", {"env": PLANTED})))

    def run(*arguments):
        command = [sys.executable, "-m", "b4tui", *arguments]
        return subprocess.check_output(command, stderr=subprocess.STDOUT).decode()

    monkeypatch.setenv("SHOP_TOKEN", KEY)
    monkeypatch.chdir(chat_app.root)
    async with serve_app() as target:
        async with open_screen(target) as screen:
            await turn(screen.model, PLANTED)
            thread = (await turn(screen.model, "ship")).thread_id
            screen.model.connection.note(PLANTED)
            for index, panel in enumerate(PANELS):
                await screen.app.action_show_panel(index)
                await screen.pilot.pause()
                if panel.title not in ("Outputs", "Config", "Evals"):
                    await screen.see(f"planted {MASK}")
                assert_harmless(screen.text)
        url = ("--url", str(target.address))
        for command in (
            ("threads", "list"),
            ("threads", "show", thread, *url),
            ("approvals", "list"),
            ("permissions", "list"),
            ("memory", "list", "--json"),
            ("context", "/chat"),
        ):
            printed = await asyncio.to_thread(run, *command)
            assert_harmless(printed)
            assert f"planted {MASK}" in printed, command


def test_no_module_pairs_masking_and_escaping_by_hand():
    halves = {"mask", "printable", "printable_json", "revealed"}
    package, used = Path(b4tui.__file__).parent, {}
    for file in package.rglob("*.py"):
        names = {
            node.attr if isinstance(node, ast.Attribute) else node.name
            for node in ast.walk(ast.parse(file.read_bytes()))
            if isinstance(node, ast.alias)
            or (isinstance(node, ast.Attribute) and getattr(node.value, "id", "") != "safe")
        }
        used[file.relative_to(package)] = names & halves
    assert [f.name for f, names in used.items() if "mask" in names and len(names) > 1] == [
        "safe.py"
    ]
    # On the screen, only what the user pastes or drafts may go unmasked: it is sent as it is.
    on_screen = [name for f, names in used.items() if "ui" in f.parts for name in names]
    assert on_screen == ["printable"] * 2
