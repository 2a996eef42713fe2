"""Real LangGraph graphs in the console: chats, forms, nodes and the picture."""

import asyncio
import json
from dataclasses import replace
from itertools import pairwise

import pytest
from rich.cells import cell_len

from b4tui.console.threads import export
from b4tui.console.threads.graph_path import path_taken
from b4tui.console.threads.run_input import run_input
from b4tui.console.transcript.reducer import Transcript
from b4tui.core.app.routes import GraphEdge, Route, RouteGraph
from b4tui.protocol.events import Done, NodeEnd, NodeStart, UserMessage
from b4tui.ui.panels.inspect.graph_view import lay_out
from tests.support.apps import write_files
from tests.support.console import blocks, open_model, open_screen, turn
from tests.support.model_server import Reply
from tests.support.reopening import reopened
from tests.support.runtime import calls
from tests.support.terminal import run

SECRET = "sk-node-0123456789abcdef"
GRAPHS = {
    "src/app/talk/index.py": '''
        from langchain.agents import create_agent
        from langgraph.graph import START, MessagesState, StateGraph
        def add(a: int, b: int) -> int:
            """Add."""
            return a + b
        builder = StateGraph(MessagesState).add_node("helper", create_agent("openai:test", [add]))
        graph = builder.add_edge(START, "helper").compile()
    ''',
    "src/app/poem/index.py": """
        from dataclasses import dataclass
        from typing import Literal
        from typing_extensions import TypedDict
        from langgraph.graph import END, START, StateGraph
        class State(TypedDict):
            topic: str
            lines: int
            mood: Literal["calm", "wild"]
            poem: str
        @dataclass
        class Context:
            author: str
        def write(state, runtime):
            return {"poem": f"{state['topic']} by {runtime.context.author}", "lines": 1}
        def route(state) -> Literal["review", "__end__"]:
            return "review" if state.get("mood") == "wild" else END
        builder = StateGraph(State, Context).add_node(write).add_node("review", lambda state: {})
        builder.add_edge(START, "write").add_conditional_edges("write", route)
        graph = builder.compile(interrupt_before=["review"])
    """,
}


@pytest.fixture
def graphs(chat_app, serve_app, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    write_files(chat_app.root, GRAPHS)
    return serve_app


async def start_on(model, route_id):
    routes = (await model.connection.described()).routes
    model.threads.new(next(route for route in routes if route.id == route_id))


def outline(transcript_blocks):
    return [
        (b["type"], b.get("name") or b.get("text"), b.get("status"), outline(b.get("children", ())))
        for b in transcript_blocks
        if b["type"] != "usage"
    ]


def shown(conversation):
    return outline(map(export.to_json, conversation.transcript.blocks))


async def test_a_chat_shows_its_subgraph_live_reopened_and_exported(graphs, llm):
    llm.queue(calls(("add", {"a": 1, "b": 2})), Reply("Three."))
    async with graphs() as target, open_model(target, None, secrets=[SECRET]) as model:
        await start_on(model, "/talk")
        live = await turn(model, "1 + 2?")
        inside = [
            ("node", "model", "completed", []),
            ("node", "tools", "completed", []),
            ("tool", "add", "completed", []),
            ("node", "model", "completed", []),
            ("answer", "Three.", None, []),
        ]
        assert shown(live) == [
            ("user", "1 + 2?", None, []),
            ("node", "helper", "completed", inside),
            ("answer", "Three.", None, []),
        ]
        assert shown(await reopened(model)) == shown(live)

        await start_on(model, "/poem")
        model.threads.current.new_context = {"author": SECRET}
        await turn(model, '{"topic": "rain"}')
        live = await turn(model, '{"topic": "snow"}')
        again = await reopened(model)
        assert [len(blocks(again, kind)) for kind in ("node", "output")] == [2, 2]
        assert again.context == live.context == {"author": SECRET}
        markdown = export.to_markdown(again.transcript.blocks)
        assert 'Node **write** (completed)\n\n```json\n{\n  "poem": "snow by ••••••"' in markdown
        assert SECRET not in markdown + str(blocks(again, "node"))


async def test_a_form_starts_a_graph_and_the_picture_shows_where_it_waits(graphs):
    async with graphs() as target, open_screen(target, None, size=(80, 24)) as screen:
        await start_on(screen.model, "/poem")
        await screen.see("Enter opens the form")
        await screen.submit("rain")
        await screen.see("Input · /poem#graph", "whole number")
        await screen.press("y", "enter", "x", "ctrl+s")
        await screen.see("lines: this is not a number.")
        await screen.press("backspace", "2", "enter", "w", "escape")
        await screen.see_no("Input ·")
        await screen.press("alt+n")
        await screen.see("●\N{NO-BREAK SPACE}wild")
        await screen.press("ctrl+r")
        await screen.see('{"topic":"rainy","lines":2,"mood":"wild"}')
        await screen.press("ctrl+s")
        await screen.see("Context · /poem#graph", "author *")
        await screen.submit("Ann")
        await screen.see("◆ write", "poem: rainy by Ann")
        await screen.until(lambda: screen.model.threads.current.staged_answers.requests)
        assert screen.model.threads.current.draft == ""
        await screen.press("alt+i")
        await screen.see("│ ◆ write │", "│ ! review │", "○ end", "waits at review")
        await screen.press("l")
        await screen.see("┄┄► review")


async def test_run_takes_text_and_a_context(graphs, llm, chat_app):
    llm.queue(Reply("Hello."))
    async with graphs() as target:

        def b4(*words):
            return asyncio.to_thread(run, "run", *words, cwd=chat_app.root)

        talk, poem, wrong = await asyncio.gather(
            b4("/talk", "hi"),
            b4(
                "/poem",
                '{"topic": "rain"}',
                "--context",
                '{"author": "Ann"}',
                "--url",
                target.address.url,
            ),
            b4("/poem", "{}", "--context", "[]"),
        )
    assert (talk.stdout, talk.stderr) == ("Hello.\n", "")
    assert json.loads(poem.stdout)["poem"] == "rain by Ann"
    assert "◆ write  poem: rain by Ann" in poem.stderr
    assert (wrong.returncode, "JSON object" in wrong.stderr) == (2, True)


def message(text):
    return {"messages": [{"role": "user", "content": text}]}


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        ({"properties": {"messages": {}}}, '{"a": 1}', message('{"a": 1}')),
        ({"properties": {"messages": {}}}, json.dumps(message("hi")), message("hi")),
        ({"properties": {"messages": {}, "a": {}}}, '{"a": 1}', {"a": 1}),
        ({"properties": {"a": {"type": "string"}}}, "42", {"a": "42"}),
        ({"type": "string"}, "42", "42"),
        ({"type": "string"}, '"42"', "42"),
    ],
)
def test_text_becomes_the_input_that_the_schema_asks_for(schema, text, value):
    graph = RouteGraph("messages" in schema.get("properties", {}), schema)
    assert run_input(Route("/g", "graph", graph=graph), {}, text) == value


def test_a_picture_has_a_place_for_each_name_and_fits_or_is_left_out():
    nodes = ("__start__", 'a"]; x --> y', "日本語", *(f"worker_{n}" for n in range(27)))
    edges = [GraphEdge(*pair) for pair in pairwise(nodes)]
    chain = RouteGraph(nodes=nodes, edges=(*edges, GraphEdge(nodes[9], nodes[1], True, '"|]')))
    fan = replace(chain, edges=tuple(GraphEdge(nodes[0], name, True) for name in nodes[1:]))
    for graph in (chain, fan):
        rows = lay_out(graph, 78)
        places = {c["style"]: len(c["text"]) for r in rows for c in r if c["style"][-5:] == ":text"}
        assert len(places) == len(nodes)
        assert [places[f"nodestyle:n{n}:text"] for n in (1, 2)] == [cell_len(nodes[1]) + 2, 8]
    assert lay_out(chain, 10) == ()


def test_the_path_has_a_join_that_spans_steps_and_no_branch_that_was_not_taken():
    fixed = ["__start__ a", "__start__ b", "b c", "a d", "c d"]
    edges = [GraphEdge(*pair.split()) for pair in fixed]
    again, done = GraphEdge("d", "a", True), GraphEdge("d", "__end__", True)
    graph = RouteGraph(nodes=("__start__", *"abcd", "__end__"), edges=(*edges, again, done))
    transcript = Transcript([UserMessage("go")])
    for name, step in zip("abcd", (1, 1, 2, 3), strict=True):
        transcript.apply(NodeStart(name, name, step))
        transcript.apply(NodeEnd(name, name))
    assert path_taken(graph, transcript).edges == set(edges)
    transcript.apply(Done())
    path = path_taken(graph, transcript)
    assert (path.steps, path.edges) == ([["a", "b"], ["c"], ["d"]], {*edges, done})
