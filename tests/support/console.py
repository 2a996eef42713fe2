"""The console inside the test's own process: its model alone, or with a headless screen."""

import asyncio
from contextlib import asynccontextmanager
from unittest import mock

from b4tui.client.address import Address
from b4tui.console.session.console_model import ConsoleModel
from b4tui.console.session.target import Target
from b4tui.console.threads import export
from b4tui.core.text.safe import SECRETS
from b4tui.ui.shell.app import ConsoleApp
from b4tui.ui.widgets.key_guard import PRESS_AGAIN, QUIET_S, REPEAT_S
from tests.support.waiting import eventually


def attached(url, app=None, headers=()):
    return Target(app, Address.parse(str(url), headers))


@asynccontextmanager
async def open_model(target, route="/chat", thread=None, secrets=()):
    """What fails in the background is collected in `model.failures`."""
    SECRETS.add(secrets)
    model = ConsoleModel(target, route, thread)
    model.failures = []
    model.services.failed.connect(model.failures.append)
    model.broken.connect(model.failures.append)
    model.start()
    try:
        yield model
    finally:
        await model.close()
    assert not model.failures


async def turn(model, message):
    """Send a message, and return the conversation once it is at rest."""
    model.threads.send(message)
    await model.threads.current.wait()
    return model.threads.current


async def answer(conversation, *answers):
    for prompt, choice in zip(conversation.staged_answers.requests, answers, strict=True):
        conversation.answer(prompt, choice)
    await conversation.wait()


def blocks(conversation, kind):
    return [b for b in map(export.to_json, conversation.transcript.blocks) if b["type"] == kind]


@asynccontextmanager
async def open_screen(target, route="/chat", thread=None, secrets=(), size=(120, 40)):
    SECRETS.add(secrets)
    app = ConsoleApp(target, route, thread)
    try:
        async with app.run_test(size=size) as pilot:
            await eventually(lambda: app.opened.is_set() or app.crash)
            await pilot.pause(0)
            yield Screen(app, pilot)
    finally:
        await app.close_model()
        if error := app.crash or next(iter(app.faults), None):
            raise error


class Screen:
    def __init__(self, app, pilot):
        self.app, self.pilot, self.model = app, pilot, app.model

    @property
    def lines(self):
        return [strip.text for strip in self.app.screen._compositor.render_strips()]

    @property
    def text(self):
        return "\n".join(self.lines)

    async def until(self, condition):
        try:
            await eventually(lambda: self.app.crash or self.app.faults or condition())
        except TimeoutError:
            raise AssertionError(self.text) from None
        assert (self.app.crash, list(self.app.faults)) == (None, [])

    async def see(self, *texts):
        await self.until(lambda: all(map(self.text.__contains__, texts)))

    async def see_no(self, text):
        await self.until(lambda: text not in self.text)

    async def press(self, *keys):
        """Each key by itself, and fully handled before the next."""
        for key in keys:
            await self.pilot.press(key)
            await self.until(lambda: not self.app.holding_keys)
            await self.pilot.pause(0)

    async def type(self, text):
        """Into a text field, the keys go without the pilot's pause and redraw after each."""
        field = self.app.focused
        if field and text.isprintable() and all(field.check_consume_key(c, c) for c in text):
            with mock.patch("textual.app.wait_for_idle", asyncio.sleep):
                await self.pilot.press(*text[:-1])
            text = text[-1:]
        await self.pilot.press(*text)

    async def submit(self, message):
        await self.type(message)
        await self.press("enter")

    async def decide(self, *keys):
        """Press guarded keys as a person would: after a pause, and again if asked to."""
        for key in keys:
            await asyncio.sleep(1.2 * QUIET_S)
            while not await self._press_guarded(key):
                await asyncio.sleep(REPEAT_S)

    async def _press_guarded(self, key):
        """Returns the guard's verdict. The screen cannot tell when that is due: much else moves."""
        guard, verdicts, before = self.app.key_guard, [], self.text
        decide = guard.decide

        def watched(widget, key, shown_at, verdict, *wait):
            def judged(meant):
                verdicts.append(meant)
                verdict(meant)

            decide(widget, key, shown_at, judged, *wait)

        with mock.patch.object(guard, "decide", watched):
            await self.press(key)
            await self.until(lambda: verdicts)
        await self.until(lambda: self.text != before if verdicts[0] else PRESS_AGAIN in self.text)
        return verdicts[0]

    def place_of(self, text):
        return next((line.index(text), y) for y, line in enumerate(self.lines) if text in line)

    async def panel(self, key):
        await self.press(key)
        await self.until(lambda: self.app.focused and self.app.panel in self.app.focused.ancestors)

    async def click(self, text):
        await self.see(text)
        await self.pilot.click(offset=self.place_of(text))
