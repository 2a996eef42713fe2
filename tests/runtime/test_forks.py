"""Forks over HTTP: of an agent's turns, and of a graph's turns and steps."""

import threading

import pytest

from b4tui.core.model_calls.call_files import CallFiles
from tests.support.doubling_graph import GRAPH
from tests.support.model_server import Reply
from tests.support.runtime import answers, calls, fault, say
from tests.support.waiting import eventually

PLANNED = {"src/app/chat/plan.md": "- [ ] start\n"}
PRUNING = """
    from langgraph.checkpoint.memory import InMemorySaver
    class Saver(InMemorySaver):
        def prune(self, thread_ids, strategy):
            steps = self.storage[thread_ids[0]][""]
            for older in sorted(steps)[:-1]:
                del steps[older]
    config = {"checkpointer": Saver()}
"""
COUNTING = {
    "src/app/chat/state.py": """
        from pydantic import BaseModel
        class State(BaseModel):
            count: int = 0
    """,
    "src/app/chat/tools/bump.py": """
        from b4tui.sdk import current_run
        def bump():
            return {"result": "ok", "state": {"count": current_run().state["count"] + 1}}
    """,
}


def plan(text):
    return calls(("writeTodos", {"todos": [{"content": text, "status": "pending"}]}))


async def fork(runtime, thread="t", **body):
    response = await runtime.http.post(f"/threads/{thread}/fork", json=body)
    assert response.status_code == 200, response.text
    return response.json()["thread_id"]


async def state(runtime, thread):
    return (await runtime.http.get(f"/threads/{thread}/state")).json()


@pytest.mark.parametrize("config", ["config = {}", PRUNING], ids=["built in", "pruning"])
async def test_a_fork_is_the_thread_as_it_stood_after_that_turn(serve, llm, config):
    runtime = await serve({**PLANNED, "b4.config.py": config})
    stood = []
    for turn in ("one", "two", "three"):
        llm.queue(plan(turn), Reply(f"did {turn}"))
        await runtime.send(turn)
        stood.append((await state(runtime, "t"))["values"])

    for turn, values in enumerate(stood, 1):
        assert (await state(runtime, await fork(runtime, turn=turn)))["values"] == values
    second = await fork(runtime, turn=2)
    assert (await state(runtime, await fork(runtime, second, turn=1)))["values"] == stood[0]
    assert (await state(runtime, "t"))["values"] == stood[2]
    assert {record["turn"] for record in CallFiles(runtime.app, second).records()} == {1, 2}

    await runtime.http.delete("/threads/t")
    await runtime.send("other", thread=second)
    await runtime.send("anew", thread=await fork(runtime, second, turn=0))
    sent = [[m["content"] for m in r["messages"] if m["role"] == "user"] for r in llm.requests]
    assert sent[-2:] == [["one", "two", "other"], ["anew"]]


async def test_a_fork_has_the_summary_parameters_and_state_of_its_turn(serve, llm):
    config = """
        summarize = lambda messages, **_: f"up to {messages[0].text}"
        config = {"summarization": {
            "enabled": True, "maxTokens": 1, "keepRecentTurns": 1, "summarize": summarize
        }}
    """
    files = {name.replace("chat", "shop/[tenant]"): text for name, text in COUNTING.items()}
    agent = "from b4tui.sdk import Agent\nagent = Agent('openai:test')"
    runtime = await serve(
        {**files, "src/app/shop/[tenant]/index.py": agent, "b4.config.py": config}
    )
    for tenant in "abc":
        llm.queue(calls(("bump", {})))
        await runtime.stream("runs/stream", say(tenant, "/shop/[tenant]#agent", tenant=tenant))

    values = (await state(runtime, await fork(runtime, turn=2)))["values"]

    assert (values["tenant"], values["count"]) == ("b", 2)
    assert values["runningSummary"]["summary"] == "up to a"


async def test_state_that_a_saver_has_pruned_is_refused_and_not_guessed(serve, llm):
    runtime = await serve({**COUNTING, "b4.config.py": PRUNING})
    for _ in range(2):
        llm.queue(calls(("bump", {})))
        await runtime.send()
    assert fault(await runtime.http.post("/threads/t/fork", json={"turn": 1})) == (
        409,
        "state_pruned",
    )
    assert (await state(runtime, await fork(runtime, turn=2)))["values"]["count"] == 2


async def test_a_fork_has_no_prompt_of_its_origin_and_runs_no_tool_again(serve, llm):
    runtime = await serve(config={"approvals": {"grants": "required"}})
    llm.queue(calls(("deploy", {"env": "a"})))
    await runtime.answer(await runtime.send(), "once")
    llm.queue(calls(("deploy", {"env": "b"})))
    parked = await runtime.send()

    copy = await fork(runtime, turn=2)

    waiting = await runtime.http.get(f"/threads/{copy}/pending_interrupts")
    assert waiting.json() == {"interrupts": []}
    stolen = await runtime.http.post(
        f"/threads/{copy}/resume", json=answers(parked.prompts, ["once"])
    )
    assert fault(stolen) == (409, "stale_interrupt")
    assert (await runtime.send(thread=copy)).text == "OK."
    assert "It did not run." in llm.requests[-1]["messages"][-3]["content"]
    assert runtime.file("deployed") == "a\n"
    assert (await runtime.answer(parked, "once")).outcomes == ["completed"]


async def test_a_fork_keeps_its_model_through_a_resume_a_restart_and_a_further_fork(serve, llm):
    runtime = await serve()
    await runtime.send("one")
    copy = await fork(runtime, turn=1, model="openai:other")
    llm.queue(calls(("deploy", {"env": "a"})))
    parked = await runtime.send("two", thread=copy)
    runtime = await serve()
    await runtime.stream("resume", answers(parked.prompts, ["once"]), thread=copy)
    await runtime.send(thread=await fork(runtime, copy, turn=1))
    await runtime.send()

    assert [r["model"] for r in llm.requests] == ["test", "other", "other", "other", "test"]
    point = (await runtime.http.get(f"/threads/{copy}/fork?turn=1")).json()
    assert point == {"input": say("two")["input"], "model": "openai:other"}


async def test_a_fork_that_cannot_be_made_is_refused_and_leaves_nothing(serve, llm):
    runtime = await serve()
    await runtime.send()
    release = threading.Event()
    llm.respond = lambda _: release.wait(20) and Reply("late")
    _, run = runtime.in_background(body=say("two"))
    await eventually(lambda: len(llm.requests) == 2)

    async def refusal(body, thread="t"):
        return fault(await runtime.http.post(f"/threads/{thread}/fork", json=body))

    assert await refusal({"turn": 2}) == (409, "run_in_flight")
    assert await refusal({"turn": 3}) == (400, "turn_not_found")
    assert await refusal({"turn": 1, "model": "nonsense"}) == (400, "invalid_model")
    assert await refusal({"checkpoint_id": "x"}) == (400, "step_not_found")
    assert (await refusal({"turn": 0}, "absent"))[0] == 404
    for body in ({}, {"turn": -1}, {"turn": True}, {"turn": "1"}, {"turn": 1, "values": {}}):
        assert (await refusal(body))[1].startswith("Give turn")
    assert len(runtime.server._loaded.threads.list_threads()) == 1
    assert len((await state(runtime, await fork(runtime, turn=1)))["values"]["messages"]) == 2
    release.set()
    await run


async def test_a_graph_goes_on_from_any_step_with_its_state_edited(serve):
    runtime = await serve(GRAPH)
    for n in (1, 10):
        await runtime.stream("runs/stream", {"route": "/flow#graph", "input": {"n": n}})
    entries = (await state(runtime, "t"))["transcript"]
    step = [e["data"]["checkpointId"] for e in entries if e["type"] == "node_start"][1]
    point = (await runtime.http.get(f"/threads/t/fork?checkpoint_id={step}")).json()
    assert (point["next"], point["values"]["n"]) == (["add"], 2)

    messages = [point["values"]["messages"][0] | {"content": "edited"}]
    edit = {"n": 100, "seen": ["replaced"], "messages": messages}
    copy = await fork(runtime, checkpoint_id=step, values=edit)
    waiting = (await runtime.http.get(f"/threads/{copy}/pending_interrupts")).json()["interrupts"]
    body = answers(waiting, ["once"]) | {"route": "/flow#graph"}
    output = (await runtime.stream("resume", body, thread=copy)).output

    assert (output["n"], output["seen"], runtime.file("ran")) == (101, ["replaced", "edited"], "xx")
    assert (await state(runtime, await fork(runtime, turn=1)))["values"]["n"] == 3
    assert (await state(runtime, "t"))["values"]["n"] == 21
    for values in ({"n": "many"}, {"absent": 1}, {"messages": [{"type": "odd"}]}):
        body = {"checkpoint_id": step, "values": values}
        assert fault(await runtime.http.post("/threads/t/fork", json=body)) == (
            422,
            "invalid_values",
        )


@pytest.mark.parametrize("config", ["config = {}", PRUNING], ids=["built in", "custom"])
async def test_an_edit_at_any_step_leaves_the_same_nodes_to_run(serve, config):
    source = """
        import operator
        from typing import Annotated, TypedDict
        from langgraph.graph import START, StateGraph
        from langgraph.types import Command, Send

        class State(TypedDict):
            n: int
            seen: Annotated[list[str], operator.add]

        builder = StateGraph(State)
        for name in ("first", "left", "right", "sent", "last"):
            builder.add_node(name, lambda state, name=name: {"seen": [name]})
        builder.add_node("join", lambda state: Command(goto=[Send("sent", {}), Send("sent", {})]))
        builder.add_edge(START, "first").add_edge("first", "left").add_edge("first", "right")
        graph = builder.add_edge(["left", "right"], "join").add_edge("sent", "last").compile()
    """
    runtime = await serve({"src/app/flow/index.py": source, "b4.config.py": config})
    run = {"route": "/flow#graph", "input": {"n": 1}}
    whole = (await runtime.stream("runs/stream", run)).output
    entries = (await state(runtime, "t"))["transcript"]
    steps = dict.fromkeys(e["data"]["checkpointId"] for e in entries if e["type"] == "node_start")
    outputs = []
    for step in steps:
        copy = await fork(runtime, checkpoint_id=step, values={"n": 7})
        waiting = (await runtime.http.get(f"/threads/{copy}/pending_interrupts")).json()
        body = answers(waiting["interrupts"], ["once"]) | {"route": "/flow#graph"}
        outputs.append((await runtime.stream("resume", body, thread=copy)).output)
    assert outputs == [whole | {"n": 7}] * 5
