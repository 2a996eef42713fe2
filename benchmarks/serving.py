"""One agent with one tool, on `b4tui dev` and on the `langgraph dev` that B4TUI_LANGGRAPH names.

`langgraph dev` calls home, so give this group a network that has only loopback.
"""

from __future__ import annotations

import asyncio
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from typing import Any

import httpx
import psutil

from b4tui.supervisor.process.ports import choose_port, url_of
from benchmarks.table import Figure
from benchmarks.terminal import B4TUI
from tests.support.apps import write_files

USERS, TURNS_EACH = 32, 4
LONG_REPLY, USUAL_REPLY = 5000, 50
TOOL_TURN_MESSAGES = 4
LAUNCHES, SAVES, BUSY_SAVES = 3, 3, 2
REST_S, BETWEEN_SAVES_S, RETRY_S, PATIENCE_S = 3, 1, 0.05, 120

# Each answer ends with the system prompt's edition, which tells what version of the app gave it.
_EDITION = "EDITION"
_USE_TOOL = "add"
_TOOL = '''
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b
'''


@dataclass(frozen=True)
class Product:
    """How to write the agent for a server, start that, and ask it for a run."""

    files: dict[str, str]
    options: tuple[str, ...]
    run: dict[str, Any]


OURS = Product(
    {
        "b4.config.py": "config = {}",
        "src/app/chat/tools/add.py": _TOOL,
        "src/app/chat/index.py": f"""
from b4tui.sdk import Agent
agent = Agent("openai:gpt-5-mini", system_prompt="{_EDITION}0")
""",
    },
    (),
    {"route": "/chat#agent"},
)
PEER = Product(
    {
        "langgraph.json": json.dumps(
            {"dependencies": ["."], "graphs": {"chat": "./index.py:agent"}}
        ),
        "index.py": f"""
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
{_TOOL}
model = ChatOpenAI(model="gpt-5-mini", use_responses_api=False)
agent = create_agent(model, [add], system_prompt="{_EDITION}0")
""",
    },
    ("--no-browser", "--n-jobs-per-worker", "64", "--server-log-level", "ERROR"),
    {"assistant_id": "chat", "stream_mode": ["messages-tuple"]},
)


def _completion(messages: list[dict[str, Any]]) -> str:
    """The model's stream: a tool call, or as many words as the user says, then the edition."""
    last, identifier = messages[-1], f"c{time.time_ns()}"
    deltas: list[dict[str, Any]]
    if last["content"] == _USE_TOOL:
        function = {"name": "add", "arguments": '{"a":1,"b":2}'}
        call = {"index": 0, "id": identifier, "type": "function", "function": function}
        deltas, reason = [{"tool_calls": [call]}], "tool_calls"
    else:
        words = int(last["content"]) if last["role"] == "user" else USUAL_REPLY
        edition = str(messages[0]["content"]).partition(_EDITION)[2][:1]
        deltas, reason = [{"content": "word "}] * words + [{"content": _EDITION + edition}], "stop"
    choices = [{"index": 0, "delta": {"role": "assistant"} | delta} for delta in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": reason})
    head = {
        "id": identifier,
        "object": "chat.completion.chunk",
        "created": 0,
        "model": "gpt-5-mini",
    }
    events = [json.dumps(head | {"choices": [choice]}) for choice in choices]
    return "".join(f"data: {event}\n\n" for event in [*events, "[DONE]"])


def _serve_model(listener: socket.socket) -> None:
    """Bare HTTP, each reply in one write, so that the model takes little of the machine."""

    async def talk(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError), closing(writer):
            while True:
                headers = (await reader.readuntil(b"\r\n\r\n")).lower()
                length = int(headers.partition(b"content-length:")[2].split()[0])
                body = _completion(json.loads(await reader.readexactly(length))["messages"])
                head = f"content-type: text/event-stream\r\ncontent-length: {len(body)}"
                writer.write(f"HTTP/1.1 200 OK\r\n{head}\r\n\r\n{body}".encode())
                await writer.drain()

    async def serve() -> None:
        await (await asyncio.start_server(talk, sock=listener, backlog=256)).serve_forever()

    asyncio.run(serve())


@contextmanager
def model_url() -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        model = get_context("spawn").Process(target=_serve_model, args=(listener,), daemon=True)
        model.start()
        try:
            yield f"{url_of(listener.getsockname()[1])}/v1"
        finally:
            model.kill()


@dataclass
class DevServer:
    """A server that has just been launched, and the work that is timed on it."""

    product: Product
    root: Path
    process: psutil.Process
    http: httpx.AsyncClient
    edition: int = 0

    async def new_thread(self) -> str:
        response = await self.http.post("/threads", json={})
        return str(response.raise_for_status().json()["thread_id"])

    async def turn_s(self, text: str, thread: str | None = None) -> float:
        """From the request to the end of its stream."""
        path = f"/threads/{thread or await self.new_thread()}/runs/stream"
        body = self.product.run | {"input": {"messages": [{"role": "user", "content": text}]}}
        began = time.perf_counter()
        stream = (await self.http.post(path, json=body)).text
        if f"{_EDITION}{self.edition}" not in stream:
            raise LookupError(f"No answer from edition {self.edition}: {stream[-300:]}")
        return time.perf_counter() - began

    async def first_answer_s(self) -> float:
        """Until the app answers as it now is."""
        began = time.perf_counter()
        async with asyncio.timeout(PATIENCE_S):
            while True:
                with suppress(httpx.HTTPError, LookupError):
                    await self.turn_s("1")
                    return time.perf_counter() - began
                await asyncio.sleep(RETRY_S)

    def tree(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)]

    async def memory_mb(self) -> float:
        await asyncio.sleep(REST_S)
        return float(sum(process.memory_full_info().pss for process in self.tree())) / 1e6

    async def tokens_a_second(self) -> float:
        return LONG_REPLY / median([await self.turn_s(str(LONG_REPLY)) for _ in range(3)])

    async def turns_a_second(self) -> float:
        async def user() -> None:
            thread = await self.new_thread()
            for _ in range(TURNS_EACH):
                await self.turn_s(_USE_TOOL, thread)

        began = time.perf_counter()
        await asyncio.gather(*(user() for _ in range(USERS)))
        return USERS * TURNS_EACH / (time.perf_counter() - began)

    async def new_turn_ms(self) -> float:
        return 1000 * median([await self.turn_s(_USE_TOOL) for _ in range(9)])

    async def late_turn_ms(self, messages: int = 400) -> float:
        thread, turns = await self.new_thread(), messages // TOOL_TURN_MESSAGES
        return 1000 * median([await self.turn_s(_USE_TOOL, thread) for _ in range(turns)][-5:])

    async def save_s(self, saves: int = SAVES) -> float:
        """From a save to the next answer, in a quick run of edits."""
        index, times = next(self.root.rglob("index.py")), []
        for _ in range(saves):
            old, self.edition = f"{_EDITION}{self.edition}", self.edition + 1
            index.write_text(index.read_text().replace(old, f"{_EDITION}{self.edition}"))
            times.append(await self.first_answer_s())
            await asyncio.sleep(BETWEEN_SAVES_S)
        return median(times)


@asynccontextmanager
async def launched(product: Product, program: object, model: str) -> AsyncIterator[DevServer]:
    port = choose_port(None, None)
    environment = os.environ | {
        "OPENAI_BASE_URL": model,
        "OPENAI_API_KEY": "scripted",
        "LANGSMITH_TRACING": "false",
        "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    }
    async with httpx.AsyncClient(
        base_url=url_of(port), timeout=PATIENCE_S, trust_env=False
    ) as http:
        with tempfile.TemporaryDirectory() as folder:
            root = write_files(Path(folder), product.files)
            process = psutil.Popen(
                [str(program), "dev", "--port", str(port), *product.options],
                cwd=root,
                env=environment,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            server = DevServer(product, root, process, http)
            try:
                yield server
            finally:
                for member in server.tree():
                    with suppress(psutil.NoSuchProcess):
                        member.kill()
                process.wait()


@contextmanager
def _busy_cores() -> Iterator[None]:
    spin = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: pass"
    cores = len(os.sched_getaffinity(0))
    spinners = [subprocess.Popen([sys.executable, "-c", spin]) for _ in range(cores)]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


async def _measure(product: Product, program: object, model: str) -> dict[str, float]:
    launches = []
    for _ in range(LAUNCHES - 1):
        async with launched(product, program, model) as server:
            launches.append(await server.first_answer_s())
    async with launched(product, program, model) as server:
        launches.append(await server.first_answer_s())
        found = {"launch": median(launches), "memory": await server.memory_mb()}
        await server.turn_s(_USE_TOOL)
        found["tokens"] = await server.tokens_a_second()
        found["turns"] = await server.turns_a_second()
        if product is OURS:  # The peer's queue takes a second for any turn.
            found["new turn"] = await server.new_turn_ms()
            found["late turn"] = await server.late_turn_ms()
        await server.save_s(1)  # The first save after a rest is not one in a quick run.
        found["save"] = await server.save_s()
        with _busy_cores():
            found["busy save"] = await server.save_s(BUSY_SAVES)
        return found


def figures() -> Iterator[Figure]:
    with model_url() as model:
        ours = asyncio.run(_measure(OURS, B4TUI, model))
        peer = os.environ.get("B4TUI_LANGGRAPH")
        theirs = asyncio.run(_measure(PEER, peer, model)) if peer else {}

    def beside(work: str, key: str, unit: str, **target: float) -> Figure:
        return Figure(work, ours[key], unit, ("langgraph dev", theirs.get(key)), **target)

    yield beside(f"Turns, {USERS} users", "turns", "a second", least=5)
    yield beside("Tokens relayed", "tokens", "a second", least=8)
    yield beside("Memory of the process tree (PSS)", "memory", "MB", most=0.65)
    yield beside("Launch to the first answer", "launch", "s", most=0.35)
    yield beside("Save to the next answer, in a quick run of edits", "save", "s", most=0.07)
    yield beside("… with every core busy", "busy save", "s", most=0.15)
    new = "in a new thread", ours["new turn"]
    yield Figure("A turn at message 400", ours["late turn"], "ms", new, 1.5)
