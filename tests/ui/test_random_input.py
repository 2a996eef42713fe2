"""Seeded keys, clicks, pastes and commands, in every panel and in the dialogs that they open.

The first round is short. `B4TUI_FAULT_ROUNDS` adds long ones, on the sample app in full use.
"""

import asyncio
import os
import random
import shutil
from contextlib import nullcontext
from unittest import mock

import pytest
from textual import events

from b4tui.core.models.providers import PROVIDER_URLS
from b4tui.demo.copying import copy_sample
from b4tui.ui.panels.base_panel import PANELS
from b4tui.ui.panels.outputs import copy_dialog
from b4tui.ui.panels.run.composer import Composer
from b4tui.ui.shell import sandbox_shell
from b4tui.ui.widgets import bar, dialogs, key_guard
from tests.support.console import attached, open_screen, turn
from tests.support.runtime import Runtime, bash
from tests.support.sandboxed_app import sandboxed

ROUNDS = int(os.environ.get("B4TUI_FAULT_ROUNDS", 1))
KEYS = ("up", "down", "left", "right", "pageup", "pagedown", "home", "end", "tab", "shift+tab")
KEYS += ("enter", "escape", "space", "backspace", "y", "n", "d", "7")
GLOBAL_KEYS = ("ctrl+p", "ctrl+p", "ctrl+p", "f1", "alt+h", "alt+a", "alt+s", "alt+w")
PASTES = ("vase", "Deploy", "[b]文字[", '{"a": 1}', "-1", "two\nlines", "\x1b[2J", "(*", "x" * 300)
CLICK = [events.MouseDown, events.MouseUp]
MOUSE = (CLICK, CLICK, [events.MouseScrollDown], [events.MouseScrollUp], [events.MouseMove])
TINY = ((5, 3), (1, 1), (9, 5), (3, 9), (20, 7))
RELEASE = "/release#agent"
REQUESTS = ("Learn the supplier news", "Export the orders", *["Remember that we close in May"] * 3)
REQUESTS += ("Announce the release", "Deploy to staging", "Run the release checks")


@pytest.fixture(autouse=True)
def harmless(monkeypatch, tmp_path, llm):
    """No editor or shell opens, and no path that is typed leads out of the test's folder."""

    def intercept(dialog, event, usual=dialogs.Dialog.intercept):
        return getattr(event, "key", "") == "slash" or usual(dialog, event)

    async def shell_command(*args, usual=sandbox_shell.shell_command):
        return await usual(*args) and ["true"]

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VISUAL", "true")
    for variables in PROVIDER_URLS.values():
        monkeypatch.setenv(variables[0], llm.url)
    monkeypatch.setattr(sandbox_shell, "shell_command", shell_command)
    for module in (dialogs, copy_dialog):
        monkeypatch.setattr(module, "Path", lambda name: tmp_path / name.replace("/", "_"))
    monkeypatch.setattr(dialogs.Dialog, "intercept", intercept)


@pytest.fixture(autouse=True)
def quick_answers(monkeypatch):
    """Or keys this fast would answer no question, and reach nothing behind one."""
    monkeypatch.setattr(key_guard, "QUIET_S", 0)
    for module in (key_guard, dialogs, bar):
        monkeypatch.setattr(module, "REPEAT_S", 0)


class RandomUser:
    def __init__(self, screen, seed, thread_ids=()):
        self.thread_ids = thread_ids
        self.screen, self.app, self.chance = screen, screen.app, random.Random(seed)
        self.app.action_quit, self.app.suspend = mock.AsyncMock(), nullcontext

    async def use_each_panel(self, size, steps):
        await self.screen.pilot.resize_terminal(*size)
        for index in range(len(PANELS)):
            for step in range(steps):
                if step % 20 == 0 or not isinstance(self.app.panel, self.kind):
                    await self.go_to(index, close_dialogs=step % 20 == 0)
                await self.act()

    async def go_to(self, index, close_dialogs):
        while close_dialogs and self.app.screen.is_modal:
            await self.app.pop_screen()
        if close_dialogs and self.thread_ids:
            self.screen.model.threads.open(self.chance.choice(self.thread_ids))
        await self.app.action_show_panel(index)
        await self.screen.pilot.pause(0)
        self.kind = type(self.app.panel)

    async def act(self):
        kinds = self.bound_key, self.any_key, self.mouse, self.paste, self.command
        self.chance.choices(kinds, (8, 5, 5, 1, 2))[0]()
        # Most events come on the heels of the last. Some wait until an answer has counted.
        await asyncio.sleep(self.chance.choice((0.002, 0.002, 0.002, 0.025)))
        await self.screen.until(lambda: not self.app.holding_keys)

    def press(self, *keys):
        for key in keys:
            self.app.post_message(events.Key(key, {"slash": "/", "space": " "}.get(key)))

    def bound_key(self):
        """A key of the panel's or the dialog's own, so that a new one is pressed too."""
        bound = self.app.screen.active_bindings.items()
        own = [key for key, active in bound if active.node is not self.app]
        described = [key for key, active in bound if key in own and active.binding.tooltip]
        self.press(self.chance.choice(self.chance.choice((own, described)) or KEYS))

    def any_key(self):
        self.press(self.chance.choice(KEYS))

    def mouse(self):
        width, height = self.app.size
        x, y = self.chance.randrange(width), self.chance.randrange(height)
        y = self.chance.choice((y, y, min(y, 2 + y % 6), height - 1))  # Lists, and the key bar.
        for kind in self.chance.choice(MOUSE):
            self.app.post_message(kind(None, x, y, 0, 0, 1, False, False, False, x, y))

    def paste(self):
        self.app.post_message(events.Paste(self.chance.choice(PASTES)))

    def command(self):
        """By its name in the message box, and anywhere else by the palette or a global key."""
        if self.app.screen.is_modal or not (boxes := self.app.panel.query(Composer)):
            self.press(self.chance.choice((*GLOBAL_KEYS, *KEYS)))
            return
        names = [action.binding.id for action in self.app.actions() if action.command]
        boxes.first().clear()
        self.app.screen.set_focus(boxes.first())
        self.press("slash", *self.chance.choice(names).partition("-")[0], "enter")


async def test_no_random_input_is_a_fault(chat_app, served, llm):
    (chat_app.workspace / "AGENTS.md").write_text("# Notes\n\nSome 文字.")
    llm.queue(bash("touch a"))
    async with open_screen(served, size=TINY[0]) as screen:
        await turn(screen.model, "go")
        user = RandomUser(screen, seed=0)
        for size in TINY[:2]:
            await user.use_each_panel(size, steps=12)


def add_sandbox(app):
    files = [str(path.relative_to(app.workspace)) for path in app.workspace.rglob("*")]
    files = [name for name in files if (app.workspace / name).is_file()]
    seed = f"'workspace': {{'source': {{'directory': 'workspace', 'include': {files}}}}}"
    app.config_file.write_text(sandboxed(seed, mode="interactive")["b4.config.py"])


async def use_the_sample(screen):
    """Leave something in every panel, and a prompt of each kind waiting."""
    threads, conversations = screen.model.threads, []
    for route, message in [("/discount#graph", "vase"), *((RELEASE, t) for t in REQUESTS)]:
        threads.new(next(each for each in threads.routes if each.key == route))
        threads.send(message)
        conversations.append(threads.current)
    for conversation in conversations:
        await conversation.wait()
    return [conversation.thread_id for conversation in conversations]


if ROUNDS > 1:

    @pytest.mark.timeout(600)
    @pytest.mark.parametrize("seed", range(1, ROUNDS))
    async def test_no_random_input_is_a_fault_in_the_sample_app(tmp_path, seed):
        app = copy_sample(tmp_path / "shop")
        if seed % 2 and shutil.which("bwrap"):
            add_sandbox(app)
        async with Runtime.serving(app) as runtime:
            target = attached(runtime.http.base_url, app)
            async with open_screen(target, route=RELEASE) as screen:
                await screen.until(lambda: screen.model.threads.routes)
                user = RandomUser(screen, seed, await use_the_sample(screen))
                await user.use_each_panel(user.chance.choice(((80, 24), (120, 40))), steps=240)
                await user.use_each_panel(user.chance.choice(TINY), steps=40)
