"""`keys.toml`: what it changes, what it refuses, and that messages follow it."""

import ast
import re
from pathlib import Path

import pytest
from platformdirs import user_config_path

from b4tui import ui
from b4tui.core.errors import B4Error
from b4tui.ui.key_names import use_keymap
from b4tui.ui.panels.approvals.approval_card import ApprovalCard
from b4tui.ui.panels.run.panel import RunPanel
from b4tui.ui.panels.run.sidebar import Sidebar
from b4tui.ui.panels.run.thread_tools import ThreadTools
from b4tui.ui.shell.app import ConsoleApp
from b4tui.ui.shell.keymap import read_keymap
from tests.support.console import open_screen, turn

OWNERS = (ConsoleApp, RunPanel, ThreadTools, Sidebar, ApprovalCard)
NAMED = {binding.id: binding for owner in OWNERS for binding in owner.BINDINGS if binding.id}


@pytest.fixture
def keys_file(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    yield user_config_path("b4tui", ensure_exists=True) / "keys.toml"
    use_keymap({}, {})


def read(file, content):
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_keymap(file, NAMED, [binding.id for binding in ConsoleApp.BINDINGS])


async def test_keys_and_their_names_follow_the_file(served, llm, keys_file):
    keys_file.write_text('new = "alt+o"\nretry = "ctrl+n"\nhelp = "f12"\nquit = []\n')
    async with open_screen(served) as screen:
        first = await turn(screen.model, "one")
        await screen.see("Alt+O new", "^N retry", "F12 help")
        await screen.press("ctrl+q", "f1", "alt+c")
        await screen.see("Ctrl+N retries this one")
        assert "quit" not in screen.text
        await screen.press("f12")
        await screen.until(lambda: re.search(r"Alt\+O +Start a new thread +/new", screen.text))
        await screen.press("f12", "ctrl+n")
        await screen.see("Retry in a new thread")
        await screen.press("escape", "alt+o")
        await screen.until(lambda: screen.model.threads.current is not first)


async def test_a_bad_file_is_told_and_changes_nothing(served, keys_file):
    keys_file.write_text('new = "alt+o"\nexprot = "alt+p"\n')
    async with open_screen(served, size=(200, 40)) as screen:
        await screen.see("keys.toml", "Did you mean export?", "^N new")


def test_a_file_as_people_save_it(keys_file):
    saved = '\ufeff# Mine\r\n\r\nSave_Eval = ["Alt + P", "F11"]\r\n"/theme" = "alt+l"\r\n'
    assert read(keys_file, saved) == {"save-eval": "alt+p,f11", "theme": "alt+l"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("new = alt+o", "not TOML.*line 1"),
        ('new = "alt+o"'.encode("utf-16"), "not UTF-8"),
        pytest.param("#" * 70_000, "at most 64,000 bytes", id="large"),
        ("new = 3", "a key in quotes"),
        ('new = "f11"\nNEW = "f12"', "new twice"),
        ('new = "ctrl+t"', r"Both new and threads have Ctrl\+T"),
        ('new = "f3"', "Both approvals and new have F3"),
        ('new = "ctrl+w"', "edits text"),
        ('new = "ctrl+m"', "is Enter"),
        ('new = "ctrl+alt+n"', "either Ctrl or Alt"),
        ('quit = "ctrl+s"', "saves a form"),
        ('delete = "alt+d"', "cannot be changed"),
        ('answer = "alt+y"', "No action is named"),
        *((f'approvals = "{key}"', "typing") for key in ("y", "shift+y", "enter", "tab", "space")),
    ],
)
def test_a_fault_is_named(keys_file, content, cause):
    with pytest.raises(B4Error, match=cause):
        read(keys_file, content)


def test_no_key_of_a_prompt_has_a_name_to_remap_it_by():
    assert [binding.key for binding in ApprovalCard.BINDINGS if binding.id] == []


def test_every_message_names_the_users_keys():
    def texts(node):
        is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        if is_docstring or ast.unparse(getattr(node, "func", ast.Pass())) == "with_user_keys":
            return
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value
        if getattr(getattr(node, "target", None), "id", "") != "_NEXT_STEPS":  # Done where used.
            for child in ast.iter_child_nodes(node):
                yield from texts(child)

    keys = {key.title() for binding in NAMED.values() for key in binding.key.split(",")}
    assert not [
        (file.name, text)
        for file in Path(ui.__file__).parent.rglob("*.py")
        for text in texts(ast.parse(file.read_text()))
        if keys.intersection(re.findall(r"\b(?:(?:Ctrl|Alt)\+\w|F\d+)\b", text))
    ]
