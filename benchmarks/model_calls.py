"""What recording model calls adds to a turn, what it stores, and how fast a call opens."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from statistics import median
from unittest import mock

from b4tui.console.model_calls.call_list import list_calls
from b4tui.console.model_calls.opened_call import CHARACTERS_PER_TOKEN, OpenedCall
from b4tui.core.app.folder import App
from b4tui.core.model_calls.call_files import CallFiles
from b4tui.core.text.json_text import JsonObject, dump_json
from b4tui.runtime.runs import thread_service
from benchmarks.apps import python_app
from benchmarks.table import Figure
from benchmarks.terminal import B4TUI, Terminal
from tests.support.model_calls import growing_requests
from tests.support.model_server import ModelServer, Reply, ToolCall
from tests.support.runtime import CHAT, Runtime

ROUNDS = 30


def figures() -> Iterator[Figure]:
    for name, opening in (("a short thread", "Hello"), ("a thread of 1 MB", "word " * 200_000)):
        for delay_ms in (0, 100):
            recorded, plain = asyncio.run(_turn_ms(opening, delay_ms))
            work = f"A recorded turn on {name}, whose model takes {delay_ms} ms"
            yield Figure(work, recorded, "ms", ("unrecorded", plain), most=1.05)

    app = python_app()
    files = CallFiles(app, "t")
    for number, request in enumerate(growing_requests(200, 5000)):
        fields = {"id": str(number), "run": "r", "started": number}
        files.add(fields, request=(body := dump_json(request).encode()))
    stored = sum(path.stat().st_size for path in files.folder.iterdir())
    yield Figure("The requests of 200 calls", stored / 1e6, "MB", ("the last", len(body) / 1e6), 2)
    yield Figure("List 200 calls", _ms(lambda: list_calls(files)), "ms")
    last = list_calls(files)[-1]
    opening_ms = _ms(lambda: OpenedCall(app, "t", last).window_shares())
    yield Figure("Open a call of 1 MB, over 100,000 tokens", opening_ms, "ms", most=100)
    yield from _on_screen()


def _on_screen() -> Iterator[Figure]:
    """From the key to the text in a real terminal. The call has 99 results of 4 KB."""
    with (
        ModelServer(_read_one_more) as model,
        Terminal([B4TUI], _reading_app(model.url).root) as terminal,
    ):
        terminal.wait_for("ready")
        terminal.type("Read them\r")
        terminal.wait_for("Finished")
        terminal.settle()
        assert len(dump_json(model.requests[-1])) > 100_000 * CHARACTERS_PER_TOKEN
        yield Figure(
            "Inspect, the first time, with its imports",
            terminal.press_ms("\x1bi", "tool_calls"),
            "ms",
            most=100,
        )
        steps = {"readable": ("\r", "Be brief."), "its changes": ("d", "Since the call")}
        steps["raw"] = "\x1b[C", "messages"
        times: dict[str, list[float]] = {name: [] for name in steps}
        for _ in range(7):
            for name, (key, text) in steps.items():
                terminal.settle()
                times[name].append(terminal.press_ms(key, text))
            terminal.press_ms("q", "[Calls]")
    for name, spent in times.items():
        yield Figure(f"A call of 100,000 tokens on screen: {name}", median(spent), "ms", most=100)


def _reading_app(model_url: str) -> App:
    agent = "from b4tui.sdk import Agent\nagent = Agent('openai:test', system_prompt='Be brief.')"
    files = {"src/app/chat/index.py": agent, "workspace/page.txt": "Some words.\n" * 340}
    return python_app(files | {".env": f"OPENAI_BASE_URL={model_url}"})


def _read_one_more(request: JsonObject) -> Reply:
    read = sum(message["role"] == "tool" for message in request["messages"])
    if read >= 99:
        return Reply("Finished")
    return Reply(tool_calls=[ToolCall("readFile", {"path": "page.txt"})] * 11)


async def _turn_ms(opening: str, delay_ms: int) -> tuple[float, float]:
    """With and without recording, by turns. Each reply has 100 tokens."""

    def respond(_: object) -> Reply:
        time.sleep(delay_ms / 1000)
        return Reply("word " * 100)

    spent: dict[str, list[float]] = {"on": [], "off": []}
    with ModelServer(respond) as model:
        os.environ["OPENAI_BASE_URL"] = model.url
        async with Runtime.serving(python_app(CHAT)) as runtime:
            for number in range(ROUNDS + 1):
                for thread, times in spent.items():
                    off = mock.patch.object(thread_service, "recording_calls", _not_recording)
                    with off if thread == "off" else nullcontext():
                        began = time.perf_counter()
                        await runtime.send("Go on" if number else opening, thread=thread)
                        times.append((time.perf_counter() - began) * 1000)
        del os.environ["OPENAI_BASE_URL"]
    return median(spent["on"]), median(spent["off"])


def _not_recording(*_: object, **__: object) -> nullcontext[None]:
    return nullcontext()


def _ms(work: Callable[[], object]) -> float:
    def once() -> float:
        began = time.perf_counter()
        work()
        return (time.perf_counter() - began) * 1000

    return median(once() for _ in range(9))
