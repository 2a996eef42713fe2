"""The graphs of the `langsmith` target: on LangGraph itself, and on its server if there is one."""

import asyncio
import os
import socket
import subprocess
import sys
from contextlib import ExitStack

import httpx
import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command
from langgraph_sdk.client import LangGraphClient

from b4tui.core.errors import AppError
from b4tui.runtime.deployed.langsmith.hosted_app import HostedApp
from b4tui.runtime.loading.graph_factory import GraphFactory, open_graph
from tests.support.apps import write_app
from tests.support.shipped_app import AGENT, AUTH, SHIPPED, deploy, script

LANGGRAPH = os.environ.get("B4TUI_LANGGRAPH")


@pytest.fixture
def host(tmp_path):
    """Load the app with more files, and get a function that runs a route as a server would."""
    saver, store = InMemorySaver(), InMemoryStore()

    def load(files=None):
        hosted = HostedApp(write_app(tmp_path / "shop", SHIPPED | (files or {})).root)
        stack.callback(hosted._lifetime.close)

        async def run(given, route=AGENT, **options):
            config = {"configurable": {"thread_id": route}}
            async with open_graph(GraphFactory.of(hosted.graph(route)), config, store) as graph:
                return await graph.copy({"checkpointer": saver}).ainvoke(given, config, **options)

        return run

    with ExitStack() as stack:
        yield load


def asked(result):
    return [each.value for each in result.get("__interrupt__", ())]


def deployed(root):
    file = root / "workspace/deployed"
    return file.read_text().split() if file.exists() else []


async def test_each_answer_counts_for_its_own_call_alone(host, tmp_path):
    run, root = host(), tmp_path / "shop"
    parked = await run(script([deploy("a"), deploy("b"), ("wipe", {})], [deploy("c")]))
    ids = {each.value["args"]["env"]: each.id for each in parked["__interrupt__"]}
    assert (sorted(ids), deployed(root)) == (["a", "b"], [])

    waiting = await run(Command(resume={ids["a"]: "always"}))
    assert ([each["args"] for each in asked(waiting)], deployed(root)) == ([{"env": "b"}], [])
    third = await run(Command(resume={ids["b"]: {"payload": "deny", "reason": "Not b"}}))
    assert ([each["args"] for each in asked(third)], deployed(root)) == ([{"env": "c"}], ["a"])

    for nonsense in ("yes", True, {"payload": "once", "args": {"env": "x"}}):
        assert asked(await run(Command(resume=nonsense)))[0]["error"]
    said = (await run(Command(resume="once")))["messages"][-1].text
    assert deployed(root) == ["a", "c"]
    assert all(part in said for part in ("a for acme", "Not b", "denied by user: tool wipe"))
    assert not (root / ".b4/permissions.json").exists()


async def test_a_subagents_call_and_a_tools_question_interrupt_too(host, tmp_path):
    run = host()
    inner = script([deploy("a")], [deploy("b")])["messages"][0]["content"]
    parked = await run(script([("task", {"subagent": "helper", "input": inner})], [("ask", {})]))
    assert asked(parked)[0]["subagent"] == "helper"
    assert asked(await run(Command(resume="once")))[0]["args"] == {"env": "b"}
    assert asked(await run(Command(resume="deny")))[0]["detail"]["value"] == "Which?"
    assert "got 7" in (await run(Command(resume={"size": 7})))["messages"][-1].text
    assert deployed(tmp_path / "shop") == ["a"]


async def test_a_new_message_closes_the_call_that_waits(host, tmp_path):
    run = host()
    await run(script([deploy("a")]))
    messages = (await run(script()))["messages"]
    assert [message.type for message in messages] == ["human", "ai", "tool", "human", "ai"]
    assert "did not run" in messages[2].text
    assert deployed(tmp_path / "shop") == []


async def test_a_retry_does_not_run_an_approved_call_again(host, tmp_path):
    run = host()
    await run(script([deploy("a")]))
    await run(Command(resume="once"), interrupt_before=["tool"])  # As if the worker had died.
    assert "may have taken effect" in (await run(None))["messages"][-1].text
    assert deployed(tmp_path / "shop") == []


async def test_graphs_and_workflows(host):
    run = host()
    assert await run({"n": 1}, "/count#graph") == {"n": 2, "thread": "/count#graph"}
    assert await run({"n": 4}, "/double#workflow") == {"n": 8}


async def test_a_guard_that_the_build_did_not_see_stops_the_app(host):
    with pytest.raises(AppError, match="no caller"):
        await host(AUTH)(script())
    with pytest.raises(AppError, match=r"src/middleware\.py"):
        host({"src/middleware.py": "def handle(request): ..."})


@pytest.fixture
async def server(tmp_path):
    """`langgraph dev` on a build of the app. It calls home, so give the tests no network."""
    root = write_app(tmp_path / "shop", SHIPPED | AUTH).root
    subprocess.run([sys.executable, "-m", "b4tui", "build"], cwd=root, check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [LANGGRAPH, "dev", "--no-browser", "--no-reload", "--port", str(port)]
    with subprocess.Popen(command, cwd=root / ".b4/build") as process:
        try:
            url = f"http://127.0.0.1:{port}"
            async with httpx.AsyncClient(base_url=url, timeout=60, trust_env=False) as http:
                while process.poll() is None:
                    try:
                        await http.get("/ok")
                        break
                    except httpx.ConnectError:
                        await asyncio.sleep(0.2)
                yield http, root / ".b4/build/app"
        finally:
            process.terminate()


@pytest.mark.skipif(not LANGGRAPH, reason="B4TUI_LANGGRAPH does not name the langgraph program")
async def test_langgraph_dev_serves_the_build(server):
    http, root = server
    client = LangGraphClient(http)
    assert (await http.post("/threads", json={})).status_code == 401
    http.headers["x-user"] = "ada"
    thread = (await client.threads.create())["thread_id"]
    given = script([deploy("a"), ("readFile", {"path": "notes.txt"})], [deploy("b")])
    parked = await client.runs.wait(thread, AGENT, input=given)
    assert (parked["__interrupt__"][0]["value"]["args"], deployed(root)) == ({"env": "a"}, [])

    path, resume = f"/threads/{thread}", {"assistant_id": AGENT, "command": {"resume": "once"}}
    forged = {"assistant_id": AGENT, "command": {"update": {"prompts": None}}}
    assert (await http.post(f"{path}/runs/wait", json=forged)).status_code == 403
    assert (await http.post(f"{path}/state", json={"values": {}})).status_code == 403
    assert (await http.post("/store/items/search", json={"namespace_prefix": []})).is_client_error
    bob = {"x-user": "bob"}
    assert (await http.get(f"{path}/state", headers=bob)).status_code == 404
    assert (await http.post(f"{path}/runs/wait", json=resume, headers=bob)).status_code == 404
    assert (await http.post("/threads/search", json={}, headers=bob)).json() == []

    second = await client.runs.wait(thread, AGENT, command={"resume": "once"})
    assert (second["__interrupt__"][0]["value"]["args"], deployed(root)) == ({"env": "b"}, ["a"])
    parts = client.runs.stream(
        thread, AGENT, command={"resume": "deny"}, stream_mode="messages-tuple"
    )
    messages = [part.data[0] async for part in parts if part.event == "messages"]
    tokens = [message["content"] for message in messages if message["type"] != "tool"]
    assert len(tokens) > 5
    for part in ("a for acme by ada-org", "one", "denied"):
        assert "".join(tokens).count(part) == 1
    assert deployed(root) == ["a"]

    assert (await client.runs.wait(None, "/count#graph", input={"n": 1}))["n"] == 2
    assert await client.runs.wait(None, "/double#workflow", input={"n": 4}) == {"n": 8}
    for assistant in await client.assistants.search():
        assert (await client.assistants.get_graph(assistant["assistant_id"]))["nodes"]
        await client.assistants.get_schemas(assistant["assistant_id"])
    assert len(await client.assistants.search()) == 3
