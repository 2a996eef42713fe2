"""A fork is the same whatever its origin does meanwhile."""

import threading

import pytest

from b4tui.runtime.runners.agent.checkpoints import Checkpoints
from tests.support.model_server import held
from tests.support.runtime import calls, say
from tests.support.waiting import eventually


@pytest.mark.parametrize("origin", ["ends a run", "runs again"])
async def test_a_fork_has_nothing_that_its_origin_did_later(serve, llm, monkeypatch, origin):
    runtime, release = await serve(), threading.Event()
    await runtime.send("one")
    stood = (await runtime.get("/state"))["values"]
    list_places = Checkpoints.agent_places

    async def end_the_run(checkpoints, thread_id):
        places = await list_places(checkpoints, thread_id)
        release.set()
        await running
        return places

    async def run_again(checkpoints, thread_id):
        await runtime.send("two")
        return await list_places(checkpoints, thread_id)

    if origin == "ends a run":
        read = calls(("readFile", {"path": "notes.txt"}))
        llm.queue(read, read, held(release))
        _, running = runtime.in_background(body=say("two"))
        await eventually(lambda: len(llm.requests) == 4)
    meanwhile = end_the_run if origin == "ends a run" else run_again
    monkeypatch.setattr(Checkpoints, "agent_places", meanwhile)

    fork = (await runtime.http.post("/threads/t/fork", json={"turn": 1})).json()["thread_id"]

    assert (await runtime.http.get(f"/threads/{fork}/state")).json()["values"] == stood
