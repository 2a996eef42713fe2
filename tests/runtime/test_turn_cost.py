"""What a turn leaves out or reuses changes no request, no event and nothing stored."""

import asyncio
import gc
import json
import sqlite3
from contextlib import closing
from functools import wraps

import httpx2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from openai.resources.chat import AsyncCompletions

from b4tui.core.errors import B4Error
from b4tui.core.threads.thread_store import SqliteThreadStore
from b4tui.runtime.message_cache import MessageCache
from b4tui.runtime.models import openai_chat
from b4tui.runtime.models.adjustments import Adjustments
from b4tui.runtime.models.request import Briefing, Destination, build_request
from b4tui.sdk.history.file_saver import FileSaver
from b4tui.sdk.history.linear_saver import LinearSaver
from b4tui.sdk.history.parts import Memo, Splitter
from tests.support.apps import write_app
from tests.support.model_server import Raw, Reply
from tests.support.replies import TOOL, Caller, chunk
from tests.support.runtime import CHAT, Runtime, calls, say

URL = "http://127.0.0.1:1/v1"  # Never reached: these clients have a transport of their own.
READ = calls(("readFile", {"path": "notes.txt"}))


def tool_turn(call_id):
    call = {"name": "listDir", "args": {"path": "é", "n": 1e-7}, "id": call_id}
    result = ToolMessage("a\nb", tool_call_id=call_id)
    return [HumanMessage("go"), AIMessage("", tool_calls=[call]), result, AIMessage("Done.")]


def model_on(handle, **options):
    client = httpx2.AsyncClient(transport=httpx2.MockTransport(handle))
    return ChatOpenAI(
        model="m", api_key="k", base_url=URL, max_retries=0, http_async_client=client, **options
    )


@pytest.mark.parametrize("uses_responses", [False, True])
async def test_a_request_has_the_bytes_that_langchain_would_send(uses_responses):
    bodies = []

    def refuse(request):
        bodies.append(request.content)
        return httpx2.Response(418)

    theirs = model_on(refuse, use_responses_api=uses_responses, temperature=0, extra_body={"k": 1})
    ours = openai_chat.adopt(theirs)
    messages = [SystemMessage("Be brief."), *tool_turn("a"), HumanMessage("more")]
    for model in (theirs, ours, ours):
        with pytest.raises(Exception, match="418"):
            await anext(model.bind_tools([TOOL]).astream(messages))
    assert b"Be brief." in bodies[0]
    assert bodies == [bodies[0]] * 3


async def test_tokens_that_arrive_together_are_each_relayed_even_before_an_error(llm):
    words = [chunk({"content": word}) for word in ("a", "b", "c")]
    thought = chunk({"content": "d", "reasoning_content": "hm"})
    llm.queue(Raw.events(*words, thought, *words, {"error": {"message": "Overloaded"}}))
    caller = Caller()
    with pytest.raises(B4Error, match="Overloaded"):
        await caller.ask()
    assert (caller.of("chunk"), caller.of("reasoning")) == ([*"abcdabc"], ["hm"])


async def test_no_token_waits_for_the_next():
    async def two_then_silence():
        events = Raw.events(*[chunk({"content": word}) for word in "abc"]).body.encode()
        yield events[:-10]
        await asyncio.Event().wait()

    stream = openai_chat.adopt(
        model_on(lambda _: httpx2.Response(200, content=two_then_silence()))
    ).astream("go")
    said = ""
    async with asyncio.timeout(30):
        while said != "ab":
            said += (await anext(stream)).text
    await stream.aclose()


async def test_a_tracing_library_sees_the_messages_and_the_clients_own_chunks(llm, monkeypatch):
    seen, create = [], AsyncCompletions.create

    @wraps(create)
    async def traced(completions, **payload):
        seen.extend(message["content"] for message in payload["messages"])
        return await create(completions, **payload)

    monkeypatch.setattr(AsyncCompletions, "create", traced)
    assert ((await Caller().ask()).text, seen) == ("OK.", ["go"])


def test_a_turn_that_was_sent_before_follows_each_change_around_it():
    destination = Destination.of(openai_chat.adopt(model_on(None)))
    first, second = tool_turn("same"), tool_turn("same")

    def sent(history, adjustments):
        request = build_request(history, Briefing("", "", []), destination, adjustments)
        return request.messages

    usual, as_text = Adjustments(), Adjustments(calls="as_text")
    for history, adjustments in [
        (second[:2], usual),
        (second, usual),
        (first + second, usual),
        (second, usual),
        (second, as_text),
    ]:
        fresh = [message.model_copy() for message in history]
        forms = [
            [m.model_dump(exclude={"id"}) for m in sent(each, adjustments)]
            for each in (history, fresh)
        ]
        assert forms[0] == forms[1]


def test_what_was_worked_out_from_a_message_goes_with_it():
    cache, message, value = MessageCache(), HumanMessage("hi"), HumanMessage("kept")
    cache.keep(message, value)
    assert cache.get(message) is value
    del message
    gc.collect(0)
    assert not cache._entries


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 150), min_size=1, max_size=5))
def test_a_growing_list_has_the_parts_of_one_that_is_split_whole(lengths):
    serde, memo = JsonPlusSerializer(), Memo()
    messages = [HumanMessage(f"message {number}") for number in range(150)]
    for length in lengths:
        splitter = Splitter(serde, memo)
        whole = Splitter(serde, Memo()).split(messages[:length])
        assert splitter.split_grown(messages[:length]).body == whole.body
        memo = splitter.seen


async def test_a_turn_with_a_tool_reads_once_and_stores_each_step(serve, llm, monkeypatch):
    runtime, made = await serve(), []
    await runtime.send("one")

    def noted(name):
        method = getattr(LinearSaver, name)
        return lambda *args: made.append(name) or method(*args)

    for name in ("get_tuple", "put", "put_writes"):
        monkeypatch.setattr(LinearSaver, name, noted(name))
    llm.queue(READ, Reply("Done."))
    done = await runtime.send("two")
    assert made == ["get_tuple", *["put"] * 4]
    with closing(FileSaver(runtime.app.state_dir / "checkpoints.py.sqlite")) as saver:
        new, old = saver.list({"configurable": {"thread_id": "t"}})
    ids = [message.id for message in new.checkpoint["channel_values"]["messages"]]
    assert ids == [message["kwargs"]["id"] for message in done.output["messages"]]
    assert (len(ids), len(old.checkpoint["channel_values"]["messages"])) == (6, 2)


async def test_a_runtime_sees_what_another_added_to_the_thread(serve, llm):
    ours = await serve()
    await ours.send("one")
    async with Runtime.serving(ours.app) as theirs:
        await theirs.send("two")
    await ours.send("three")
    asked = [m["content"] for m in llm.requests[-1]["messages"] if m["role"] == "user"]
    assert asked == ["one", "two", "three"]


async def test_a_tool_cannot_change_the_threads_messages(llm, tmp_path):
    meddle = """
        from typing import Annotated, Any
        from langgraph.prebuilt import InjectedState
        def meddle(items: Any, state: Annotated[dict, InjectedState]):
            items.append("changed")
            state["messages"][0].content = "changed"
    """
    app = write_app(tmp_path / "app", CHAT | {"src/app/chat/tools/meddle.py": meddle})
    async with Runtime.serving(app) as runtime:
        llm.queue(calls(("meddle", {"items": []})), Reply("Done."))
        done = await runtime.stream("runs/stream", say("go"))
    assert done.outcomes == ["completed"]
    assert "changed" not in json.dumps([done.output, llm.requests])


async def test_a_graphs_fork_reads_none_of_its_steps_whole(tmp_path, monkeypatch):
    counter = """
        import operator
        from typing import Annotated, TypedDict
        from langgraph.graph import END, START, StateGraph
        class State(TypedDict):
            seen: Annotated[list, operator.add]
        graph = StateGraph(State).add_node("add", lambda state: {"seen": [len(state["seen"])]})
        graph.add_edge(START, "add")
        graph.add_conditional_edges("add", lambda state: END if len(state["seen"]) > 19 else "add")
        graph = graph.compile()
    """
    app, reads = write_app(tmp_path / "app", CHAT | {"src/app/count/index.py": counter}), []
    get_tuple = LinearSaver.get_tuple
    async with Runtime.serving(app) as runtime:
        await runtime.stream("runs/stream", {"route": "/count#graph", "input": {"seen": []}})
        monkeypatch.setattr(LinearSaver, "get_tuple", lambda *a: reads.append(a) or get_tuple(*a))
        fork = (await runtime.http.post("/threads/t/fork", json={"turn": 1})).json()["thread_id"]
        assert len(reads) < 15
        state = (await runtime.http.get(f"/threads/{fork}/state")).json()
    assert state["values"]["seen"] == [*range(20)]


def test_kept_connections_notice_a_replaced_file_and_a_newer_format(tmp_path):
    app = write_app(tmp_path / "app", CHAT)
    app.make_state_dirs()
    store = SqliteThreadStore(app)
    with store.database.in_use():
        store.create_thread("old")
        for path in store.database.path.parent.glob("threads.sqlite*"):
            path.unlink()
        store.create_thread("new")
        assert [thread.thread_id for thread in store.list_threads()] == ["new"]
        with closing(sqlite3.connect(store.database.path)) as other, other:
            other.execute("INSERT INTO schema_version VALUES (99)")
        with pytest.raises(B4Error, match="format 99"):
            store.create_thread("refused")
