"""A runtime on a real socket, and a bare client for it."""

import asyncio
import json
import socket
from contextlib import asynccontextmanager, nullcontext

import httpx
import psutil
import uvicorn
from httpx_sse import aconnect_sse

from b4tui.runtime.http.server import RuntimeServer
from b4tui.runtime.loading.app_loader import load_app
from tests.support.model_server import Reply, ToolCall
from tests.support.waiting import eventually

CHAT = {
    "workspace/notes.txt": "one\ntwo\nthree\n",
    "src/app/chat/index.py": """
        from b4tui.sdk import Agent
        agent = Agent("openai:test", "Be brief.", approve=["deploy"])
    """,
    "src/app/chat/tools/deploy.py": '''
        from pathlib import Path
        def deploy(env: str) -> str:
            """Ship it."""
            with (Path(__file__).parents[4] / "workspace/deployed").open("a") as log:
                log.write(env + "\\n")
            return f"deployed to {env}"
    ''',
}


def calls(*pairs):
    return Reply(tool_calls=[ToolCall(name, args) for name, args in pairs])


def bash(*commands):
    return calls(*(("runBash", {"command": command}) for command in commands))


def say(text, route="/chat#agent", **params):
    return {"route": route, "input": {"messages": [{"role": "user", "content": text}], **params}}


def answers(prompts, decisions):
    entries = [
        {"interruptId": prompt["interruptId"], "status": "resolved", "payload": decision}
        | ({"grant": prompt["grant"]} if "grant" in prompt else {})
        for prompt, decision in zip(prompts, decisions, strict=True)
    ]
    return {"route": "/chat#agent", "resume": entries}


def fault(response):
    error = response.json()["error"]
    return response.status_code, error.get("details", {}).get("code", error["message"])


class Events(list):
    def of(self, name):
        return [data for event, data in self if event == name]

    @property
    def text(self):
        return "".join(self.of("chunk"))

    @property
    def prompts(self):
        return sorted(self.of("interrupt"), key=lambda p: p.get("toolCallId") or p["callId"])

    @property
    def results(self):
        """The ToolMessages' fields, in the order of the calls."""
        fields = [result["output"]["kwargs"] for result in self.of("tool_result")]
        return sorted(fields, key=lambda result: result["tool_call_id"])

    @property
    def outcomes(self):
        return [result["additional_kwargs"]["b4_step"]["status"] for result in self.results]

    @property
    def output(self):
        (done,) = self.of("done")
        return done["output"]


class QuickServer(uvicorn.Server):
    """uvicorn without the pauses that would add 0.2 s to the end of every test."""

    capture_signals = nullcontext

    def __init__(self, asgi):
        super().__init__(uvicorn.Config(asgi, log_config=None, ws="none"))
        self.stopping = asyncio.Event()

    async def main_loop(self):
        await self.on_tick(0)  # Sets the default headers.
        await self.stopping.wait()

    async def shutdown(self, sockets=None):
        for listener in self.servers:
            listener.close()
        state = self.server_state

        def is_drained():
            for connection in list(state.connections):
                connection.shutdown()
            return not (state.connections or state.tasks)

        await eventually(is_drained)
        await self.lifespan.shutdown()


@asynccontextmanager
async def listening(asgi):
    """Serve an ASGI app on loopback, and yield its port."""
    host = QuickServer(asgi)
    listener = socket.create_server(("127.0.0.1", 0))
    task = asyncio.create_task(host.serve([listener]))
    await eventually(lambda: host.started)
    try:
        yield listener.getsockname()[1]
    finally:
        host.stopping.set()
        await task


class Runtime:
    def __init__(self, app, http, server=None):
        self.app, self.http, self.server = app, http, server

    @classmethod
    @asynccontextmanager
    async def serving(cls, app, **options):
        server = RuntimeServer(load_app(app, None, **options))
        async with listening(server.asgi) as port:
            try:
                async with connect(port) as http:
                    yield cls(app, http, server)
            finally:
                await server.shutdown()

    async def stream(self, path, body=None, into=None, thread="t"):
        events = Events() if into is None else into
        method = "GET" if body is None else "POST"
        content = None if body is None else json.dumps(body)
        url = f"/threads/{thread}/{path}"
        async with aconnect_sse(self.http, method, url, content=content) as source:
            assert source.response.status_code == 200, await source.response.aread()
            async for event in source.aiter_sse():
                if event.data:
                    events.append((event.event, event.json()))
        return events

    async def send(self, text="go", **options):
        return await self.stream("runs/stream", say(text), **options)

    def in_background(self, path="runs/stream", body=None):
        """A stream's events as they come, and the task that reads them."""
        events = Events()
        return events, asyncio.create_task(self.stream(path, body, into=events))

    async def answer(self, parked, *decisions):
        return await self.stream("resume", answers(parked.prompts, decisions))

    async def get(self, path=""):
        response = await self.http.get(f"/threads/t{path}")
        assert response.status_code == 200, response.text
        return response.json()

    def file(self, name):
        path = self.app.workspace / name
        return path.read_text() if path.exists() else None

    @property
    def saved_rules(self):
        path = self.app.state_dir / "permissions.json"
        return json.loads(path.read_text())["allow"] if path.exists() else {}


def connect(port):
    return httpx.AsyncClient(
        base_url=f"http://127.0.0.1:{port}", timeout=30, trust_env=False, verify=False
    )


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
