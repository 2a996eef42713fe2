"""The Python runtime, started by `b4tui dev` and driven over HTTP. Only the model is scripted.

    python benchmarks/runtime_load.py [BENCHMARK ...]

Each benchmark starts its own runtime and returns its figures.
"""

from __future__ import annotations

import asyncio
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

import httpx
import psutil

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
    process: psutil.Process

    def turn(self, thread: str, words: int) -> tuple[float, float]:
        """Seconds to the first event, and to the end of the stream."""
        began, first, received = time.perf_counter(), 0.0, bytearray()
        with self.http.stream("POST", _runs(thread), json=_order(words)) as response:
            for piece in response.iter_raw():
                first = first or time.perf_counter() - began
                received += piece
        _require_finished(received, words)
        return first, time.perf_counter() - began

    def cpu_seconds(self) -> float:
        times = (process.cpu_times() for process in self.process.children(recursive=True))
        return sum(spent.user + spent.system for spent in times)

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
                runtime = _Runtime(root, http, psutil.Process(dev.pid))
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
    # The spare process imports its libraries meanwhile, which is no part of what is measured.
    spent = -1.0
    while (now := runtime.cpu_seconds()) - spent > 0.02:
        spent = now
        time.sleep(0.5)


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
        cpu, waits = runtime.cpu_seconds(), []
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
            "cpu_s": runtime.cpu_seconds() - cpu,
        }


def turn_cost(sizes: tuple[int, ...] = (20, 100, 1000)) -> Figures:
    """A turn with a 50-word reply, as the last of ten that bring a thread to each size."""
    figures, messages = {}, 0
    with _runtime() as runtime:
        for size in sizes:
            for _ in range(messages, size - 20, 2):
                runtime.turn("long", 50)
            cpu = runtime.cpu_seconds()
            seconds = [runtime.turn("long", 50)[1] for _ in range(10)]
            figures[f"ms_at_{size}"] = median(seconds) * 1000
            figures[f"cpu_ms_at_{size}"] = (runtime.cpu_seconds() - cpu) * 100
            figures[f"disk_kb_at_{size}"] = runtime.stored_bytes() / 1000
            messages = size
    return figures


def first_event(runs: int = 50) -> Figures:
    """From the request to the first token, on new threads."""
    with _runtime() as runtime:
        cpu = runtime.cpu_seconds()
        waits = [runtime.turn(f"t{n}", 1)[0] * 1000 for n in range(runs)]
        whole_turn = (runtime.cpu_seconds() - cpu) * 1000 / runs
    return {"median_ms": median(waits), "worst_ms": max(waits), "turn_cpu_ms": whole_turn}


def tokens_relayed(tokens: int = 20_000, rounds: int = 3) -> Figures:
    """Tokens a second through HTTP, against the same model in a bare graph with no server."""
    ours, bare, our_cpu, bare_cpu = [], [], [], []
    with _runtime() as runtime:
        for count in range(rounds):
            cpu = runtime.cpu_seconds()
            ours.append(runtime.turn(f"t{count}", tokens)[1])
            our_cpu.append(runtime.cpu_seconds() - cpu)
            seconds, cpu = asyncio.run(_bare_langgraph(tokens))
            bare.append(seconds)
            bare_cpu.append(cpu)
    return {
        "per_second": tokens / median(ours),
        "bare_per_second": tokens / median(bare),
        "ratio": median(bare) / median(ours),
        "cpu_ratio": median(bare_cpu) / median(our_cpu),
    }


async def _bare_langgraph(tokens: int) -> tuple[float, float]:
    """Wall and CPU seconds to stream a reply through LangGraph's own `messages` mode."""
    from langgraph.graph import START, MessagesState, StateGraph

    from b4tui.sdk import Reply, ScriptedModel

    model = ScriptedModel(lambda _: Reply("word " * tokens)).chat_model()

    async def answer(state: MessagesState) -> dict[str, Any]:
        return {"messages": [await model.ainvoke(state["messages"])]}

    graph = StateGraph(MessagesState).add_node(answer).add_edge(START, "answer").compile()
    began, cpu, received = time.perf_counter(), time.process_time(), 0
    async for _ in graph.astream({"messages": ["Go"]}, stream_mode="messages"):
        received += 1
    if received < tokens:
        raise RuntimeError(f"The bare graph streamed only {received} tokens.")
    return time.perf_counter() - began, time.process_time() - cpu


if __name__ == "__main__":
    for benchmark in (first_event, tokens_relayed, health_under_load, turn_cost):
        if benchmark.__name__ in sys.argv[1:] or not sys.argv[1:]:
            shown = (f"{name}={value:,.2f}" for name, value in benchmark().items())
            print(f"{benchmark.__name__}:", *shown, flush=True)
