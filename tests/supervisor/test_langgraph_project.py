"""A LangGraph project under the real supervisor and commands."""

import asyncio
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from tests.support.projects import write_project
from tests.support.supervisor import save, supervised
from tests.support.terminal import run

KEY = "lsv2_pt_4f9a8b7c6d5e4f3a2b1c0d9e8f7a"

# Its answer waits until every trace is sent, so that none can come late.
PROBE = """
import os
from langchain_core.runnables import RunnableLambda
from langchain_core.tracers.langchain import wait_for_all_tracers
from langgraph.graph import START, StateGraph
from typing_extensions import TypedDict

print("key", os.environ["LANGSMITH_API_KEY"])

class State(TypedDict):
    said: str

def speak(state):
    RunnableLambda(str).invoke("traced")
    wait_for_all_tracers()
    return {"said": "one " + os.environ["GREETING"]}

graph = StateGraph(State).add_node(speak).add_edge(START, "speak")
"""


@pytest.fixture
def langsmith():
    """A server that notes the path of each request."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            server.paths.append(self.path)
            self.send_response(200)
            self.send_header("content-length", "2")
            self.end_headers()
            self.wfile.write(b"{}")

        do_GET = do_POST = do_PATCH = answer  # noqa: N815

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.paths = []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


async def said(running):
    url = (await running.next("ready")).url
    async with httpx.AsyncClient(base_url=url, trust_env=False, timeout=60) as client:
        thread = (await client.post("/threads")).json()["thread_id"]
        body = {"route": "/probe#graph", "input": {"said": ""}}
        return (await client.post(f"/threads/{thread}/runs/wait", json=body)).json()["said"]


async def test_each_save_reloads_and_only_the_projects_env_turns_tracing_on(tmp_path, langsmith):
    endpoint = f"http://127.0.0.1:{langsmith.server_port}"
    env = {"LANGSMITH_ENDPOINT": endpoint, "LANGSMITH_API_KEY": KEY, "GREETING": "hello"}
    graphs = {"probe": "./probe.py:graph"}
    app = write_project(tmp_path, {"probe.py": PROBE}, graphs=graphs, env=env)
    async with supervised(app) as running:
        assert await said(running) == "one hello"
        save(app, "probe.py", PROBE.replace("one ", "two "))
        await running.next("reloading")
        assert await said(running) == "two hello"
        assert langsmith.paths == []

        text = app.config_file.read_text()
        save(app, "langgraph.json", text.replace('"hello"', '"bye", "LANGSMITH_TRACING": "true"'))
        await running.next("reloading")
        assert await said(running) == "two bye"
        assert any("/runs" in path for path in langsmith.paths)
        assert "key " in running.log_text
        assert KEY[10:] not in running.log_text


async def test_the_commands_speak_of_the_project(tmp_path):
    app = write_project(tmp_path, env={"PLAIN": "hidden"}, http={"app": "./web.py:app"})
    lines = ("check", "config --json", "permissions deny bash rm", "init .")
    check, config, deny, init = await asyncio.gather(
        *(asyncio.to_thread(run, *line.split(), cwd=app.root) for line in lines)
    )
    assert (check.returncode, check.stdout) == (0, "The app is valid: 1 route, 1 warning.\n")
    assert "langgraph.json:8: http is not served" in check.stderr
    assert list(json.loads(config.stdout)) == ["graphs", "env"]
    assert "hidden" not in config.stdout
    assert "graphs run their own" in deny.stderr
    assert "already has langgraph.json" in init.stderr
