"""Each feature on a large input and on a tenth of it, by CPU time.

The runtime and a headless console share this process and its event loop. So a figure counts both
ends and every child that has ended, and the longest hold of that loop bounds the holds of each.
"""

from __future__ import annotations

import asyncio
import gc
import json
import os
import resource
import shutil
import subprocess
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager
from unittest import mock

from b4tui.console.session.headers import RequestHeaders
from b4tui.core.app.folder import App
from b4tui.core.clock import now_iso
from b4tui.core.evals.cases import Case
from b4tui.core.evals.eval_files import eval_text
from b4tui.core.memory.b4_formats.times import shift
from b4tui.core.text.secrets import Secrets
from b4tui.core.threads.ownership import OWNER_KEY
from b4tui.core.threads.thread_store import SqliteThreadStore
from benchmarks.apps import python_app
from benchmarks.table import Figure
from benchmarks.terminal import B4TUI, PATIENCE_S
from tests.support import agui
from tests.support.console import Screen, attached, open_screen
from tests.support.model_server import ModelServer, Reply
from tests.support.postgres import Server, sql
from tests.support.runtime import Runtime, bash, calls, say
from tests.support.sandboxed_app import sandboxed
from tests.support.users import auth

MOST_GROWTH = 11
MOST_HOLD_MS = 100
BEAT_S = 0.002
LOOK_S = 0.1

AGENT = {
    "workspace/AGENTS.md": "Be brief.\n",
    "src/app/chat/index.py": "from b4tui.sdk import Agent\nagent = Agent('openai:test', 'Go.')\n",
}
TOOL = '''
def {name}(order: str, limit: int = 10, tags: list[str] | None = None) -> dict:
    """Look up an order, with its latest lines."""
    return {{"order": order, "lines": [f"line {{n}} of {{order}}" for n in range(limit)]}}
'''
GRAPH = """
from langgraph.graph import START, MessagesState, StateGraph
steps = [(f"step_{{n}}", lambda state: {{"messages": [("ai", "Done.")]}}) for n in range({nodes})]
graph = StateGraph(MessagesState).add_sequence(steps).add_edge(START, "step_0").compile()
"""
POSTGRES_RULES = """
from b4tui.sdk import postgres
pool = postgres.create_pool({url!r})
config = {{"permissions": {{"store": postgres.PostgresPermissionStore(pool)}}}}
"""


class Meter:
    """The CPU time of each piece of work, and the longest that it held the event loop, in ms."""

    def __init__(self) -> None:
        self.cpu: list[tuple[str, float]] = []
        self.holds: dict[str, float] = {}

    @asynccontextmanager
    async def timing(self, work: str) -> AsyncIterator[None]:
        self.holds[work] = 0.0

        async def beat() -> None:
            while True:
                before = time.thread_time()
                await asyncio.sleep(BEAT_S)
                self.holds[work] = max(self.holds[work], (time.thread_time() - before) * 1000)

        gc.freeze()  # Or a collection would pay for the other end's objects, and earlier work's.
        beating, began = asyncio.create_task(beat()), _cpu_s()
        await asyncio.sleep(0)
        yield
        self.cpu.append((work, (_cpu_s() - began) * 1000))
        await asyncio.sleep(2 * BEAT_S)
        beating.cancel()

    async def command(self, work: str, app: App, *words: str) -> None:
        began = _cpu_s()
        done = await asyncio.to_thread(
            subprocess.run, [B4TUI, *words], cwd=app.root, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
        self.cpu.append((work, (_cpu_s() - began) * 1000))

    async def keys(self, work: str, screen: Screen, keys: str, text: str) -> None:
        """From pressing the keys until the text shows."""
        async with self.timing(work):
            await screen.press(*keys.split())
            await _see(screen, text)


Scenario = Callable[[Meter, int], Awaitable[None]]


async def long_thread(meter: Meter, turns: int) -> None:
    app = python_app(AGENT | _tools(1))
    about = f"{turns} turns"
    async with _serving(app) as (runtime, model):
        for n in range(turns):
            model.queue(calls(("tool_0", {"order": f"A-{n}"})), Reply(f"Order {n} has shipped."))
            await runtime.send(f"Where is order {n}?")
        async with meter.timing(f"Fork an agent's thread of {about}"):
            await _post(runtime, "/threads/t/fork", {"turn": turns - 1})
        url = "--url", str(runtime.http.base_url)
        await meter.command(f"`threads calls`, {about}", app, "threads", "calls", "t")
        await meter.command(f"`threads export`, {about}", app, "threads", "export", "t", *url)
        async with _console(runtime, thread="t") as screen:
            await _see(screen, f"Order {turns - 1} has")
            await meter.keys(f"Open Save as an eval, {about}", screen, "alt+v", "Expect of turn")
            await meter.keys(f"Save {about} as an eval, with its replay", screen, "enter", "Saved")
        history = [{**agui.user(f"Message {n}"), "id": f"m{n}"} for n in range(4 * turns)]
        async with meter.timing(f"An AG-UI run whose client sends {len(history)} messages"):
            assert (await agui.run(runtime, *history)).text == "OK."


async def many_cases(meter: Meter, cases: int) -> None:
    app = python_app(AGENT | _eval(cases))
    async with _serving(app) as (runtime, _), _console(runtime) as screen:
        await meter.keys(f"Open Evals, {cases:,} cases", screen, "f10", "not been run")
        async with meter.timing(f"Run {cases:,} cases in Evals"):
            await screen.press("a")
            await _see(screen, f"{cases} passed")
            await screen.until(lambda: not screen.model.evals.running.busy)


async def large_workspace(meter: Meter, files: int) -> None:
    tree = {f"workspace/{name}": text for name, text in _tree(files).items()}
    app = python_app(AGENT | tree | _eval(10))
    async with _serving(app):
        await meter.command(f"`eval` of 10 cases, {files:,} files in the workspace", app, "eval")
        await meter.command(f"`build`, {files:,} files in the workspace", app, "build", "--bundle")
    app = python_app(AGENT | {f"workspace/flat/order-{n}.txt": "" for n in range(files)})
    async with _serving(app) as (runtime, _), _console(runtime) as screen:
        await screen.type("@flat/")
        await meter.keys(f"Complete `@path` among {files:,} names", screen, "o", "order-0.txt")


async def large_sandbox(meter: Meter, files: int) -> None:
    if not shutil.which("bwrap"):
        return
    tree = _tree(files)
    seed = f"'workspace': {{'source': {{'directory': 'seed', 'include': {list(tree)}}}}}"
    app = python_app(AGENT | sandboxed(seed) | {f"seed/{name}": tree[name] for name in tree})
    about = f"{files:,} files"
    async with _serving(app) as (runtime, model):
        model.queue(bash("for name in */*/*; do echo more >> $name; done"))
        async with meter.timing(f"Seed a sandbox with {about}, and change each"):
            assert (await runtime.send()).outcomes == ["completed"]
        async with meter.timing(f"List a sandbox's changes, {about}"):
            assert len((await runtime.get("/sandbox/changes"))["changes"]) == files
        async with meter.timing(f"Fork a thread with its sandbox, {about}"):
            await _post(runtime, "/threads/t/fork", {"turn": 1})
        async with _console(runtime, thread="t") as screen:
            await _see(screen, "OK.")
            await meter.keys(f"Open Files, {about}", screen, "f7", "part-0/unit-0")
            await screen.press("a", "c")
            await meter.keys(f"Review a copy out of {about}", screen, "enter", "on this machine?")
            async with meter.timing(f"Write a copy out of {about}"):
                await screen.decide("y")
                await _see(screen, f"Copied {about}")


async def large_graph(meter: Meter, nodes: int) -> None:
    app = python_app({"src/app/flow/index.py": GRAPH.format(nodes=nodes)})
    async with _serving(app) as (runtime, _):
        async with meter.timing(f"Run a graph of {nodes} nodes"):
            body = say("Go", "/flow#graph") | {"config": {"recursion_limit": nodes + 1}}
            last = (await runtime.stream("runs/stream", body)).of("node_start")[-1]
        async with meter.timing(f"Fork a graph at step {nodes}"):
            await _post(runtime, "/threads/t/fork", {"checkpoint_id": last["checkpointId"]})
        async with _console(runtime, "/flow", "t") as screen:
            await _see(screen, f"step_{nodes - 1}")
            await meter.keys(f"Inspect a graph of {nodes} nodes", screen, "alt+i", "◆ step_0")


async def many_tools(meter: Meter, tools: int) -> None:
    app = python_app(AGENT | _tools(tools))
    async with _serving(app) as (runtime, _):
        for command in ("check", "tools list /chat"):
            await meter.command(f"`{command}`, {tools} tools", app, *command.split())
        await meter.command(f"`run`, {tools} tools", app, "run", "/chat", "Hello")
        async with _console(runtime) as screen:
            await screen.panel("f8")
            await _see(screen, "appDir")
            await meter.keys(f"Open Config's Tools, {tools} tools", screen, "left", "tool_0")


async def many_threads(meter: Meter, threads: int) -> None:
    app, now = python_app(AGENT | auth()), now_iso()
    app.make_state_dirs()
    with SqliteThreadStore(app).database.transaction() as connection:
        for n in range(threads):
            at, owner = shift(now, -1000 * n), "ada" if n == threads - 1 else f"user-{n % 50}"
            row = f"of-{owner}-{n}", at, at, json.dumps({OWNER_KEY: owner}), "idle"
            connection.execute("INSERT INTO threads VALUES (?, ?, ?, ?, ?)", row)
    async with _serving(app) as (runtime, _):
        headers = RequestHeaders(attached(runtime.http.base_url, app), Secrets())
        headers.save_identity("ada", "X-User", "ada", "")
        headers.use_identity("ada")
        work = f"The thread list of an identity that owns the oldest of {threads:,} threads"
        async with meter.timing(work), _console(runtime) as screen:
            meter.holds[work] = 0.0  # The console's launch has figures of its own.
            await _see(screen, "of-ada")


async def postgres_rules(meter: Meter, rules: int) -> None:
    if not shutil.which("initdb"):
        return
    server = Server()
    try:
        server.create()
        server.start()
        app = python_app(AGENT | {"b4.config.py": POSTGRES_RULES.format(url=server.url())})
        about = f"{rules:,} rules in Postgres"
        async with _serving(app) as (runtime, model):
            await runtime.send()
            fill = "INSERT INTO b4tui_rules (effect, key, pattern) SELECT 'allow', 'bash', "
            sql(server.url(), fill + "'echo ' || n FROM generate_series(1, %s) n", rules)
            model.queue(bash(f"echo {rules}"))
            async with meter.timing(f"A turn with a command, {about}"):
                assert (await runtime.send()).outcomes == ["completed"]
            async with _console(runtime) as screen:
                await meter.keys(f"Open Rules, {about}", screen, "f4", "echo 1")
    finally:
        server.remove()


SIZES: dict[Scenario, int] = {
    long_thread: 60,
    many_cases: 500,
    large_workspace: 1_000,
    large_sandbox: 500,
    large_graph: 200,
    many_tools: 300,
    many_threads: 5_000,
    postgres_rules: 5_000,
}


def figures() -> Iterator[Figure]:
    measure(large_graph, 2)  # Or the first tenth would pay for the imports.
    holds: dict[str, float] = {}
    for scenario, size in SIZES.items():
        tenth, whole = measure(scenario, size // 10), measure(scenario, size)
        holds |= whole.holds
        for (work, cpu), (_, small) in zip(whole.cpu, tenth.cpu, strict=True):
            yield Figure(f"{work}: CPU", cpu, "ms", ("a tenth of it", small), MOST_GROWTH)
    worst = max(holds, key=holds.__getitem__)
    yield Figure(f"Longest hold of the event loop ({worst})", holds[worst], "ms", most=MOST_HOLD_MS)


def measure(scenario: Scenario, size: int) -> Meter:
    meter = Meter()
    with mock.patch.dict(os.environ):
        asyncio.run(scenario(meter, size))
    gc.unfreeze()  # For the groups that follow.
    return meter


@asynccontextmanager
async def _serving(app: App) -> AsyncIterator[tuple[Runtime, ModelServer]]:
    with ModelServer() as model:
        os.environ["OPENAI_BASE_URL"] = model.url
        async with Runtime.serving(app) as runtime:
            yield runtime, model


@asynccontextmanager
async def _console(
    runtime: Runtime, route: str = "/chat", thread: str | None = None
) -> AsyncIterator[Screen]:
    async with open_screen(attached(runtime.http.base_url, runtime.app), route, thread) as screen:
        await _see(screen, "ready")
        yield screen


async def _see(screen: Screen, text: str) -> None:
    """Look seldom, since each look draws the whole screen."""
    deadline = time.monotonic() + PATIENCE_S
    while text not in screen.text:
        assert time.monotonic() < deadline, screen.app.crash or screen.text
        await asyncio.sleep(LOOK_S)


async def _post(runtime: Runtime, path: str, body: dict[str, object]) -> None:
    (await runtime.http.post(path, json=body)).raise_for_status()


def _tools(number: int) -> dict[str, str]:
    names = (f"tool_{n}" for n in range(number))
    return {f"src/app/chat/tools/{name}.py": TOOL.format(name=name) for name in names}


def _eval(cases: int) -> dict[str, str]:
    each = (Case(input=f"Hi {n}", replies=["Yes"], expect={"text": "Yes"}) for n in range(cases))
    return {"src/app/chat/evals/greetings.eval.yaml": eval_text(each)}


def _tree(files: int) -> dict[str, str]:
    """Files of about 2 KB, ten in a folder."""
    return {
        f"part-{n // 100}/unit-{n // 10}/file-{n}.txt": f"Line of file {n}.\n" * 100
        for n in range(files)
    }


def _cpu_s() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime
