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
from b4tui.console.model_calls.opened_call import OpenedCall
from b4tui.core.model_calls.call_files import CallFiles
from b4tui.core.text.json_text import dump_json
from b4tui.runtime.runs import thread_service
from benchmarks.apps import python_app
from benchmarks.table import Figure
from tests.support.model_calls import growing_requests
from tests.support.model_server import ModelServer, Reply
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
