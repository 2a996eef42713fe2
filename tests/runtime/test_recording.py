"""Every model call of a run is on record, as the provider got it."""

import asyncio
import json
import os
import socket
import subprocess
import threading

import httpx
import pytest

from b4tui.console.model_calls import opened_call
from b4tui.console.model_calls.call_list import Tokens, call_before
from b4tui.core.model_calls.call_files import CallFiles
from b4tui.core.text.secrets import Secrets
from b4tui.runtime.models.recording import recording_calls
from tests.support.model_calls import listed, opened, stored
from tests.support.model_server import Raw, Refusal, Reply, held
from tests.support.providers import PROVIDERS, HttpError, Say, ToolCall
from tests.support.providers.fleet import Fleet
from tests.support.runtime import calls, say
from tests.support.subagents import DEPLOY, task, team
from tests.support.terminal import run
from tests.support.waiting import eventually

KEY = "sk-recorded-0123456789"
OWN_CALLS = {
    "src/app/chat/tools/consult.py": '''
        import openai
        def consult() -> str:
            """Ask another model, with no LangChain."""
            client = openai.OpenAI(api_key="unused")
            asked = [{"role": "user", "content": "From a tool"}]
            with client.chat.completions.create(model="own", messages=asked, stream=True) as chunks:
                return str(len(list(chunks)))
    ''',
    "src/app/flow/index.py": """
        from langchain_openai import ChatOpenAI
        from langgraph.graph import START, MessagesState, StateGraph
        async def think(state):
            model = ChatOpenAI(model="own", api_key="unused", streaming=True)
            return {"messages": [await model.ainvoke(state["messages"])]}
        graph = StateGraph(MessagesState).add_node(think).add_edge(START, "think").compile()
    """,
    "src/app/play/index.py": """
        from b4tui.sdk import Agent, Reply, ScriptedModel
        agent = Agent(ScriptedModel(lambda messages: Reply("Two words")), "Play.")
    """,
}
GONE = """
    import httpx
    def workflow(input):
        url = f"http://127.0.0.1:{input['port']}/v1/chat/completions"
        httpx.post(url, json={"model": "own", "messages": []}, trust_env=False)
"""


def said(parts):
    return [(part.title, part.text) for part in parts]


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_the_record_is_what_each_provider_got_and_said(tmp_path, provider):
    server = provider()
    read = ToolCall("readFile", {"path": "notes.txt"})
    server.queue(Say("Looking.", "Hm, well.", [read]), Say("It says one."), HttpError(400, "No."))
    async with Fleet.serving(tmp_path, server) as fleet:
        await fleet.send(server, "Read é")
        await fleet.send(server, "Again")
    first, second, refused = records = opened(fleet.runtime.app)

    assert [record.request for record in records] == server.requests
    endings = [(record.call.turn, record.call.outcome) for record in records]
    assert endings == [(1, "done"), (1, "done"), (2, "failed")]
    assert (second.call.tokens.input, refused.call.ending) == (120, "HTTP 400")
    assert second.call.tokens.output >= 12
    assert second.call.ending.lower() in ("stop", "end_turn", "completed")
    assert second.call.model in server.model
    assert first.call.started < first.call.first_token <= first.call.ended
    assert [part.name for part in first.system] == ["route", "planning"]
    assert "path" in next(t for t in first.tools if t.name == "readFile").schema["properties"]
    *words, call = first.reply
    assert said(words) == [("assistant reasoning", "Hm, well."), ("assistant", "Looking.")]
    assert (call.name, json.loads(call.text)) == (read.name, read.args)
    assert said(second.reply) == [("assistant", "It says one.")]
    assert "No." in refused.reply[0].text
    assert said(first.messages) == [("user", "Read é")]
    added = [c.title for c in second.changes_since(first) if "reasoning" not in c.title]
    assert added == ["assistant", "readFile call", "readFile result"]
    assert sum(share.tokens for share in second.window_shares()) == pytest.approx(120, abs=3)


async def test_each_call_has_its_turn_and_its_caller(serve, llm):
    summaries = {"summarization": {"enabled": True, "maxTokens": 1, "keepRecentTurns": 1}}
    runtime = await serve(team() | OWN_CALLS, summaries)
    llm.queue(task("ship"), DEPLOY)
    await runtime.answer(await runtime.send(), "once")
    llm.queue(Reply("A summary."), calls(("consult", {})))
    await runtime.send()
    await runtime.stream("runs/stream", say("hi", "/flow#graph"), thread="flow")

    records = opened(runtime.app) + opened(runtime.app, "flow")
    assert [record.request for record in records] == llm.requests
    assert [(r.call.turn, r.call.caller, r.call.task_call_id) for r in records] == [
        (1, "agent", None),
        *[(1, "ops", "call_1_0")] * 2,
        (1, "agent", None),
        *((2, caller, None) for caller in ("summary", "agent", "tool", "agent")),
        (1, "think", None),
    ]
    assert (records[6].call.tool_call_id, records[6].call.ending) == ("call_6_0", "stop")
    assert [part.name for part in records[5].system] == ["route", "subagents", "summary"]
    assert call_before(listed(runtime.app), records[3].call) == records[0].call


async def test_a_scripted_model_is_recorded_as_langchain_called_it(serve):
    runtime = await serve(OWN_CALLS)
    await runtime.stream("runs/stream", say("hi", "/play#agent"))
    [record] = opened(runtime.app)
    assert (record.call.url, record.call.model, record.call.ending) == ("", "scripted", "stop")
    assert (record.system[0].text, said(record.messages)) == ("Play.", [("user", "hi")])
    assert (said(record.reply), record.call.tokens) == ([("assistant", "Two words")], Tokens(2, 2))


async def test_retries_and_cancels_are_on_record_and_go_with_the_thread(serve, llm):
    runtime = await serve()
    llm.queue(Raw("{}", 503, {"retry-after-ms": "1"}), Reply("Now."), Refusal(400, "No."))
    await runtime.send()
    await runtime.send()
    llm.queue(held(release := threading.Event()))
    events, running = runtime.in_background(body=say("wait"))
    await eventually(lambda: events.text and len(listed(runtime.app)) == 3)
    assert listed(runtime.app)[-1].outcome == "unfinished"
    await runtime.http.post("/threads/t/cancel")
    await running
    release.set()

    retried, refused, cancelled = opened(runtime.app)
    assert [attempt.ending for attempt in retried.call.retries] == ["HTTP 503"]
    assert (retried.call.outcome, refused.call.outcome) == ("done", "failed")
    assert (cancelled.call.outcome, cancelled.reply[0].text) == ("cancelled", "So far")
    await runtime.http.delete("/threads/t")
    assert not CallFiles(runtime.app, "t").folder.exists()


async def test_a_stream_that_reports_an_error_and_a_server_that_is_gone_have_failed(serve, llm):
    runtime = await serve({"src/app/gone/index.py": GONE})
    llm.queue(Raw.events({"choices": [{"delta": {"content": "Hal"}}]}, {"error": {"code": 1}}))
    await runtime.send()
    with socket.socket() as unserved:
        unserved.bind(("127.0.0.1", 0))
        body = say("hi", "/gone#workflow", port=unserved.getsockname()[1])
        await runtime.stream("runs/stream", body)
    endings = [(call.outcome, call.ending) for call in listed(runtime.app)]
    assert endings == [("failed", "an error in the reply"), ("failed", "ConnectError")]


async def test_only_a_runs_own_calls_to_models_are_recorded(chat_app, llm):
    url, run_is_over = f"{llm.url}/chat/completions", asyncio.Event()
    async with httpx.AsyncClient(trust_env=False) as http:

        async def call_later():
            await run_is_over.wait()
            await http.post(url, json={"model": "later", "messages": []})

        async with recording_calls(chat_app, "t", [], is_resume=False):
            left_behind = asyncio.create_task(call_later())
            await http.post(f"{llm.url}/embeddings", json={"model": "other"})
            await http.post(f"{llm.url}/responses", json={"survey": "other"})
            await http.post(f"{llm.url}/responses", json={"make": "Fiat", "model": "Panda"})
            await http.post(f"{url}?key={KEY}&alt=sse", json={"model": "own", "messages": []})
        run_is_over.set()
        await left_behind
    assert [(call.model, call.url) for call in listed(chat_app)] == [("own", f"{url}?alt=sse")]


async def test_a_failure_to_record_fails_no_run(serve, caplog):
    runtime = await serve({".b4/tui/calls": "A file is in the way."})
    assert (await runtime.send()).text == "OK."
    assert "Could not record a model call" in caplog.text


async def test_a_wrong_line_is_traced_to_its_file_and_secrets_stay_out(serve, llm, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", llm.url.replace("//", "//me:hunter2-secret@"))
    notes = "src/app/chat/memory.md"
    runtime = await serve({notes: "# Planning\nAnswer in Latin.", ".env": f"OPENAI_API_KEY={KEY}"})
    await runtime.send("It's $HOME")
    assert not any(word in stored(runtime.app) for word in (b"hunter2", KEY.encode()))
    (runtime.app.root / notes).write_text("# Planning\nAnswer in English.")
    llm.queue(Reply(f"You said {KEY}"))
    await runtime.send(f"My key is {KEY}")

    first, second = opened(runtime.app)
    change = second.changes_since(first)[0]
    assert (change.title, change.file) == ("memory.md", runtime.app.root / notes)
    assert change.text.endswith("-Answer in Latin.\n+Answer in English.")
    assert KEY in second.request_text

    command = first.as_curl()
    assert "Bearer $OPENAI_API_KEY" in command
    await asyncio.to_thread(subprocess.run, ["bash", "-c", command], env={"PATH": os.defpath})
    assert llm.requests[2] == llm.requests[0]

    del os.environ["OPENAI_API_KEY"]
    printed = run("threads", "calls", "t", "--json", cwd=runtime.app.root).stdout
    assert (json.loads(printed)[0]["request"], KEY in printed) == (llm.requests[0], False)
    monkeypatch.setattr(opened_call, "SECRETS", Secrets([KEY]))
    assert (first.raw_reply, "data:" in second.raw_reply) == (first.reply_text, False)
    row = run("threads", "calls", "t", cwd=runtime.app.root).stdout.splitlines()[2].split()
    assert (row[:6], row[-2:]) == (["2", "agent", "test", "120", "0", "12"], ["unknown", "stop"])
    assert "no thread nope" in run("threads", "calls", "nope", cwd=runtime.app.root).stderr
