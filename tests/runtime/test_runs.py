import asyncio
import os
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, suppress

import httpx
import pytest

from b4tui.protocol.events import Done, TextDelta
from b4tui.runtime.runs.live_events import MAX_VIEWERS, LiveEvents
from tests.support.apps import write_app
from tests.support.runtime import CHAT, Runtime, answers, bash, calls, connect, is_running, say
from tests.support.waiting import eventually

SLOW = "echo $$ >> pids; exec sleep 100"
BYPASS = {"permissions": {"mode": "bypass"}}
SERVE = """
import socket, sys, uvicorn
from pathlib import Path
from b4tui.core.app.folder import App
from b4tui.runtime.loading.app_loader import load_app
from b4tui.runtime.http.server import RuntimeServer
asgi = RuntimeServer(load_app(App(Path(sys.argv[1])), None)).asgi
uvicorn.Server(uvicorn.Config(asgi, log_config=None)).run([socket.socket(fileno=int(sys.argv[2]))])
"""


@pytest.fixture
def held_reply(llm):
    """The model says "Half way", then waits until the event is set."""
    go_on = threading.Event()

    def deltas():
        yield from ({"content": "Half"}, {"content": " way"})
        go_on.wait(60)
        yield {"content": " there"}

    llm.queue(deltas())
    yield go_on
    go_on.set()


async def test_a_run_outlives_its_client_and_can_be_rejoined(serve, held_reply):
    runtime = await serve()
    first, reading = runtime.in_background(body=say("go"))
    await eventually(lambda: first.text == "Half way")
    reading.cancel()
    for response in (
        await runtime.http.post("/threads/t/runs/stream", json=say("again")),
        await runtime.http.delete("/threads/t"),
    ):
        assert response.json()["error"]["details"]["code"] == "run_in_flight"

    second, reading = runtime.in_background()
    (state,) = await eventually(lambda: second.of("state"))
    held_reply.set()
    await reading

    assert (state["live"], state["values"], state["input"]) == (True, None, say("go")["input"])
    assert state["turn"] == [{"type": "chunk", "data": "Half way"}]
    assert second.text == " there"
    assert second.output["messages"][-1]["kwargs"]["content"] == "Half way there"


async def test_a_cancel_keeps_the_words_so_far(serve, held_reply):
    runtime = await serve()
    events, reading = runtime.in_background(body=say("go"))
    await eventually(lambda: events.text == "Half way")

    await runtime.http.post("/threads/t/cancel")
    await reading

    assert events.output == {"cancelled": True}
    assert (await runtime.get())["status"] == "interrupted"
    state = await runtime.get("/state")
    assert state["metadata"]["b4:turn"]["status"] == "stopped"
    assert [m["kwargs"]["content"] for m in state["values"]["messages"]] == ["go", "Half way"]


@pytest.mark.parametrize("ending", ["cancel", "shutdown"])
async def test_ending_a_run_kills_its_command_and_leaves_a_usable_thread(serve, llm, ending):
    runtime = await serve(config=BYPASS)
    llm.queue(bash("echo quick", SLOW))
    events, reading = runtime.in_background(body=say("go"))
    pid = int(await eventually(lambda: events.results and runtime.file("pids")))
    assert runtime.server.active_runs == 1

    if ending == "cancel":
        await runtime.http.post("/threads/t/cancel")
        assert (await reading).output == {"cancelled": True}
    else:
        await runtime.server.shutdown()
        assert (await reading).output == {"error": "Runtime server shutting down"}
        assert (await runtime.http.get("/healthz")).status_code == 503
        runtime = await serve()

    assert events.outcomes == ["completed", "cancelled"]
    await eventually(lambda: not is_running(pid))
    assert (await runtime.send()).text == "OK."
    quick, slow = (m["content"] for m in llm.requests[-1]["messages"] if m["role"] == "tool")
    assert "quick" in quick
    assert "may have taken effect" in slow


async def test_a_cancel_at_any_moment_loses_no_message_and_breaks_no_history(serve, llm):
    runtime = await serve(config=BYPASS)
    llm.respond = lambda request: calls(("listDir", {}), ("deploy", {"env": "prod"}))
    for count in range(12):
        events, reading = runtime.in_background(body=say(f"turn {count}"))
        await eventually(lambda: runtime.server.active_runs and len(events) >= count * 2)  # noqa: B023
        await runtime.http.post("/threads/t/cancel")
        assert (await reading).output == {"cancelled": True}

    llm.queue([{"content": "Done."}])
    assert (await runtime.send("turn 12")).text == "Done."
    asked = [m["content"] for m in llm.requests[-1]["messages"] if m["role"] == "user"]
    assert asked == [f"turn {count}" for count in range(13)]


async def test_an_approved_call_does_not_run_again_after_a_kill(serve, llm, tmp_path):
    app = write_app(tmp_path / "app", CHAT)
    llm.queue(calls(("deploy", {"env": "prod"}), ("runBash", {"command": SLOW})))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-c", SERVE, app.root, str(listener.fileno())]
        process = subprocess.Popen(command, pass_fds=[listener.fileno()])
        try:
            async with connect(listener.getsockname()[1]) as http:
                doomed = Runtime(app, http)
                approval = answers((await doomed.send()).prompts, ["once", "once"])
                _, reading = doomed.in_background("resume", approval)
                pid = int(await eventually(lambda: doomed.file("pids")))
                while "deployed to prod" not in str(await doomed.get("/state")):
                    await asyncio.sleep(0.01)
                process.kill()
                os.kill(pid, signal.SIGKILL)
                with suppress(httpx.HTTPError):
                    await reading
        finally:
            process.kill()
            process.wait()

    runtime = await serve()
    assert (await runtime.get())["metadata"]["cut_short"]
    again = await runtime.http.post("/threads/t/resume", json=approval)
    assert again.json()["error"]["details"]["code"] == "stale_interrupt"

    events = await runtime.send()

    assert (events.outcomes, events.text) == (["cancelled"], "OK.")
    assert "deployed to prod" in str(llm.requests[-1])
    assert (runtime.file("pids"), runtime.file("deployed")) == (f"{pid}\n", "prod\n")


async def test_a_deleted_thread_keeps_no_checkpoint(serve):
    runtime = await serve()
    for thread in ("t", "t", "other"):
        await runtime.send(thread=thread)

    with closing(sqlite3.connect(runtime.app.state_dir / "checkpoints.py.sqlite")) as database:
        query = "SELECT DISTINCT thread_id FROM b4tui_checkpoints ORDER BY 1"
        assert database.execute(query).fetchall() == [("other",), ("t",)]
        assert (await runtime.http.delete("/threads/t")).status_code == 204
        assert database.execute(query).fetchall() == [("other",)]
    assert (await runtime.http.get("/threads/t")).status_code == 404


async def test_graph_and_workflow_routes_end_with_their_output(serve):
    runtime = await serve(
        {
            "src/app/double/index.py": """
                from langgraph.graph import StateGraph
                workflow = StateGraph(dict)
                def agent(state): return {"n": state["n"] * 2}
                graph = workflow.add_node(agent).set_entry_point("agent").compile()
            """,
            "src/app/sync/index.py": "def workflow(given): return 1 / given['n']",
            "src/app/quiet/index.py": "async def workflow(given): pass",
        }
    )

    async def run(route):
        return await runtime.stream("runs/stream", {"route": route, "input": {"n": 4}})

    assert (await run("/double#graph")).output == {"n": 8}
    assert await run("/sync#workflow") == [("done", {"output": 0.25})]
    assert await run("/quiet#workflow") == [("done", {})]

    def wait(n):
        body = {"route": "/sync#workflow", "input": {"n": n}}
        return runtime.http.post("/threads/t/runs/wait", json=body)

    assert (await wait(2)).json() == 0.5
    assert (await wait(0)).json()["error"] == {
        "kind": "execution_error",
        "message": "ZeroDivisionError: division by zero",
    }


async def test_late_viewers_are_bounded_and_the_first_client_is_not():
    live = LiveEvents()
    first = live.watch()
    late = [live.join({}) for _ in range(MAX_VIEWERS)]
    assert b'"capacity"' in live.join({})
    for _ in range(30):
        live.emit(TextDelta("x" * 100_000))
    latest = live.join({})
    live.close(Done())

    async def read(stream):
        return b"".join([piece async for piece in stream])

    assert (await read(first)).count(b"event: chunk") == 30
    assert (await read(late[0])).endswith(b'event: detached\ndata: {"reason":"overflow"}\n\n')
    assert b'"turn_truncated":true' in await read(latest)
