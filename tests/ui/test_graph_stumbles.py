"""What the console says when a graph is given a wrong key or a wrong answer."""

import asyncio

import httpx
import pytest

from b4tui.console.approvals.answer_forms import edit_note
from b4tui.console.transcript.blocks import NodeBlock
from b4tui.core.approvals.answers import FullAnswer
from tests.support.apps import write_files
from tests.support.console import answer, blocks, open_model, open_screen, turn
from tests.support.model_server import Reply
from tests.support.runtime import calls
from tests.support.terminal import run
from tests.ui.test_go_back import go_back_from
from tests.ui.test_graphs import start_on

DESK = """
    from dataclasses import dataclass
    from typing_extensions import TypedDict
    from langgraph.graph import START, StateGraph
    from langgraph.types import interrupt
    class State(TypedDict):
        ticket: str
        days: int
    {kind}
        author: str
    def ask(state):
        return {{"days": int(interrupt("How many days?"))}}
    graph = StateGraph(State, Context).add_node(ask).add_edge(START, "ask").compile()
"""
GRAPHS = {
    "src/app/desk/index.py": DESK.format(kind="@dataclass\n    class Context:"),
    "src/app/loose/index.py": DESK.format(kind="class Context(TypedDict):"),
    "src/app/held/index.py": '''
        from langchain.agents import create_agent
        from langchain.agents.middleware import HumanInTheLoopMiddleware
        def add(a: int, b: int) -> int:
            """Add."""
            return a + b
        middleware = [HumanInTheLoopMiddleware({"add": True})]
        graph = create_agent("openai:test", [add], middleware=middleware)
    ''',
}
AUTHOR = """The graph's context has no key "autor". Did you mean "author"?"""


@pytest.fixture
async def target(chat_app, serve_app, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    write_files(chat_app.root, GRAPHS)
    async with serve_app() as served:
        yield served


def notices(conversation):
    return [block["text"] for block in blocks(conversation, "notice")]


async def test_a_misspelt_key_is_named_and_the_run_goes_on(target):
    async with open_model(target, None) as model:
        await start_on(model, "/loose")
        model.threads.current.new_context = {"autor": "Ada"}
        thread = await turn(model, '{"tiket": "T-1", "days": 1}')
        ticket = """The graph's input has no key "tiket". Did you mean "ticket"?"""
        assert (notices(thread), len(thread.staged_answers.requests)) == ([ticket, AUTHOR], 1)

        await start_on(model, "/loose")
        model.threads.current.new_context = {"author": "Ada"}
        assert notices(await turn(model, '{"ticket": "T-1"}')) == []


async def test_a_context_that_cannot_be_built_leaves_no_thread(target):
    words = "/desk#graph", "{}", "--context", '{"autor": "Ada"}', "--url", target.address.url
    done = await asyncio.to_thread(run, "run", *words, cwd=target.app.root)
    assert (done.returncode, done.stderr) == (1, f"error: {AUTHOR}\n")
    listed = await asyncio.to_thread(run, "threads", "list", "--json", cwd=target.app.root)
    assert listed.stdout.strip() == "[]"


async def test_a_route_without_its_kind_gets_a_hint_that_names_no_route(target):
    async with httpx.AsyncClient(base_url=target.address.url, timeout=30) as http:
        for route in ("/desk", "/nope"):
            refusal = await http.post("/threads/t/runs/wait", json={"route": route})
            hint = f"Add its kind: {route}#agent, #graph, #workflow or #chain"
            assert refusal.status_code == 404
            assert f'"Unknown route: {route}. {hint}"' in refusal.text


async def test_a_wrong_answer_leads_back_to_the_question_with_no_toast(target):
    async with open_screen(target) as screen:
        threads, announced = screen.model.threads, []
        screen.model.inbox.arrived.connect(lambda item: announced.append(item.thread_id))
        await start_on(screen.model, "/desk")
        threads.current.new_context = {"author": "Ada"}
        origin = await turn(screen.model, '{"ticket": "T-1"}')
        await screen.until(lambda: announced)
        await answer(origin, FullAnswer("once", value="three"))
        await screen.see("ask failed after your answer", "choose the node")

        [node] = [b for b in origin.transcript.blocks if isinstance(b, NodeBlock)]
        await go_back_from(screen, node)
        await screen.see("Fork before ask")
        await screen.press("ctrl+s")
        await screen.until(lambda: threads.current is not origin and screen.model.inbox.items)
        await screen.see_no("Fork before ask")
        assert announced == [origin.thread_id]

        await answer(threads.current, FullAnswer("once"))
        await screen.see("How many days?")
        await screen.until(lambda: len(announced) == 2)
        await answer(threads.current, FullAnswer("once", value="3"))
        await screen.see('"days": 3')


async def test_middleware_shows_only_where_it_acts_and_speaks_of_no_rules(target, llm):
    llm.queue(calls(("add", {"a": 1, "b": 2})), Reply("Three."))
    async with open_model(target, None) as model:
        await start_on(model, "/held")
        thread = await turn(model, "1 + 2?")
        assert edit_note(thread.route) == "The edited call runs in its place."
        await answer(thread, "once")
        names = [block["name"] for block in blocks(thread, "node")]
        assert names == ["model", "HumanInTheLoopMiddleware.after_model", "tools", "model"]

        await start_on(model, "/chat")
        assert "rules are checked again" in edit_note(model.threads.current.route)
