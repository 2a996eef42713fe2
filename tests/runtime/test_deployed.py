"""The runtime away from the console: `b4tui start`, and `create_app` in a web app."""

import asyncio
import json
import os
import signal
import socket
import sys
from contextlib import asynccontextmanager
from dataclasses import replace

import httpx
import pytest
from fastapi import FastAPI
from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.testclient import TestClient

from b4tui.core.errors import B4Error
from b4tui.core.threads.fork_origin import ForkOrigin
from b4tui.runtime.debugging.switch import debugger_is_on
from b4tui.runtime.deployed.start import _listen
from b4tui.runtime.http import server
from b4tui.sdk import create_app
from b4tui.sdk.backends.boundary.probe import engine_fault
from tests.support.apps import write_app, write_files
from tests.support.model_server import Reply
from tests.support.runtime import (
    CHAT,
    Runtime,
    answers,
    bash,
    calls,
    fault,
    listening,
    say,
)
from tests.support.runtime import connect as connect_to
from tests.support.shipped_app import AUTH
from tests.support.waiting import eventually

KEY = "sk-live-0123456789abcdefXYZ"
TOOLS = {
    "src/app/chat/tools/broken.py": '''
        import os, sys
        getattr(sys.stdout, 'reconfigure')
        def broken() -> str:
            """Fail."""
            print("key:", os.environ.get("SERVICE_TOKEN"), "file:", os.environ.get("FROM_FILE"))
            print("unended=caller-Tok3n-98765", end="")
            raise ValueError(f"caller-Tok3n-98765 and {os.environ.get('SERVICE_TOKEN')}")
    ''',
    "src/app/chat/tools/slow.py": '''
        import asyncio
        from pathlib import Path
        async def slow() -> str:
            """Wait for a file."""
            while not (Path(__file__).parents[4] / "go").exists():
                await asyncio.sleep(0.01)
            return "waited"
    ''',
    "src/app/count/index.py": """
        from typing import TypedDict
        from langgraph.graph import START, StateGraph
        class State(TypedDict):
            n: int
        builder = StateGraph(State).add_node("add", lambda state: {"n": state["n"] + 1})
        graph = builder.add_edge(START, "add").compile()
    """,
    ".env": "FROM_FILE=read\n",
}
# Connects to a port of the test's own, and says how that went.
REACH = "(exec 3<>/dev/tcp/127.0.0.1/{0}) 2>/dev/null && echo open || echo closed"


@pytest.fixture
def app(tmp_path, llm):
    return write_app(tmp_path / "app", CHAT | TOOLS)


def configure(app, **config):
    write_files(app.root, {"b4.config.py": f"config = {config!r}"})


@asynccontextmanager
async def hosted(app, web):
    """A client for the runtime that `web` has mounted at /agent."""
    async with listening(web) as port, connect_to(port) as http:
        http.base_url = http.base_url.join("/agent")
        yield Runtime(app, http)


async def assert_commands_miss_only_its_port(runtime, llm):
    if engine_fault(True):
        return
    with socket.create_server(("127.0.0.1", 0)) as other:
        ports = runtime.http.base_url.port, other.getsockname()[1]
        llm.queue(bash("; ".join(map(REACH.format, ports))), Reply("Done."))
        done = await runtime.answer(await runtime.send(), "once")
    assert json.loads(done.results[0]["content"])["stdout"].split() == ["closed", "open"]


async def test_start_serves_logs_json_and_drains(app, llm):
    configure(app, shell={"network": True})
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-c", "from b4tui.cli import main; main()", "start"),
        cwd=app.workspace,
        env=os.environ | {"PORT": "0", "HOST": "", "SERVICE_TOKEN": KEY},
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    log = []

    async def logged(start):
        while not (log and log[-1]["message"].startswith(start)):
            log.append(json.loads(await process.stdout.readline()))
        return log[-1]

    try:
        url = httpx.URL((await logged("start listening on"))["url"])
        assert url.host == "127.0.0.1"
        async with connect_to(url.port) as http:
            runtime = Runtime(app, http)
            await assert_commands_miss_only_its_port(runtime, llm)
            llm.queue(calls(("broken", {})), calls(("slow", {})), Reply("Finished."))
            http.headers["authorization"] = "Bearer caller-Tok3n-98765"
            http.params = {"token": "in-the-query"}
            events, reading = runtime.in_background(body=say("go"))
            await eventually(lambda: len(events.of("tool_call")) == 2)

            process.send_signal(signal.SIGTERM)
            assert (await logged("Stopping"))["runs"] == 1
            assert (await http.post("/threads/u/runs/wait", json=say("hi"))).status_code == 503
            assert (await http.get("/readyz")).status_code == 503
            assert (await http.get("/healthz")).status_code == 200
            assert (await runtime.get())["status"] == "busy"
            (app.root / "go").touch()
            await reading
        assert events.text == "Finished."
        log += map(json.loads, (await process.stdout.read()).splitlines())
        assert await process.wait() == 0
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    text = json.dumps(log, ensure_ascii=False)
    assert "key: ••••••‹SERVICE_TOKEN› file: None" in text
    assert "unended=••••••" in text
    assert "broken.py" in text
    assert [secret for secret in (KEY, "in-the-query", "caller-Tok3n") if secret in text] == []
    assert {"method": "POST", "path": "/threads/u/runs/wait", "status": 503}.items() <= next(
        line for line in log if line.get("status") == 503
    ).items()
    assert "/healthz" not in text
    assert ".env is not read" in text


def test_start_refuses_another_address_without_auth_and_names_a_taken_port():
    with pytest.raises(B4Error, match=r"no src/auth\.py.*--no-auth"):
        _listen("0.0.0.0", 0, public=False)
    with _listen("localhost", 0, public=False) as taken, pytest.raises(B4Error, match="--port"):
        _listen(*taken.getsockname()[:2], public=True)


@pytest.mark.parametrize("debugger", [False, True])
async def test_one_switch_keeps_the_debugger_at_home(app, llm, debugger):
    configure(app, debugger=debugger)
    async with Runtime.serving(replace(app, deployed=True)) as runtime:
        llm.queue(calls(("broken", {}), ("deploy", {"env": "prod"})), Reply("Done."))
        parked = await runtime.send()
        seen = json.dumps([parked, await runtime.get("/state")])
        assert ("broken.py" in seen, "key: None" in seen) == (debugger, debugger)
        assert ("args" in parked.prompts[0]["accepts"]) == debugger
        assert any(app.state_dir.rglob("*calls*/*")) == debugger

        counted = await runtime.stream(
            "runs/stream", {"route": "/count#graph", "input": {"n": 1}}, thread="g"
        )
        step = {"checkpoint_id": counted.of("node_start")[0]["checkpointId"]}
        edit = answers(parked.prompts, ["once"])
        edit["resume"][0]["args"] = {"env": "staging"}
        by_hand = {"route": "/chat#agent", "name": "broken"}
        responses = [
            await runtime.http.post("/threads/t/resume", json=edit),
            await runtime.http.get("/tools", params={"route": "/chat#agent"}),
            await runtime.http.get("/threads/t/caller"),
            await runtime.http.post("/threads/h/tools/call", json=by_hand),
            await runtime.http.post("/threads/g/fork", json=step | {"values": {"n": 5}}),
            await runtime.http.post("/threads/t/fork", json={"turn": 0, "model": "openai:dear"}),
        ]
        if debugger:
            assert [response.status_code for response in responses] == [200] * 6
        else:
            assert list(map(fault, responses)) == [(403, "debugger_off")] * 6
            assert (await runtime.answer(parked, "once")).text == "Done."
        assert (await runtime.http.post("/threads/g/fork", json=step)).status_code == 200
    assert runtime.file("deployed") == ("staging\n" if debugger else "prod\n")
    assert debugger_is_on()


async def test_what_a_thread_kept_under_dev_is_not_served(app, llm):
    graph = """
        from langgraph.graph import MessagesState, StateGraph
        from langgraph.prebuilt import ToolNode
        def broken() -> str:
            "Fail."
            raise ValueError("no")
        def ask(state):
            call = {"id": "c", "name": "broken", "args": {}}
            return {"messages": [{"role": "ai", "content": "", "tool_calls": [call]}]}
        steps = [("ask", ask), ("tools", ToolNode([broken], handle_tool_errors=True))]
        graph = StateGraph(MessagesState).add_sequence(steps).set_entry_point("ask").compile()
    """
    write_files(app.root, {"src/app/flow/index.py": graph})

    async def tracebacks(runtime, thread):
        seen = [
            (await runtime.http.get(f"/threads/{thread}/{path}")).text
            for path in ("state", "runs/stream")
        ]
        return [".py:" in text for text in seen]

    async with Runtime.serving(app) as runtime:
        llm.queue(calls(("broken", {})))
        await runtime.send()
        await runtime.stream("runs/stream", say("go", "/flow#graph"), thread="g")
        assert [await tracebacks(runtime, thread) for thread in "tg"] == [[True, True]] * 2
    async with Runtime.serving(replace(app, deployed=True)) as runtime:
        assert [await tracebacks(runtime, thread) for thread in "tg"] == [[False, False]] * 2
        assert "broken.py" not in json.dumps(await runtime.send())


async def test_a_client_cannot_choose_the_model_through_a_threads_metadata(app, llm):
    origin = ForkOrigin("other", 0, model="openai:dear")
    async with Runtime.serving(replace(app, deployed=True)) as runtime:
        made = await runtime.http.post("/threads", json={"metadata": origin.metadata})
        await runtime.send(thread=made.json()["thread_id"])
    assert llm.requests[-1]["model"] != "dear"


async def test_mounted_in_fastapi_with_no_lifespan(app, llm):
    configure(app, shell={"network": True})
    web = FastAPI()
    web.mount("/agent", create_app(app.root))
    async with hosted(app, web) as runtime:
        probes = await asyncio.gather(*(runtime.http.get("/readyz") for _ in range(3)))
        assert [probe.status_code for probe in probes] == [200] * 3
        await assert_commands_miss_only_its_port(runtime, llm)
        assert fault(await runtime.http.get("/tools")) == (403, "debugger_off")
    assert "FROM_FILE" not in os.environ


@pytest.mark.parametrize("finishes", [True, False])
async def test_a_starlette_lifespan_drains_up_to_the_limit(app, llm, monkeypatch, finishes):
    monkeypatch.setattr(server, "DRAIN_S", 30 if finishes else 0.05)
    agent = create_app(app.root)
    llm.queue(calls(("slow", {})), Reply("Finished."))
    async with hosted(app, Starlette(routes=[Mount("/agent", agent)])) as runtime:
        async with agent.lifespan():
            events, reading = runtime.in_background(body=say("go"))
            await eventually(lambda: events.of("tool_call"))
            if finishes:
                (app.root / "go").touch()
        await reading
    assert events.text == ("Finished." if finishes else "")
    assert ("error" in events.output) != finishes
    assert debugger_is_on()


def test_a_test_client_works_with_a_lifespan_and_with_a_loop_for_each_request(app, llm):
    agent = create_app(app.root)
    llm.queue(Reply("One."), Reply("Two."))
    with TestClient(agent) as client:
        assert client.post("/threads/t/runs/wait", json=say("1")).status_code == 200
    client = TestClient(Starlette(routes=[Mount("/agent", agent)]))
    assert client.post("/agent/threads/t/runs/wait", json=say("2")).status_code == 200
    assert len(client.get("/agent/threads/t/state").json()["values"]["messages"]) == 4


async def test_an_auth_file_makes_a_mounted_app_public_and_guards_it(app):
    write_files(app.root, AUTH)
    agent = create_app(app.root)
    web = FastAPI()
    web.mount("/agent", agent)
    async with agent.lifespan(), hosted(app, web) as runtime:
        runtime.http.headers["host"] = "app.example"
        assert (await runtime.http.get("/healthz")).status_code == 200
        assert (await runtime.http.post("/threads", json={})).status_code == 401
        assert (await runtime.http.get("/tools")).status_code == 401
        made = await runtime.http.post("/threads", json={}, headers={"x-user": "ada"})
        assert made.status_code == 200


SAME_SITE = {"host": "app.example", "origin": "https://app.example"}


@pytest.mark.parametrize(
    ("no_auth", "client", "headers", "refusal"),
    [
        (False, "127.0.0.1", {}, None),
        (False, "127.0.0.1", SAME_SITE, "host_not_allowed"),
        (False, "192.0.2.7", {}, "host_not_allowed"),
        (True, "192.0.2.7", SAME_SITE, None),
        (
            True,
            "192.0.2.7",
            {"origin": "https://app.example", "sec-fetch-site": "same-origin"},
            None,
        ),
        (True, "192.0.2.7", SAME_SITE | {"origin": "https://b.example"}, "cross_site_request"),
        (True, "192.0.2.7", SAME_SITE | {"sec-fetch-site": "same-site"}, "cross_site_request"),
    ],
)
async def test_who_is_served(app, no_auth, client, headers, refusal):
    agent = create_app(app.root, no_auth=no_auth)
    in_process = httpx.ASGITransport(agent, client=(client, 1))
    async with agent.lifespan(), httpx.AsyncClient(transport=in_process) as http:
        response = await http.post("http://127.0.0.1/threads", json={}, headers=headers)
    assert fault(response) == (403, refusal) if refusal else response.status_code == 200
