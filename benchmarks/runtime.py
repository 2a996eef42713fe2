"""The Python runtime, started by `b4tui dev` and driven over HTTP. Only the model is scripted."""

from __future__ import annotations

import asyncio
import os
import re
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from statistics import median, quantiles
from typing import Any
from unittest import mock

import httpx

from b4tui.supervisor.node.toolchain import find_b4
from benchmarks.apps import node_app
from benchmarks.table import Figure
from benchmarks.terminal import Terminal
from tests.support.model_server import ModelServer

RECORDED_FIRST_EVENT_MS = 24

Figures = dict[str, float]

# The message says what to reply: how many words, and whether to call the slow tool first.
_APP = {
    "b4.config.py": "config = {}",
    "src/app/chat/tools/slow.py": "import time\ndef slow(seconds: float): time.sleep(seconds)",
    "src/app/chat/index.py": """
import json
from b4tui.sdk import Agent, Reply, ScriptedModel, ToolCall
def script(messages):
    if messages[-1].type == "tool":
        return Reply("Done.")
    order = json.loads(messages[-1].text)
    calls = [ToolCall("slow", {"seconds": order["sleep"]})] if order["sleep"] else []
    return Reply("word " * order["words"], tool_calls=calls)
agent = Agent(ScriptedModel(script))
""",
    "src/app/remote/index.py": "from b4tui.sdk import Agent\nagent = Agent('openai:test')",
    "src/app/paced/index.py": """
from b4tui.sdk import Agent, ScriptedModel
from ..chat.index import script
agent = Agent(ScriptedModel(script, tokens_per_second=50))
""",
}


@dataclass(frozen=True)
class _Runtime:
    root: Path
    http: httpx.Client

    def turn(self, thread: str, words: int) -> float:
        """Seconds to the end of the stream."""
        began, received = time.perf_counter(), bytearray()
        with self.http.stream("POST", _runs(thread), json=_order(words)) as response:
            for piece in response.iter_raw():
                received += piece
        _require_finished(received, words)
        return time.perf_counter() - began

    def stored_bytes(self) -> int:
        """The history's file, without SQLite's log, whose size is bounded."""
        with closing(sqlite3.connect(self.root / ".b4/checkpoints.py.sqlite")) as database:
            query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            return int(database.execute(query).fetchone()[0])


def _runs(thread: str) -> str:
    return f"/threads/{thread}/runs/stream"


def _order(words: int, sleep: float = 0, route: str = "/chat") -> dict[str, Any]:
    return {"route": f"{route}#agent", "input": {"words": words, "sleep": sleep}}


def _require_finished(stream: bytes | bytearray, words: int) -> None:
    if stream.count(b"event: chunk") < words or b'{"output":{"messages"' not in stream:
        raise RuntimeError(f"A run did not finish: {bytes(stream[-300:])!r}")


@contextmanager
def _runtime() -> Iterator[_Runtime]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with (
        tempfile.TemporaryDirectory() as folder,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False) as http,
    ):
        root = Path(folder)
        for name, text in _APP.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        command = [sys.executable, "-m", "b4tui", "dev", "--port", str(port)]
        with subprocess.Popen(command, cwd=root, stdout=subprocess.DEVNULL) as dev:
            try:
                runtime = _Runtime(root, http)
                _warm_up(runtime, dev)
                yield runtime
            finally:
                dev.terminate()


def _warm_up(runtime: _Runtime, dev: subprocess.Popen[bytes]) -> None:
    while dev.poll() is None:
        with suppress(httpx.TransportError):
            runtime.turn("warm-up", 10)
            break
        time.sleep(0.1)
    else:
        raise RuntimeError("b4tui dev ended before it was ready.")


def _stream_at_once(url: str, threads: int) -> None:
    orders = [_order(0, sleep=4)] + [_order(200, route="/paced")] * threads

    async def send() -> list[httpx.Response]:
        async with httpx.AsyncClient(base_url=url, trust_env=False, timeout=120) as http:
            posts = (http.post(_runs(f"t{n}"), json=order) for n, order in enumerate(orders))
            return await asyncio.gather(*posts)

    for order, response in zip(orders, asyncio.run(send()), strict=True):
        _require_finished(response.content, order["input"]["words"])


def health_under_load(threads: int = 50) -> Figures:
    """`/healthz` while a slow sync tool runs, and threads start together at 50 tokens a second."""
    # The load has its own process, or its client would delay the probe.
    with _runtime() as runtime, ProcessPoolExecutor(1, get_context("spawn")) as pool:
        pool.submit(_runs, "warm-up").result()
        waits = []
        load = pool.submit(_stream_at_once, str(runtime.http.base_url), threads)
        while not load.done():
            began = time.perf_counter()
            runtime.http.get("/healthz").raise_for_status()
            waits.append((time.perf_counter() - began) * 1000)
            time.sleep(0.02)
        load.result()
        return {
            "median_ms": median(waits),
            "p95_ms": quantiles(waits, n=20)[-1],
            "worst_ms": max(waits),
        }


def turn_cost(sizes: tuple[int, ...] = (20, 100, 1000)) -> Figures:
    """A turn with a 50-word reply, as the last of ten that bring a thread to each size."""
    figures, messages = {}, 0
    with _runtime() as runtime:
        for size in sizes:
            for _ in range(messages, size - 20, 2):
                runtime.turn("long", 50)
            seconds = [runtime.turn("long", 50) for _ in range(10)]
            figures[f"ms_at_{size}"] = median(seconds) * 1000
            figures[f"disk_kb_at_{size}"] = runtime.stored_bytes() / 1000
            messages = size
    return figures


def tokens_relayed(tokens: int = 20_000, rounds: int = 3) -> Figures:
    """Tokens a second through HTTP, against the same model in a bare graph with no server."""
    ours, bare = [], []
    with _runtime() as runtime:
        for count in range(rounds):
            ours.append(runtime.turn(f"t{count}", tokens))
            bare.append(asyncio.run(_bare_langgraph(tokens)))
    return {"per_second": tokens / median(ours), "bare_per_second": tokens / median(bare)}


async def _bare_langgraph(tokens: int) -> float:
    """Seconds to stream a reply through LangGraph's own `messages` mode."""
    from langgraph.graph import START, MessagesState, StateGraph

    from b4tui.sdk import Reply, ScriptedModel

    model = ScriptedModel(lambda _: Reply("word " * tokens)).chat_model()

    async def answer(state: MessagesState) -> dict[str, Any]:
        return {"messages": [await model.ainvoke(state["messages"])]}

    graph = StateGraph(MessagesState).add_node(answer).add_edge(START, "answer").compile()
    began, received = time.perf_counter(), 0
    async for _ in graph.astream({"messages": ["Go"]}, stream_mode="messages"):
        received += 1
    if received < tokens:
        raise RuntimeError(f"The bare graph streamed only {received} tokens.")
    return time.perf_counter() - began


def b4_first_event() -> tuple[str, float]:
    """With a model on loopback that answers at once, since B4 has no scripted one."""
    with ModelServer() as model:
        if (app := node_app(model.url)) is None:
            return "b4 dev, recorded", RECORDED_FIRST_EVENT_MS
        with Terminal([find_b4(app), "dev"], app.root) as terminal:
            terminal.wait_for("ready at")
            terminal.settle()
            url = re.findall(rb"http://[\d.:]+", terminal.output)[-1].decode()
            with httpx.Client(base_url=url, trust_env=False, timeout=120) as http:
                return "b4 dev", _first_event_ms(http, "/garden#agent")


def _first_event_ms(http: httpx.Client, route: str) -> float:
    """The median over new threads."""
    waits = []
    for number in range(50):
        began, body = time.perf_counter(), {"route": route, "input": "Hello"}
        with http.stream("POST", _runs(f"new-{number}"), json=body) as response:
            waits += [
                time.perf_counter() - began for line in response.iter_lines() if "chunk" in line
            ][:1]
    return median(waits) * 1000


def figures() -> Iterator[Figure]:
    with (
        ModelServer() as model,
        mock.patch.dict(os.environ, OPENAI_BASE_URL=model.url),
        _runtime() as runtime,
    ):
        ours = _first_event_ms(runtime.http, "/remote#agent")
    yield Figure("Request to first token", ours, "ms", b4_first_event(), 1)
    relayed = tokens_relayed()
    bare = "bare LangGraph", relayed["bare_per_second"]
    yield Figure("Tokens relayed", relayed["per_second"], "a second", bare, least=0.9)
    health = health_under_load()
    for name in ("median", "p95", "worst"):
        work = f"`/healthz` with 50 streams and a slow tool, {name}"
        yield Figure(work, health[f"{name}_ms"], "ms", most=50)
    cost = turn_cost()
    yield Figure(
        "A turn at message 1,000", cost["ms_at_1000"], "ms", ("at 100", cost["ms_at_100"]), 10
    )
    yield Figure(
        "Its history on disk", cost["disk_kb_at_1000"], "KB", ("at 100", cost["disk_kb_at_100"]), 10
    )
