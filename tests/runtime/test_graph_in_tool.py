"""A tool that runs a LangGraph graph of its own, inside the agent's."""

import itertools

from tests.support.runtime import calls

TOOLS = """
    from typing import TypedDict
    from langgraph.graph import START, StateGraph
    from b4tui.sdk import Agent

    class Count(TypedDict):
        n: int

    def add(state, writer):
        writer("progress")
        return {"n": state["n"] + 1}

    def graph(checkpointer):
        builder = StateGraph(Count).add_node(add).add_edge(START, "add")
        return builder.compile(checkpointer=checkpointer)

    def plain(checkpointer: bool | None):
        return graph(checkpointer).invoke({"n": 1})

    async def awaited(checkpointer: bool | None):
        return await graph(checkpointer).ainvoke({"n": 1})

    agent = Agent("openai:test", tools=[plain, awaited])
"""


async def test_a_tools_graph_runs_with_or_without_a_checkpointer(serve, llm):
    runtime = await serve({"src/app/chat/index.py": TOOLS})
    cases = itertools.product(("plain", "awaited"), (None, False))
    llm.queue(calls(*((name, {"checkpointer": given}) for name, given in cases)))
    events = await runtime.send()
    assert [result["content"] for result in events.results] == ['{"n":2}'] * 4
    assert events.text == "OK."
