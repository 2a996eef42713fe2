import pytest

from b4tui.core.errors import AppError
from b4tui.runtime.loading.app_loader import load_app
from tests.support.apps import write_app
from tests.support.model_server import Refusal, Reply
from tests.support.runtime import bash, calls, is_running
from tests.support.subagents import DEPLOY, OPS, agent, task, team
from tests.support.waiting import eventually

RULE = '["/chat","ops"]'


def tool_names(request):
    return [tool["function"]["name"] for tool in request["tools"]]


async def test_a_subagent_gets_only_its_input_and_returns_its_answer(serve, llm):
    runtime = await serve(team())
    llm.queue(task("Say hi"), Reply("Hi there.", "Hm."))

    events = await runtime.send()

    parent, child, _ = llm.requests
    assert parent["messages"][0]["content"].endswith("- **ops**: Ships")
    assert [m["content"] for m in child["messages"]] == ["Ship.", "Say hi"]
    assert tool_names(child) == ["deploy"]
    (call,) = events.of("tool_call")
    identity = {
        "call_id": call["id"],
        "subagent": "ops",
        "route_id": "/chat/subagents/ops",
        "depth": 1,
    }
    nested = [(name, data) for name, data in events if name.startswith("subagent.")]
    assert [name.removeprefix("subagent.") for name, _ in nested] == [
        *("start", "reasoning", "token", "token", "usage", "message_end", "end")
    ]
    assert all(identity.items() <= data.items() for _, data in nested)
    assert events.of("subagent.end")[0]["final_message"] == "Hi there."
    assert (events.results[0]["content"], events.text) == ("Hi there.", "OK.")
    assert len((await runtime.get("/state"))["values"]["messages"]) == 4


async def test_a_childs_prompt_is_answered_on_the_root_after_a_restart(serve, llm):
    config = {"approvals": {"grants": "required"}}
    llm.queue(task("Ship"), calls(("deploy", {"env": "prod"}), ("listDir", {})))
    files = team(child="workspace_tools=['listDir']")
    parked = await (await serve(files, config)).send()
    (prompt,) = parked.prompts
    assert prompt["callId"] == parked.of("tool_call")[0]["id"]
    assert (prompt["subagent"], prompt["args"]) == ("ops", {"env": "prod"})
    assert (parked.of("subagent.end"), len(parked.of("subagent.tool_result"))) == ([], 1)
    runtime = await serve(files, config)
    assert (await runtime.get("/pending_interrupts"))["interrupts"][0]["value"] == prompt

    resumed = await runtime.answer(parked, "once")

    assert [name for name, _ in resumed][:4] == [
        *("tool_call", "step", "subagent.start", "subagent.tool_call")
    ]
    assert [result["name"] for result in resumed.of("subagent.tool_result")] == ["deploy"]
    assert (resumed.outcomes, runtime.file("deployed")) == (["completed"], "prod\n")
    assert (len(llm.requests), (await runtime.get())["status"]) == (4, "idle")


async def test_parallel_children_that_share_a_call_id_get_their_own_answers(serve, llm):
    def respond(request):
        last = request["messages"][-1]
        if last["role"] == "tool":
            return Reply("Over.")
        function = {"name": "deploy", "arguments": f'{{"env": "{last["content"]}"}}'}
        return [{"tool_calls": [{"index": 0, "id": "call_0", "function": function}]}]

    runtime = await serve(team())
    llm.queue(task("staging", "prod"))
    llm.respond = respond
    parked = await runtime.send()
    assert len({prompt["toolCallId"] for prompt in parked.prompts}) == 2

    decisions = ["always" if p["args"]["env"] == "staging" else "deny" for p in parked.prompts]
    resumed = await runtime.answer(parked, *decisions)

    assert (resumed.outcomes, runtime.file("deployed")) == (["completed"] * 2, "staging\n")


async def test_a_grandchild_parks_twice_and_resumes_in_place(serve, llm):
    shell = agent("Run.", "workspace_tools=['runBash']")
    runtime = await serve({**team(), f"{OPS}/subagents/shell/index.py": shell})
    llm.queue(task("a"), task("b", to="shell"), bash("echo 1 >> log"), bash("echo 2 >> log"))
    first = await runtime.send()
    outer, inner = first.of("subagent.start")
    assert (inner["depth"], inner["parent_call_id"]) == (2, outer["call_id"])

    last = await runtime.answer(await runtime.answer(first, "once"), "once")

    assert [end["subagent"] for end in last.of("subagent.end")] == ["shell", "ops"]
    assert (last.outcomes, runtime.file("log")) == (["completed"], "1\n2\n")


async def test_a_listed_subagent_asks_first_and_is_not_asked_for_again(serve, llm):
    runtime = await serve(team(parent="approve_subagents=['ops']"))
    llm.queue(task("Ship"), DEPLOY)
    asked = await runtime.send()
    (prompt,) = asked.prompts
    assert (prompt["kind"], prompt["threadId"], len(llm.requests)) == ("subagent", "t", 1)
    assert prompt["detail"] == {
        "parentRouteId": "/chat",
        "subagentName": "ops",
        "subagentRouteId": "/chat/subagents/ops",
        "inputPreview": "Ship",
        "suggestedPattern": RULE,
    }

    await runtime.answer(await runtime.answer(asked, "once"), "once")
    assert runtime.file("deployed") == "prod\n"

    llm.queue(task("Again"))
    await runtime.answer(await runtime.send(), "always")
    assert runtime.saved_rules == {"subagent": [RULE]}


async def test_a_deny_rule_stops_a_subagent_that_never_asks(serve, llm):
    runtime = await serve(team(), {"permissions": {"deny": {"subagent": [RULE]}}})
    llm.queue(task("Ship"))
    events = await runtime.send()
    assert events.results[0]["content"].startswith("[B4_E3002] Permission denied")
    assert events.of("subagent.start") == []


async def test_a_new_message_denies_a_childs_prompt(serve, llm):
    runtime = await serve(team())
    llm.queue(task("Ship"), DEPLOY)
    await runtime.send()
    events = await runtime.send("never mind")
    assert (events.outcomes, events.prompts, runtime.file("deployed")) == (["denied"], [], None)


async def test_a_failed_or_unknown_child_is_a_result_for_the_parent(serve, llm):
    runtime = await serve(team())
    llm.queue(task("a"), Refusal(400, "No such model"), task("b", to="nobody"))
    events = await runtime.send()
    assert (events.outcomes, events.text) == (["failed", "failed"], "OK.")
    assert "No such model" in events.of("subagent.end")[0]["error"]


async def test_a_child_can_be_rejoined_and_a_cancel_ends_its_command(serve, llm):
    files = team(child="workspace_tools=['runBash']")
    runtime = await serve(files, {"permissions": {"mode": "bypass"}})
    slow = bash("sleep 100 & echo $! > pid; wait")
    llm.queue(task("Wait"), Reply("On it now.", tool_calls=slow.tool_calls))
    _, reading = runtime.in_background(body={"route": "/chat#agent"})
    pid = int(await eventually(lambda: runtime.file("pid")))
    late, rejoined = runtime.in_background()
    await eventually(lambda: late)

    await runtime.http.post("/threads/t/cancel")

    assert ((await reading).outcomes, (await rejoined).output) == (
        ["cancelled"],
        {"cancelled": True},
    )
    turn = late.of("state")[0]["turn"]
    assert [e["data"]["data"] for e in turn if e["type"] == "subagent.token"] == ["On it now."]
    await eventually(lambda: not is_running(pid))
    assert (await runtime.send()).text == "OK."


def test_subagents_are_no_routes_and_nest_three_deep(tmp_path):
    nest = {f"src/app/chat/{'subagents/a/' * depth}index.py": agent("") for depth in range(4)}
    assert [r.route.id for r in load_app(write_app(tmp_path, nest)).routes] == ["/chat"]
    with pytest.raises(AppError, match="up to 3 deep"):
        load_app(write_app(tmp_path, {f"src/app/chat/{'subagents/a/' * 4}index.py": agent("")}))
