"""A Node app's debug port, and its tools, which can be listed but not called."""

import asyncio
import json

import httpx
import pytest
from websockets.asyncio.client import connect

from tests.supervisor.node import test_real_b4 as real
from tests.support import garden_app
from tests.support.supervisor import save, supervised
from tests.support.terminal import run

model, real_app = real.model, real.app
needs_b4 = pytest.mark.skipif(not real.INSTALLED, reason="B4TUI_NODE_APP names no app")

WHO = """JSON.stringify(
    [process.pid, process.argv.includes("__dev-child"), process.env.B4TUI_DEBUG_PORT]
)"""


async def attach(port):
    async with httpx.AsyncClient(trust_env=False, timeout=30) as http:
        [target] = (await http.get(f"http://127.0.0.1:{port}/json/list")).json()
    return await connect(target["webSocketDebuggerUrl"], proxy=None)


async def who(inspector):
    await inspector.send(
        json.dumps({"id": 1, "method": "Runtime.evaluate", "params": {"expression": WHO}})
    )
    return json.loads(json.loads(await inspector.recv())["result"]["result"]["value"])


async def test_the_child_that_serves_has_the_inspector(app):
    async with (
        supervised(app, debug_port=0) as running,
        await attach((await running.next("ready")).debug_port) as inspector,
    ):
        assert (await who(inspector))[1:] == [True, None]


@needs_b4
async def test_b4_reloads_under_an_attached_debugger_and_only_lists_its_tools(real_app):
    async with supervised(real_app, debug_port=0) as running:
        port = (await running.next("ready")).debug_port
        async with await attach(port) as inspector:
            before = await who(inspector)
            name = next(name for name in garden_app.FILES if "/tools/" in name)
            save(real_app, name, (real_app.root / name).read_text() + "\n// Edited.\n")
            await running.next("reloading")
            await running.next("ready", debug_port=port)
        async with await attach(port) as inspector:
            assert (await who(inspector))[0] != before[0]

        route = next(r for r in running.supervisor.description.routes if r.tools)
        listed, called = await asyncio.gather(
            asyncio.to_thread(run, "tools", "list", route.id, cwd=real_app.root),
            asyncio.to_thread(
                run, "tools", "call", route.id, route.tools[0].name, cwd=real_app.root
            ),
        )
    assert route.tools[0].name in listed.stdout
    assert (called.returncode, "cannot be called by hand" in called.stderr) == (1, True)
