"""A subgraph compiled with `checkpointer=True` remembers across turns, and so must its fork."""

import pytest

from tests.support.runtime import answers

GRAPH = """
    import operator
    from typing import Annotated, TypedDict
    from langgraph.graph import START, StateGraph

    class State(TypedDict):
        word: str
        recalled: list

    class Inner(State):
        heard: Annotated[list, operator.add]

    def listen(state):
        return {"heard": [state["word"]], "recalled": [*state["heard"], state["word"]]}

    inner = StateGraph(Inner).add_node(listen).add_edge(START, "listen").compile(checkpointer=True)
    graph = StateGraph(State).add_node("inner", inner).add_edge(START, "inner").compile()
"""
CUSTOM = """
    from langgraph.checkpoint.memory import InMemorySaver
    config = {"checkpointer": InMemorySaver()}
"""


@pytest.mark.parametrize("config", ["config = {}", CUSTOM], ids=["built in", "custom"])
async def test_a_fork_has_what_a_subgraph_remembered_then(serve, config):
    runtime = await serve({"src/app/flow/index.py": GRAPH, "b4.config.py": config})

    async def recalled(word, thread):
        body = {"route": "/flow#graph", "input": {"word": word}}
        return (await runtime.stream("runs/stream", body, thread=thread)).output["recalled"]

    assert [await recalled(word, "t") for word in "ab"] == [["a"], ["a", "b"]]
    for turn, words in enumerate(["x", "ax", "abx"]):
        fork = (await runtime.http.post("/threads/t/fork", json={"turn": turn})).json()
        assert await recalled("x", fork["thread_id"]) == [*words]

    # From a step, it runs with no memory, since LangGraph would otherwise skip it.
    entries = (await runtime.get("/state"))["transcript"]
    starts = [each["data"] for each in entries if each["type"] == "node_start"]
    step = [start["checkpointId"] for start in starts if "checkpointId" in start][-1]
    body = {"checkpoint_id": step, "values": {"word": "y"}}
    fork = (await runtime.http.post("/threads/t/fork", json=body)).json()["thread_id"]
    waiting = (await runtime.http.get(f"/threads/{fork}/pending_interrupts")).json()["interrupts"]
    body = answers(waiting, ["once"]) | {"route": "/flow#graph"}
    assert (await runtime.stream("resume", body, thread=fork)).output["recalled"] == ["y"]
