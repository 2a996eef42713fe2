"""`@ag-ui/client` against the runtime. It verifies each stream, and builds the conversation."""

import asyncio
import json
import threading

from tests.support.agui import (
    OPEN_PANEL,
    PANEL_CALL,
    needs_client,
    opened,
    real_client,
    resolved,
    result,
    user,
)
from tests.support.model_server import Raw, Refusal, Reply, ToolCall, held
from tests.support.runtime import calls
from tests.support.subagents import DEPLOY, task, team
from tests.support.waiting import eventually

pytestmark = needs_client

GRAPH = """
    from langchain_core.messages import AIMessage
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.types import Send, interrupt

    class State(MessagesState):
        city: str

    def ask(state):
        city = interrupt("Which city?")
        return {"city": city, "messages": [AIMessage(f"{city} it is.", id="said")]}

    def finish(state):
        if state["city"] == "Atlantis":
            raise ValueError("no such city")

    inner = StateGraph(State).add_node(ask).add_edge(START, "ask").compile()
    builder = StateGraph(State).add_node("look", lambda state: {}).add_node("inner", inner)
    builder.add_conditional_edges(START, lambda state: [Send("look", state)] * 2)
    graph = builder.add_node(finish).add_edge("look", "inner").add_edge("inner", "finish").compile()
"""
WORKFLOW = "def workflow(given):\n    return given['messages'][0]['content'].upper()"


def entry(interrupt, payload="once"):
    made = resolved(interrupt, payload)
    return made if made["metadata"]["grant"] else made | {"metadata": {}}


async def test_a_conversation_with_a_tool_an_approval_a_client_tool_and_a_subagent(serve, llm):
    files = team("approve=['deploy']") | {"src/app/chat/plan.md": "- [ ] Ship\n"}
    runtime = await serve(files, opened() | {"approvals": {"grants": "required"}})
    todos = [{"content": "Ship", "status": "in_progress"}]
    looking = [
        ToolCall("readFile", {"path": "notes.txt"}),
        ToolCall("writeTodos", {"todos": todos}),
    ]
    llm.queue(
        Reply("Let me look.", "Hm.", looking),
        calls(("deploy", {"env": "test"})),
        calls(PANEL_CALL),
        *(task("ship it"), DEPLOY, Reply("Shipped.")),
        Reply("All done."),
    )
    tools = [OPEN_PANEL]
    async with real_client(runtime) as client:
        first = await client.run(user(), tools=tools)
        [asked] = first.outcome["interrupts"]
        assert (asked["reason"], runtime.file("deployed")) == ("tool", None)
        assert asked["responseSchema"]["enum"] == ["once", "deny", "always"]
        assert first.of("ACTIVITY_SNAPSHOT")[0]["content"] == {"todos": todos}
        assert first[-1]["usage"][0]["inputTokens"] == 240

        [call_id] = (await client.run(tools=tools, resume=[entry(asked)])).pending

        third = await client.run(result(call_id), tools=tools)
        [asked], [started] = third.outcome["interrupts"], third.of("SUBAGENT_STARTED")
        assert asked["subagentRunId"] == started["subagentRunId"] == started["parentToolCallId"]
        suspended = {"type": "suspended", "interruptIds": [asked["id"]]}
        assert third.of("SUBAGENT_FINISHED")[0]["outcome"] == suspended

        last = await client.run(tools=tools, resume=[entry(asked)])

    assert (last.text, last.outcome) == ("All done.", {"type": "success"})
    assert last.of("SUBAGENT_FINISHED")[0]["result"] == "Shipped."
    assert runtime.file("deployed") == "test\nprod\n"
    made = [call for message in client.messages for call in message.get("toolCalls", ())]
    results = [message for message in client.messages if message["role"] == "tool"]
    names = [call["function"]["name"] for call in made]
    assert names == ["readFile", "deploy", "openPanel", "task", "deploy"]
    assert sorted(call["id"] for call in made) == sorted(each["toolCallId"] for each in results)
    assert json.loads(made[2]["function"]["arguments"]) == {"panel": "cart"}
    assert "three" in results[0]["content"]
    assert [m["content"] for m in client.messages if m["role"] == "reasoning"] == ["Hm."]
    told = [m["content"] for m in llm.requests[-1]["messages"] if m["role"] == "tool"]
    assert told[-2:] == ["opened", "Shipped."]
    assert "client_openPanel" not in json.dumps(llm.requests[-2]["tools"])  # The subagent's.


async def test_failures_cancels_and_disconnects(serve, llm):
    runtime, release = await serve(team()), threading.Event()
    chunk = {"choices": [{"index": 0, "delta": {"role": "assistant", "content": "Half"}}]}

    async def status(thread):
        return (await runtime.http.get(f"/threads/{thread}")).json()["status"]

    async with real_client(runtime) as client:
        llm.queue(Raw.events(chunk))
        broken = await client.run(user())
        assert (broken.text, broken.types[-1]) == ("Half", "RUN_ERROR")

        llm.queue(task("ship"), Refusal(400, "No."), Reply("It failed."))
        assert "No." in (await client.run(user())).of("SUBAGENT_ERROR")[0]["message"]

        llm.queue(task("ship"), held(release))
        running = asyncio.create_task(client.run(user()))
        await eventually(lambda: len(llm.requests) == 6)
        await runtime.http.post("/threads/t/cancel")
        cancelled = await running
        assert cancelled.outcome == {"type": "cancelled"}
        assert cancelled.of("SUBAGENT_ERROR")[0]["code"] == "cancelled"

        llm.queue(held(release))
        await client.run(user(), thread="left", abort_on="TEXT_MESSAGE_CONTENT")
        await eventually(lambda: not runtime.server.active_runs, 10)
        assert await status("left") == "interrupted"

        llm.queue(held(release))
        running = asyncio.create_task(client.run(user()))
        await eventually(lambda: len(llm.requests) == 8)
        await runtime.server.shutdown()
        assert (await running).outcome == {"type": "cancelled"}
    release.set()


async def test_graphs_and_workflows(serve):
    runtime = await serve({"src/app/trip/index.py": GRAPH, "src/app/shout/index.py": WORKFLOW})
    async with real_client(runtime) as client:
        endings = []
        for city in ("Oslo", "Atlantis", None):
            where = {"route": "/trip#graph", "thread": str(city)}
            [asked] = (await client.run(user(), **where)).outcome["interrupts"]
            assert (asked["reason"], asked["message"]) == ("question", "Which city?")
            declined = {"interruptId": asked["id"], "status": "cancelled"}
            endings.append(
                await client.run(resume=[entry(asked, city) if city else declined], **where)
            )
        shouted = await client.run(user("hi"), route="/shout#workflow")

    good, failed, stopped = endings
    assert (good.text, good[-1]["result"]) == ("Oslo it is.", {"city": "Oslo"})
    assert [step["stepName"] for step in good.of("STEP_STARTED")] == ["inner", "ask", "finish"]
    assert "no such city" in failed[-1]["message"]
    assert stopped.outcome == {"type": "cancelled"}
    assert shouted[-1]["result"] == "HI"


async def test_middleware_judges_the_final_message_before_the_client_sees_it(serve, llm):
    middleware = """
        from b4tui.sdk.auth import allow, reject

        def handle(request):
            return allow()

        def after(reply):
            if reply.final_message == "secret reject":
                return reject(403, "Not that")
            if reply.final_message == "secret raise":
                raise ValueError
            edits = {"secret edit": "Edited.", "secret drop": ""}
            if reply.final_message in edits:
                return {"final_message": edits[reply.final_message]}
    """
    runtime = await serve({"src/middleware.py": middleware})
    async with real_client(runtime) as client:
        streams = []
        for text in ("Fine.", "secret edit", "secret drop", "secret reject", "secret raise"):
            llm.queue(Reply("Looking. ", tool_calls=[ToolCall("listDir")]), Reply(text))
            streams.append(await client.run(user()))

    assert [s.text.removeprefix("Looking. ") for s in streams] == ["Fine.", "Edited.", "", "", ""]
    assert all(stream.text.startswith("Looking. ") for stream in streams)
    assert (streams[3][-1]["code"], streams[3][-1]["message"]) == (
        "middleware_rejected",
        "Not that",
    )
    assert streams[4].types[-1] == "RUN_ERROR"
    assert "secret" not in json.dumps(streams)
