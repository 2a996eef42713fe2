"""A graph that raises says where, to its author and to no caller of a deployed app."""

import asyncio
import json
from dataclasses import replace

import pytest

from b4tui.console.threads import export
from tests.support.apps import write_files
from tests.support.console import blocks, open_model, open_screen, turn
from tests.support.runtime import Runtime, say
from tests.support.terminal import run
from tests.ui.test_graphs import start_on

GRAPHS = {
    "src/app/nested/index.py": """
        from langgraph.graph import MessagesState, StateGraph
        def look(state):
            return {}["ticket"]
        inner = StateGraph(MessagesState).add_node(look).set_entry_point("look").compile()
        graph = StateGraph(MessagesState).add_node("all", inner).set_entry_point("all").compile()
    """,
    "src/app/orders/index.py": """
        from langgraph.graph import MessagesState, StateGraph
        from langgraph.prebuilt import ToolNode
        def find() -> str:
            "Find an order."
            return {}["A1"]
        def ask(state):
            call = {"id": "c", "name": "find", "args": {}}
            return {"messages": [{"role": "ai", "content": "", "tool_calls": [call]}]}
        steps = [("ask", ask), ("tools", ToolNode([find]))]
        graph = StateGraph(MessagesState).add_sequence(steps).set_entry_point("ask").compile()
    """,
}


@pytest.fixture
def app(chat_app):
    write_files(chat_app.root, GRAPHS)
    return chat_app


async def test_a_failed_node_names_its_line_once(app, serve_app):
    async with serve_app() as target, open_screen(target, None) as screen:
        await start_on(screen.model, "/nested")
        conversation = await turn(screen.model, "go")
        await screen.see("▸ at src/app/nested/index.py:")
        exported = json.dumps([*map(export.to_json, conversation.transcript.blocks)])
        assert exported.count(" in look") == 1
        assert " in look" in export.to_markdown(conversation.transcript.blocks)
        printed = await asyncio.to_thread(run, "run", "/nested", "go", cwd=app.root)
    assert printed.stderr.count('return {}["ticket"]') == 1


async def test_a_tool_that_ends_the_run_is_failed_and_has_the_only_traceback(app, serve_app):
    async with serve_app() as target, open_model(target, None) as model:
        await start_on(model, "/orders")
        conversation = await turn(model, "go")
    [call] = blocks(conversation, "tool")
    assert (call["status"], call["result"]) == ("failed", "KeyError: 'A1'")
    assert call["diagnostics"]["file"] == "src/app/orders/index.py"
    assert [node["diagnostics"] for node in blocks(conversation, "node")] == [None, None]


async def test_a_deployed_app_serves_no_traceback_of_a_node(app):
    async def tells_where(runtime):
        return [
            "index.py" in (await runtime.http.get(f"/threads/t/{path}")).text
            for path in ("state", "runs/stream")
        ]

    async with Runtime.serving(app) as runtime:
        await runtime.stream("runs/stream", say("go", "/nested#graph"))
        assert await tells_where(runtime) == [True, True]
    async with Runtime.serving(replace(app, deployed=True)) as runtime:
        assert await tells_where(runtime) == [False, False]
        events = await runtime.stream("runs/stream", say("go", "/nested#graph"))
    assert "index.py" not in json.dumps(events)
