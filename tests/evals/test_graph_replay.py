"""Threads of graphs and chains, saved and replayed. Their models are LangChain's real clients."""

import json
import os
import re

import httpx
import pytest

from b4tui.console.evals import saving
from b4tui.core.app.folder import App
from b4tui.core.approvals.answers import FullAnswer
from b4tui.core.errors import B4Error
from b4tui.core.evals.eval_files import read_eval
from b4tui.core.evals.report import CaseReport, EvalOptions
from b4tui.runtime.debugging.switch import debugger_off
from b4tui.runtime.evals.isolated_app import IsolatedApp
from b4tui.testing import AppUnderTest, TurnError
from tests.console.evals.test_saving import answer, save
from tests.evals.in_process import run_evals
from tests.support.apps import write_files
from tests.support.console import attached, open_model, turn
from tests.support.model_server import Reply
from tests.support.runtime import Runtime, calls

COMMON = """
    import datetime, operator, os, time
    from pathlib import Path
    from typing import Annotated, TypedDict
    from langchain.agents import create_agent
    from langchain.agents.middleware import HumanInTheLoopMiddleware
    from langchain.chat_models import init_chat_model
    from langchain_core.messages import ToolMessage
    from langchain_core.output_parsers import StrOutputParser
    from langchain_core.prompts import ChatPromptTemplate
    from langchain_core.runnables import RunnableLambda
    from langchain_core.tools import InjectedToolCallId, tool
    from langgraph.graph import END, START, MessagesState, StateGraph
    from langgraph.types import Command, Send, interrupt
    from pydantic import BaseModel

    model = init_chat_model("openai:test", streaming=True, cache=False)

    def mark(what):
        with open(os.environ["MARKS"], "a") as marks:
            marks.write(what + "\\n")

    @tool
    def mail(to: str, times: int = 1) -> dict:
        "Send it."
        mark(f"mail:{to}")
        return {"sent": to}
"""
JOKES = """
    class Subjects(BaseModel):
        subjects: list[str]

    class State(TypedDict, total=False):
        topic: str
        subjects: list[str]
        jokes: Annotated[list, operator.add]
        verdict: str
        luck: str

    def plan(state):
        mark("plan")
        quiet = model.with_structured_output(Subjects).with_config(tags=["nostream"])
        return dict(quiet.invoke(f"Plan {state['topic']} at {datetime.datetime.now()}"))

    def joke(state):
        time.sleep(0.1 * (state["topic"] == os.environ["SLOW"]))
        prompt = f"{os.environ['VERB']} {state['topic']}"
        return {"jokes": ["".join(piece.text for piece in model.stream(prompt))]}

    async def judge(state):
        verdicts = await model.abatch([f"Rate {each}" for each in state["jokes"]])
        said = interrupt({"rated": [each.text for each in verdicts]})
        return {"verdict": said, "luck": os.urandom(4).hex()}

    inner = StateGraph(State).add_node(joke).set_entry_point("joke").compile()
    builder = StateGraph(State).add_node(plan).add_node(judge).set_entry_point("plan")
    builder.add_node("write", lambda state: {"jokes": inner.invoke(state)["jokes"]})
    fan_out = lambda state: [Send("write", {"topic": each}) for each in state["subjects"]]
    builder.add_conditional_edges("plan", fan_out)
    graph = builder.add_edge("write", "judge").compile()
"""
MAILER = """
    from langchain.agents import AgentState

    class Desk(AgentState):
        urgent: bool

    @tool
    def ask(question: str) -> str:
        "Ask an expert."
        return model.invoke(question).text + interrupt("Pass it on?")

    @tool
    def flag(id: Annotated[str, InjectedToolCallId]) -> Command:
        "Make it urgent."
        return Command(update={"urgent": True, "messages": [ToolMessage("ok", tool_call_id=id)]})

    review = HumanInTheLoopMiddleware({"mail": True})
    graph = create_agent(model, [mail, ask, flag], middleware=[review], state_schema=Desk)
"""
CHAIN = """
    def send(text, config):
        return f"{text} {mail.invoke({'to': config['configurable']['to']})['sent']}"

    prompt = ChatPromptTemplate([("system", "Be brief."), ("user", "Greet {name}")])
    chain = prompt | model | StrOutputParser() | RunnableLambda(send)
"""
ROUTES = {"jokes": JOKES, "mailer": MAILER, "greet": CHAIN}
FILES = {f"src/app/{name}/index.py": COMMON + text for name, text in ROUTES.items()}


@pytest.fixture(autouse=True)
def marks(monkeypatch, tmp_path, llm):
    """Gives what the app's code has really done since it was last asked."""
    monkeypatch.setattr(saving, "run_evals", run_evals)
    file = tmp_path / "marks"
    file.touch()
    for name, value in {"MARKS": str(file), "SLOW": "cats", "VERB": "Mock"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("OPENAI_API_KEY", "test")

    def taken():
        done = file.read_text().split()
        file.write_text("")
        return done

    return taken


def chat(text):
    return json.dumps({"messages": [{"role": "user", "content": text}]})


def respond(request):
    asked = request["messages"][-1]["content"]
    return Reply('{"subjects": ["cats", "dogs"]}' if asked.startswith("Plan") else f"<{asked}>")


async def replay(app, file, **options):
    running = run_evals(app, EvalOptions((file,), **options))
    [report] = [each async for each in running if isinstance(each, CaseReport)]
    return [each.message for each in report.differences], report.drift


@pytest.mark.filterwarnings("ignore:Pydantic serializer")  # From OpenAI's structured output.
async def test_parallel_nodes_get_their_own_replies(chat_app, serve_app, llm, marks, monkeypatch):
    write_files(chat_app.root, FILES)
    llm.respond = respond
    async with serve_app() as target, open_model(target, "/jokes#graph") as model:
        await answer(await turn(model, '{"topic": "pets"}'), FullAnswer("once", value="funny"))
        asked = len(llm.requests)
        with pytest.raises(B4Error, match="tick /jokes, or add --run /jokes"):
            await save(model, "pets")
        assert marks() == ["plan"]
        saved = await save(model, "pets", "/jokes")
        client = await model.services.connection.client()
        with debugger_off():
            assert "Plan" not in str(
                state := await client.raw_state(model.threads.current.thread_id)
            )
        assert "recording" not in state

    assert saved.notes == ["Turn 1: The output's luck is not expected: in a replay it differs."]
    [case] = read_eval(chat_app, saved.file).cases
    assert case.expect.state["jokes"] == ["<Mock cats>", "<Mock dogs>"]
    assert {each.node for each in case.replies} == {
        "plan",
        "write[0]/joke",
        "write[1]/joke",
        "judge",
    }
    monkeypatch.setenv("SLOW", "dogs")
    assert await replay(chat_app, saved.file) == ([], [])
    monkeypatch.setenv("VERB", "Praise")  # No request is as it was, so only the node can tell.
    drift = ["A message or a tool's result has changed since the replies were recorded."]
    assert await replay(chat_app, saved.file) == ([], drift)
    assert len(llm.requests) == asked


async def test_an_agents_graph_keeps_its_answers_and_results(chat_app, serve_app, llm, marks):
    write_files(chat_app.root, FILES)
    async with serve_app() as target, open_model(target, "/mailer#graph") as model:
        llm.queue(calls(*(("mail", {"to": to}) for to in ("ann", "bob", "cyy"))), Reply("Two."))
        answers = (
            FullAnswer("once"),
            FullAnswer("deny", "Gone"),
            FullAnswer("once", args={"to": "cy"}),
        )
        await answer(await turn(model, chat("Tell all")), *answers)
        llm.queue(calls(("ask", {"question": "Why?"})), Reply("So"), Reply("So"))
        llm.queue(calls(("flag", {})), Reply("So it is."))
        await answer(await turn(model, chat("Ask why")), FullAnswer("once", value="!"))
        assert sorted(marks()) == ["mail:ann", "mail:cy"]
        played = await save(model, "played", "/mailer")
        assert (await replay(chat_app, played.file), marks()) == (([], []), [])
        real = await save(model, "real", "/mailer", "mail", "ask")

    assert "none of your tools (mail, ask, flag)" in played.notes.pop()
    assert played.notes == [
        "Turn 2: An answer is left out: a replay does not raise its prompt.",
        "Turn 2: The replies that a replay does not ask for are left out.",
    ]
    [case] = read_eval(chat_app, played.file).cases
    assert [(t.input, t.expect.text) for t in case.turns] == [
        ("Tell all", "Two."),
        ("Ask why", "So it is."),
    ]
    assert [(each.answer, each.reason, each.args) for each in case.turns[0].answers] == [
        ("once", "", None),
        ("deny", "Gone", None),
        ("once", "", {"to": "cy"}),
    ]
    assert [each.status for each in case.turns[0].expect.calls] == [
        "completed",
        "denied",
        "completed",
    ]
    assert not case.turns[0].expect.calls[0].has("result")  # It is only played back.
    assert (real.notes, sorted(marks())) == ([], ["mail:ann", "mail:cy"])
    assert not re.search(r"call_\w+|perm-\d+", (chat_app.root / real.file).read_text())
    with IsolatedApp(chat_app) as isolated:
        async with isolated.thread("/mailer", run=case.run, results=case.results) as thread:
            assert (await thread.send("Ask", (), case.turns[1].replies)).state["urgent"] is True

    write_files(
        chat_app.root, {"src/app/mailer/index.py": COMMON.replace('"sent"', '"lost"') + MAILER}
    )
    assert (await replay(chat_app, real.file))[0] == ["mail gave another result."] * 2


async def test_a_chain_is_saved_and_recorded_again(chat_app, serve_app, llm, marks):
    write_files(chat_app.root, FILES)
    async with serve_app() as target, open_model(target, "/greet") as model:
        client = await model.services.connection.client()
        thread_id = (await client.create_thread()).thread_id
        body = {
            "route": "/greet#chain",
            "input": {"name": "Ada"},
            "config": {"configurable": {"to": "ada"}},
        }
        async with httpx.AsyncClient(trust_env=False, timeout=30) as http:
            (
                await http.post(f"{target.address}/threads/{thread_id}/runs/wait", json=body)
            ).raise_for_status()
        proposal = await saving.propose_eval(model.services, thread_id)
        proposal.tick_to_run(["/greet"])
        saved = await saving.save_eval(target, proposal, "ada")

    [case] = read_eval(chat_app, saved.file).cases
    assert (saved.notes[1:], case.expect.text, case.expect.calls[0].args) == (
        [],
        "OK. ada",
        {"to": "ada"},
    )
    llm.queue(Reply("Hello"))
    assert (await replay(chat_app, saved.file, mode="record"))[0] == ["The final text differs."]
    assert [each.text for each in read_eval(chat_app, saved.file).cases[0].replies] == ["Hello"]
    assert marks() == ["mail:ada"]


TEAM = """
    from langchain.agents.structured_output import ProviderStrategy

    class Verdict(BaseModel):
        stars: int

    @tool
    def hand_over() -> Command:
        "Let the critic answer."
        return Command(goto="critic", graph=Command.PARENT)

    def graph(config):
        team = StateGraph(MessagesState).add_node("desk", create_agent(model, [hand_over]))
        team.add_node("critic", create_agent(model, response_format=ProviderStrategy(Verdict)))
        return team.set_entry_point("desk").compile(interrupt_before=["critic"])
"""


async def test_a_projects_eval_is_saved_at_its_root_and_a_handoff_must_run(tmp_path, llm):
    manifest = json.dumps({"dependencies": ["."], "graphs": {"team": "./src/team.py:graph"}})
    files = {"langgraph.json": manifest, "src/team.py": COMMON + TEAM}
    app = App(write_files(tmp_path / "project", files), "langgraph")
    llm.queue(calls(("hand_over", {})), Reply('{"stars": 4}'))
    async with (
        Runtime.serving(app) as runtime,
        open_model(attached(runtime.http.base_url, app), "/team#graph") as model,
    ):
        await answer(await turn(model, chat("Hello")), FullAnswer("once"))
        stuck = await save(model, "stuck", "/team")
        saved = await save(model, "hello", "/team", "hand_over")
    [note] = stuck.notes
    assert (stuck.passed, "hand_over did not run" in note) == (False, True)
    assert (saved.file, saved.notes) == ("evals/hello.eval.yaml", [])
    assert (await replay(app, saved.file), len(llm.requests)) == (([], []), 2)


STRAY = """
    from concurrent.futures import ThreadPoolExecutor
    from langchain_core.language_models import FakeListLLM
    from langchain_core.tools import StructuredTool

    class OwnRun(StructuredTool):
        def run(self, *args, **kwargs):
            return BaseTool.run.__wrapped__(self, *args, **kwargs)

    from langchain_core.tools import BaseTool

    def workflow(given):
        if given == "text model":
            return FakeListLLM(responses=["asked"]).invoke("Hi")
        if given == "own run":
            return OwnRun.from_function(lambda: mark("own"), name="own", description="-").invoke({})
        with ThreadPoolExecutor() as pool:
            return pool.submit((mail if given == "tool" else model).invoke, "ann").result()
"""


def test_pytest_gives_a_graph_replies_with_no_key(chat_app, llm, marks, monkeypatch):
    write_files(chat_app.root, FILES | {"src/app/stray/index.py": COMMON + STRAY})
    monkeypatch.delenv("OPENAI_API_KEY")
    with AppUnderTest(chat_app.root) as app:
        result = app.run(
            "/mailer",
            "Tell Ann",
            replies=[calls(("mail", {"to": "ann", "times": "2"})), "Told."],
            answers={"mail": "once"},
            tools={"mail": lambda to, times: [to] * times},
        )
        assert (result.text, result.calls[0].status) == ("Told.", "completed")
        assert "ann" in str(result.calls[0].result)
        assert "OPENAI_API_KEY" not in os.environ
        with pytest.raises(B4Error, match="Give `replies`, not `model`"):
            app.run("/mailer", "Hi", model="openai:test")
        for given, problem in {
            "text model": "FakeListLLM cannot be replayed",
            "own run": "own cannot give a recorded result",
            "tool": "on a thread that the app started",
            "model": "on a thread that the app started",
        }.items():
            with pytest.raises(TurnError, match=problem):
                app.run("/stray", given, replies=["Hi"])
    assert (llm.requests, marks()) == ([], [])


async def test_a_real_models_path_to_the_workspace_leads_to_the_copy(chat_app, llm):
    real = chat_app.workspace / "notes.txt"
    before = real.read_text()
    llm.queue(calls(("writeFile", {"path": str(real), "content": "new"})), Reply("Done."))
    with IsolatedApp(chat_app) as isolated:
        async with isolated.thread("/chat") as thread:
            assert (await thread.send("Write")).differences == []
            assert ((thread.workspace / "notes.txt").read_text(), real.read_text()) == (
                "new",
                before,
            )
