"""Graph, chain and workflow routes over HTTP, on LangChain's own agent and middleware."""

import asyncio
import socket
import subprocess
import sys
import textwrap
import threading
from contextlib import suppress

import httpx
import pytest

from b4tui.protocol import events as ev
from b4tui.protocol.decoder import decode_frame, decode_state
from tests.runtime.test_runs import SERVE
from tests.support.apps import write_app
from tests.support.model_server import Raw, Refusal, Reply, held
from tests.support.runtime import CHAT, Runtime, calls, connect, fault, say
from tests.support.waiting import eventually

IMPORTS = """
import asyncio, operator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TypedDict
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

model = ChatOpenAI(model="test", api_key="none", stream_usage=True, max_retries=0)

def note(text):
    with (Path(__file__).parents[3] / "workspace/ran").open("a") as log:
        log.write(text + " ")

def ship(env: str) -> str:
    "Ship it."
    note(env)
    return f"shipped to {env}"

async def hang() -> str:
    "Wait."
    await asyncio.sleep(60)

class Log(TypedDict):
    log: Annotated[list, operator.add]
"""
AGENT = "graph = create_agent(model, [ship, hang])"
ROUTE = "/g#graph"


def files(code, name="g"):
    return {f"src/app/{name}/index.py": IMPORTS + textwrap.dedent(code)}


def reviewed(decisions=True, mode="batched"):
    setting = decisions if decisions is True else {"allowed_decisions": decisions}
    review = f"HumanInTheLoopMiddleware({{'ship': {setting}}}, interrupt_mode={mode!r})"
    return f"graph = create_agent(model, [ship], middleware=[{review}])\n"


def chat(runtime, text="go"):
    return runtime.stream("runs/stream", say(text, ROUTE))


def run(runtime, given, route=ROUTE, **body):
    return runtime.stream("runs/stream", {"route": route, "input": given, **body})


def resume_body(prompts, *entries):
    return {
        "route": ROUTE,
        "resume": [
            {"interruptId": prompt["interruptId"], "status": "resolved", **entry}
            | ({"grant": prompt["grant"]} if "grant" in prompt else {})
            for prompt, entry in zip(prompts, entries, strict=True)
        ],
    }


def answer(runtime, prompts, *entries):
    return runtime.stream("resume", resume_body(prompts, *entries))


def path(events):
    return [(end["name"], end["status"]) for end in events.of("node_end")]


def sent(llm):
    return [(message["role"], message["content"]) for message in llm.requests[-1]["messages"]]


async def pending(runtime):
    return [entry["value"] for entry in (await runtime.get("/pending_interrupts"))["interrupts"]]


async def test_a_chat_streams_as_an_agent_does_and_reopens_the_same(serve, llm):
    runtime = await serve(files(AGENT))
    llm.queue(calls(("ship", {"env": "qa"})), Reply("It is out."))
    events = await chat(runtime)
    assert [name for name, _ in events] == [
        *("node_start", "usage", "tool_call", "node_end"),
        *("node_start", "step", "step", "step", "tool_result", "node_end"),
        *("node_start", "chunk", "chunk", "chunk", "message_end", "usage", "node_end", "done"),
    ]
    assert (events.text, events.outcomes) == ("It is out.", ["completed"])
    assert [m["type"] for m in events.of("node_end")[1]["update"]["messages"]] == ["tool"]

    runtime = await serve()
    reopened = decode_state(await runtime.get("/state"))
    live = [decode_frame(*event) for event in events[:-1]]
    live[11:14] = [ev.TextDelta("It is out.")]
    assert (reopened.history, reopened.ending) == ([ev.UserMessage("go"), *live], ev.Done())
    await chat(runtime, "again")
    assert [role for role, _ in sent(llm)] == ["user", "assistant", "tool", "assistant", "user"]

    assert (await runtime.http.delete("/threads/t")).status_code == 204
    await chat(runtime, "anew")
    assert sent(llm) == [("user", "anew")]
    assert decode_state(await runtime.get("/state")).history[0] == ev.UserMessage("anew")


async def test_parallel_replies_are_not_interleaved(serve):
    runtime = await serve(
        files("""
            from langchain_core.language_models import FakeListChatModel
            def speaker(text, **config):
                model = FakeListChatModel(responses=[text], sleep=0.001)
                return lambda state: {"messages": model.invoke("hi", config)}
            builder = StateGraph(MessagesState)
            for name in "ab":
                builder.add_node(name, speaker(name * 20)).add_edge(START, name)
            builder.add_node("fixed", lambda state: {"messages": [("ai", "!")]})
            graph = builder.add_edge(["a", "b"], "fixed").compile()
        """)
    )
    assert (await chat(runtime)).text in ("a" * 20 + "b" * 20 + "!", "b" * 20 + "a" * 20 + "!")


@pytest.mark.parametrize("mode", ["batched", "per_call"])
async def test_the_middleware_asks_for_each_call(serve, llm, mode):
    runtime = await serve(files(reviewed(mode=mode)))
    llm.queue(calls(*(("ship", {"env": env}) for env in ("a", "b", "c"))))
    prompts = (await chat(runtime)).prompts
    assert [(p["kind"], p["toolCallId"], p["args"], p["accepts"]) for p in prompts] == [
        ("tool", f"call_1_{index}", {"env": env}, ["reason", "args"])
        for index, env in enumerate("abc")
    ]
    assert runtime.file("ran") is None

    runtime = await serve()
    assert sorted(await pending(runtime), key=lambda p: p["toolCallId"]) == prompts
    events = await answer(
        runtime,
        prompts[::-1],
        {"payload": "once", "args": {"env": "edited"}},
        {"payload": "deny", "reason": "Not b."},
        {"payload": "always"},
    )
    assert sorted(runtime.file("ran").split()) == ["a", "edited"]
    assert events.outcomes == ["completed", "denied", "completed"]
    edit = events.results[2]["additional_kwargs"]["b4_edit"]
    assert edit == {"asked": {"env": "c"}, "ran": {"env": "edited"}}
    assert "Not b." in str(sent(llm))
    assert (await pending(runtime), runtime.saved_rules) == ([], {})


@pytest.mark.parametrize("mode", ["batched", "per_call"])
async def test_only_allowed_decisions_count_and_a_message_approves_nothing(serve, llm, mode):
    runtime = await serve(files(reviewed(["reject"], mode)))
    llm.queue(calls(("ship", {"env": "prod"})))
    prompts = (await chat(runtime)).prompts
    for entry in ({"payload": "once"}, {"payload": "once", "args": {"env": "qa"}}):
        response = await runtime.http.post("/threads/t/resume", json=resume_body(prompts, entry))
        assert fault(response) == (400, "answer_not_accepted")
    assert (await chat(runtime, "never mind")).text == "OK."
    assert "It did not run." in sent(llm)[2][1]
    assert (runtime.file("ran"), await pending(runtime)) == (None, [])


async def test_a_subgraph_is_scoped_and_its_last_word_is_the_answer(serve, llm):
    outer = "graph = StateGraph(MessagesState).add_node('inner', graph).add_edge(START, 'inner')"
    runtime = await serve(files(f"{reviewed()}{outer}.compile()"))
    llm.queue(calls(("ship", {"env": "qa"})), Reply("Shipped."))
    parked = await chat(runtime)
    scope = parked.of("node_start")[0]["id"]
    assert [call["call_id"] for call in parked.of("subagent.tool_call")] == [scope]
    assert [prompt["callId"] for prompt in parked.prompts] == [scope]
    events = await answer(runtime, parked.prompts, {"payload": "once"})
    assert [result["call_id"] for result in events.of("subagent.tool_result")] == [scope]
    assert (events.text, events.of("tool_call"), path(events)) == (
        "Shipped.",
        [],
        [("inner", "completed")],
    )


QUESTIONS = """
    def ask(name):
        return lambda state: {"log": [[name, interrupt(f"{name}?")]]}
    def twice(state):
        return {"log": [["sub", interrupt("first?"), interrupt("second?")]]}
    sub = StateGraph(Log).add_node(twice).add_edge(START, "twice").compile()
    builder = StateGraph(Log).add_node("sub", sub).add_node("quick", lambda s: note("quick"))
    builder.add_node("a", ask("a")).add_node("b", ask("b"))
    for name in ("a", "b", "sub", "quick"):
        builder.add_edge(START, name)
    graph = builder.compile()
"""


async def test_each_interrupt_gets_its_own_value_once(serve):
    config = {"b4.config.py": 'config = {"approvals": {"grants": "required"}}'}
    runtime = await serve(files(QUESTIONS) | config)
    parked = await run(runtime, {"log": []})
    prompts = sorted(parked.of("interrupt"), key=lambda prompt: prompt["detail"]["value"])
    assert [prompt["detail"]["value"] for prompt in prompts] == ["a?", "b?", "first?"]
    assert (await runtime.get())["status"] == "interrupted"
    assert (await runtime.get("/state"))["next"] == ["__interrupt__"]

    runtime = await serve(files(QUESTIONS) | config)
    values = {"payload": None}, {"payload": "deny"}, {"payload": {"n": 1}}
    forged = resume_body([{**prompt, "grant": "b4ag_x"} for prompt in prompts], *values)
    assert fault(await runtime.http.post("/threads/t/resume", json=forged))[0] == 403
    second = await answer(runtime, prompts, *values)
    assert "quick" not in [start["name"] for start in second.of("node_start")]
    assert [prompt["detail"]["value"] for prompt in second.of("interrupt")] == ["second?"]
    again = await runtime.http.post("/threads/t/resume", json=resume_body(prompts, *values))
    assert fault(again) == (409, "interrupt_set_mismatch")
    last = await answer(runtime, second.of("interrupt"), {"payload": 0})
    assert last.output == {"log": [["a", None], ["b", "deny"], ["sub", {"n": 1}, 0]]}
    assert (runtime.file("ran"), (await runtime.get())["status"]) == ("quick ", "idle")


STEPS = """
    builder = StateGraph(Log)
    builder.add_sequence([(n, lambda s, n=n: note(n) or {"log": [n]}) for n in ("one", "two")])
    builder.add_edge(START, "one")
"""


@pytest.mark.parametrize(
    ("ending", "detail"),
    [
        ("interrupt_before=['two'])", {"before": ["two"], "after": []}),
        ("interrupt_after=['one'])", {"before": ["two"], "after": ["one"]}),
        (
            "interrupt_before=['two'])\n"
            "    graph = StateGraph(Log).add_node('s', graph).add_edge(START, 's').compile()",
            {"before": ["s/two"], "after": []},
        ),
    ],
)
async def test_a_breakpoint_waits_until_it_is_answered(serve, ending, detail):
    runtime = await serve(files(f"{STEPS}    graph = builder.compile({ending}"))
    (prompt,) = (await run(runtime, {"log": []})).of("interrupt")
    assert (prompt["kind"], prompt["detail"]) == ("breakpoint", detail)
    assert (await answer(runtime, [prompt], {"payload": "deny"})).output == {"cancelled": True}
    assert (runtime.file("ran"), await pending(runtime)) == ("one ", [])
    prompts = (await run(runtime, {"log": []})).of("interrupt")
    assert (await answer(runtime, prompts, {"payload": "once"})).output["log"][-1] == "two"
    assert runtime.file("ran") == "one one two "


def cut(delta, reason):
    choice = {"index": 0, "delta": {"role": "assistant", **delta}, "finish_reason": reason}
    return Raw.events({"id": "c", "model": "test", "choices": [choice]})


async def test_a_cut_reply_fails_its_node_and_its_call_does_not_run(serve, llm):
    runtime = await serve(files(AGENT))
    call = {"index": 0, "id": "c1", "function": {"name": "ship", "arguments": '{"env": "pro'}}
    for reply, code in (
        (cut({"tool_calls": [call]}, "length"), "token_limit"),
        (cut({"tool_calls": [call]}, None), "stream_cut"),
        (cut({"content": "Half of"}, "length"), "token_limit"),
    ):
        llm.queue(reply)
        events = await chat(runtime)
        (notice,) = events.of("notice")
        assert (notice["code"], events.output) == (code, {"error": notice["message"]})
        assert (path(events), runtime.file("ran")) == ([("model", "failed")], None)
    assert (await chat(runtime)).text == "OK."


async def test_a_model_may_be_excused_from_giving_a_finish_reason(serve, llm):
    code = "graph = create_agent(ChatOpenAI(api_key='x', require_finish_signal=False))"
    runtime = await serve(files(code))
    llm.queue(cut({"content": "Whole."}, None))
    assert path(await chat(runtime)) == [("model", "completed")]


async def test_a_stopped_or_failed_run_leaves_a_thread_that_goes_on(serve, llm):
    runtime = await serve(files(AGENT))
    llm.queue(calls(("ship", {"env": "qa"}), ("hang", {})))
    events, reading = runtime.in_background(body=say("go", ROUTE))
    await eventually(lambda: events.of("tool_result"))
    late, rejoined = runtime.in_background()
    await eventually(lambda: late)
    await runtime.http.post("/threads/t/cancel")
    await reading, await rejoined
    assert (events.outcomes, events.output) == (["completed", "cancelled"], {"cancelled": True})
    assert path(events)[-1] == ("tools", "cancelled")
    assert ev.NodeStart in map(type, decode_frame(*late[0]).run_so_far)

    llm.queue(Refusal(500, "Down."))
    assert "Down." in (await chat(runtime, "two")).output["error"]
    llm.queue(held(release := threading.Event()))
    events, reading = runtime.in_background(body=say("three", ROUTE))
    await eventually(lambda: events.text)
    await runtime.http.post("/threads/t/cancel")
    await reading
    release.set()
    assert "error" in (await run(runtime, {"messages": [{"role": "nobody", "content": ""}]})).output

    assert (await chat(runtime, "four")).text == "OK."
    assert sent(llm)[2] == ("tool", "shipped to qa")
    assert "may have taken effect" in sent(llm)[3][1]
    history = decode_state(await runtime.get("/state")).history
    endings = [(e.cancelled, bool(e.error)) for e in history if isinstance(e, ev.Done)]
    assert endings == [(True, False), (False, True), (True, False), (False, True)]
    assert ev.TextDelta("So far") in history


async def test_context_and_configurable_are_kept_for_the_thread(serve):
    runtime = await serve(
        files("""
            @dataclass
            class Context:
                user: str = "nobody"
            def who(state, config, runtime):
                runtime.store.put(("seen",), runtime.context.user, {})
                seen = [item.key for item in runtime.store.search(("seen",))]
                known = config["configurable"]
                found = [runtime.context.user, known.get("tone"), known["thread_id"], len(seen)]
                return {"log": [found]}
            graph = StateGraph(Log, Context).add_node(who).add_edge(START, "who").compile()
        """)
    )
    await run(runtime, {})
    await run(runtime, {}, context={"user": "ada"}, config={"configurable": {"tone": "dry"}})
    runtime = await serve()
    assert (await run(runtime, {})).output["log"] == [
        ["nobody", None, "t", 1],
        *[["ada", "dry", "t", 2]] * 2,
    ]
    assert decode_state(await runtime.get("/state")).context == {"user": "ada"}
    for body in (
        {"route": ROUTE, "config": {"configurable": {"checkpoint_id": "x"}}},
        {"route": ROUTE, "context": ["ada"]},
        {"route": "/chat#agent", "context": {"user": "ada"}},
    ):
        assert (await runtime.http.post("/threads/t/runs/wait", json=body)).status_code == 400


async def test_routes_that_share_a_thread_keep_their_own_state(serve, llm):
    runtime = await serve(files(reviewed()) | files(AGENT, "other"))
    llm.queue(calls(("deploy", {"env": "prod"})), calls(("ship", {"env": "prod"})))
    of_agent = (await runtime.send("agent 1")).prompts
    of_graph = (await chat(runtime, "graph 1")).prompts
    assert sent(llm) == [("user", "graph 1")]
    await runtime.stream("runs/stream", say("other 1", "/other#graph"))
    assert sent(llm) == [("user", "other 1")]
    for prompts in (of_agent, of_graph):
        body = resume_body(prompts, {"payload": "once"})
        assert fault(await runtime.http.post("/threads/t/resume", json=body))[0] == 409
    await runtime.send("agent 2")
    assert [text for role, text in sent(llm) if role == "user"] == ["agent 1", "agent 2"]
    await chat(runtime, "graph 2")
    assert [text for role, text in sent(llm) if role == "user"] == ["graph 1", "graph 2"]
    assert ev.UserMessage("graph 1") in decode_state(await runtime.get("/state")).history
    assert runtime.file("ran") is runtime.file("deployed") is None


async def test_a_workflow_and_a_chain_keep_their_input_and_output(serve, llm):
    chain = "chain = (lambda given: given['topic']) | model | (lambda reply: reply.text)"
    runtime = await serve(
        {"src/app/w/index.py": "def workflow(given): return 1 / given['n']"} | files(chain, "c")
    )
    for n in (0, 4):
        await run(runtime, {"n": n}, "/w#workflow")
    runtime = await serve()
    state = await runtime.get("/state")
    assert state["values"] == {"input": {"n": 4}, "output": 0.25}
    asked, failed, _ = decode_state(state).history
    assert (asked.text, failed.error) == ('{"n":0}', "ZeroDivisionError: division by zero")
    assert decode_state(state).ending.output == 0.25

    llm.queue(Reply("Bees hum."), cut({"content": "Bees"}, "length"))
    # The model server only streams, which a chain's `invoke` does not.
    runtime = await serve(files("model.streaming = True\n" + chain, "c"))
    assert (await run(runtime, {"topic": "bees"}, "/c#chain")).output == "Bees hum."
    assert "token limit" in (await run(runtime, {"topic": "bees"}, "/c#chain")).output["error"]


async def test_a_fork_goes_on_from_a_step(serve):
    runtime = await serve(files(f"{STEPS}    graph = builder.compile()"))
    starts = (await run(runtime, {"log": []})).of("node_start")
    await run(runtime, {"log": ["later"]})
    service = runtime.server._service
    runner = service.runner(ROUTE)
    assert await runner.fork("t", "step", starts[1]["checkpointId"])
    await runner.fork_turns("t", "turn", 1)
    service.threads.create_thread("step", {"route": ROUTE})
    body = resume_body([(await service.pending("step"))[0]["value"]], {"payload": "once"})
    assert (await runtime.stream("resume", body, thread="step")).output == {"log": ["one", "two"]}
    again = await runtime.stream("runs/stream", {"route": ROUTE, "input": {}}, thread="turn")
    assert again.output == {"log": ["one", "two", "one", "two"]}
    assert (await runtime.get("/state"))["values"]["log"] == ["one", "two", "later", "one", "two"]


KINDS = {
    "functional": """
        from langgraph.func import entrypoint, task
        @task
        def double(n):
            return n * 2
        @entrypoint()
        def graph(given):
            return {"log": [double(1).result(), interrupt("more?")]}
    """,
    "fan_out": """
        from langgraph.types import Send
        builder = StateGraph(Log).add_node("each", lambda n: {"log": [n or interrupt(n)]})
        builder.add_conditional_edges(START, lambda state: [Send("each", 2), Send("each", 0)])
        graph = builder.compile()
    """,
    "handoff": """
        from langgraph.types import Command
        leave = lambda state: Command(graph=Command.PARENT, goto="ask", update={"log": [2]})
        sub = StateGraph(Log).add_node("leave", leave).add_edge(START, "leave").compile()
        builder = StateGraph(Log).add_node("sub", sub).add_edge(START, "sub")
        graph = builder.add_node("ask", lambda state: {"log": [interrupt("?")]}).compile()
    """,
    "called_in_a_thread": """
        sub = StateGraph(Log).add_node("ask", lambda state: {"log": [2, interrupt("?")]})
        sub = sub.add_edge(START, "ask").compile()
        builder = StateGraph(Log).add_node("call", lambda state: sub.invoke({"log": []}))
        graph = builder.add_edge(START, "call").compile()
    """,
    "unsaved_subgraph": """
        sub = StateGraph(Log).add_node("two", lambda state: {"log": [2]}).add_edge(START, "two")
        def call(state):
            return {"log": [*sub.compile(checkpointer=False).invoke({})["log"], interrupt("?")]}
        graph = StateGraph(Log).add_node(call).add_edge(START, "call").compile()
    """,
    "delta_channel": """
        from langgraph.channels import DeltaChannel
        class Deltas(TypedDict):
            log: Annotated[list, DeltaChannel(lambda log, writes: sum(writes, log))]
        steps = [("a", lambda s: {"log": [2]}), ("b", lambda s: {"log": [interrupt("?")]})]
        graph = StateGraph(Deltas).add_sequence(steps).add_edge(START, "a").compile()
    """,
    "own_config": """
        from langchain_core.callbacks import BaseCallbackHandler
        from b4tui.sdk import current_run
        class Own(BaseCallbackHandler):
            starts = []
            def on_chain_start(self, *_, **__):
                self.starts.append(current_run().thread_id)
        def ask(state, config):
            assert Own.starts[0] == "own_config"
            return {"log": [config["configurable"]["n"], interrupt("?")]}
        graph = StateGraph(Log).add_node(ask).add_edge(START, "ask").compile()
        graph = graph.with_config(callbacks=[Own()], configurable={"n": 2})
    """,
}


async def test_each_way_to_write_a_graph_parks_and_resumes(serve):
    everything = {name: text for kind in KINDS for name, text in files(KINDS[kind], kind).items()}
    runtime = await serve(everything)
    asked = {}
    for kind in KINDS:
        body = {"route": f"/{kind}#graph", "input": {"log": []}}
        asked[kind] = await runtime.stream("runs/stream", body, thread=kind)
    runtime = await serve(everything)
    for kind, parked in asked.items():
        assert len(parked.of("interrupt")) == 1, (kind, parked.output)
        body = resume_body(parked.of("interrupt"), {"payload": "yes"})
        events = await runtime.stream("resume", body, thread=kind)
        assert events.output == {"log": [2, "yes"]}, kind
        ends = [end for name, end in (*parked, *events) if name.endswith("node_end")]
        assert {end["id"]: end["status"] for end in ends} == {e["id"]: "completed" for e in ends}


async def test_a_thread_whose_graph_is_gone_can_still_be_read(serve):
    runtime = await serve(files(AGENT))
    await chat(runtime)
    (runtime.app.root / "src/app/g/index.py").unlink()
    runtime = await serve()
    assert ev.TextDelta("OK.") in decode_state(await runtime.get("/state")).history


async def test_a_cancel_at_any_moment_breaks_no_history(serve, llm):
    runtime = await serve(files(AGENT))
    llm.respond = lambda request: calls(("ship", {"env": "a"}), ("ship", {"env": "b"}))
    for count in range(16):
        events, reading = runtime.in_background(body=say(f"turn {count}", ROUTE))
        await eventually(lambda: runtime.server.active_runs and len(events) > count)  # noqa: B023
        await runtime.http.post("/threads/t/cancel")
        assert (await reading).output == {"cancelled": True}
    llm.queue([{"content": "Done."}])
    assert (await chat(runtime, "turn 16")).text == "Done."
    asked = [text for role, text in sent(llm) if role == "user"]
    assert asked == [f"turn {count}" for count in range(17)]


async def test_threads_survive_a_kill_and_an_approved_call_does_not_run_again(serve, llm, tmp_path):
    slow = "async def workflow(given):\n    note('workflow')\n    await hang()"
    code = files(reviewed().replace("[ship]", "[ship, hang]")) | files(slow, "w")
    app = write_app(tmp_path / "app", CHAT | code)
    llm.queue(calls(("ship", {"env": "later"})), calls(("ship", {"env": "prod"}), ("hang", {})))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-c", SERVE, app.root, str(listener.fileno())]
        process = subprocess.Popen(command, pass_fds=[listener.fileno()])
        try:
            async with connect(listener.getsockname()[1]) as http:
                doomed = Runtime(app, http)
                parked = await doomed.stream("runs/stream", say("go", ROUTE), thread="parked")
                approval = resume_body((await chat(doomed)).prompts, {"payload": "once"})
                _, reading = doomed.in_background("resume", approval)
                body = {"route": "/w#workflow", "input": {"n": 1}}
                working = asyncio.create_task(doomed.stream("runs/stream", body, thread="w"))
                await eventually(lambda: "workflow" in (doomed.file("ran") or ""))
                while "shipped to prod" not in str((await doomed.get("/state"))["values"]):
                    await asyncio.sleep(0.01)
                process.kill()
                for task in (reading, working):
                    with suppress(httpx.HTTPError):
                        await task
        finally:
            process.kill()
            process.wait()

    runtime = await serve(code)
    assert (await runtime.get())["metadata"]["cut_short"]
    again = await runtime.http.post("/threads/t/resume", json=approval)
    assert fault(again) == (409, "stale_interrupt")
    assert (await chat(runtime)).text == "OK."
    assert [text[:15] for role, text in sent(llm) if role == "tool"] == [
        "shipped to prod",
        "Error: The run ",
    ]
    workflow = decode_state((await runtime.http.get("/threads/w/state")).json())
    assert (workflow.history, workflow.ending) == ([ev.UserMessage('{"n":1}')], None)
    await runtime.stream(
        "resume", resume_body(parked.prompts, {"payload": "once"}), thread="parked"
    )
    assert sorted(runtime.file("ran").split()) == ["later", "prod", "workflow"]
