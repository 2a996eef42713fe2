"""What the model is told, against what a console can work out with no app code."""

import json
from dataclasses import asdict

from b4tui.core.app.routes import Route
from b4tui.core.system_prompt.assembly import system_prompt
from b4tui.runtime.loading.app_loader import load_app
from tests.support.runtime import CHAT, calls

PLAN = {"src/app/chat/plan.md": "\ufeff- [x] Pack\r\n- [ ] Ship\r\n"}
SEED = [{"content": "Pack", "status": "completed"}, {"content": "Ship", "status": "pending"}]
TODOS = [{"content": "Fly", "status": "in_progress"}]


def told(llm):
    return llm.requests[-1]["messages"][0]["content"]


async def test_a_recipe_sent_as_json_gives_the_very_prompt(serve, llm):
    child = CHAT["src/app/chat/index.py"].replace('"deploy"', "")
    extras = {"src/app/chat/subagents/a/index.py": child, "src/app/chat/memory.md": "Background"}
    runtime = await serve(PLAN | extras, {"agentsMd": {"writable": False}})
    sent = json.dumps(asdict(load_app(runtime.app).routes[0].route))
    recipe = Route.from_json(json.loads(sent)).recipe

    for notes in (None, " \n", "x" * 65_536, "x" * 65_537):
        if notes is not None:
            (runtime.app.workspace / "AGENTS.md").write_text(notes)
        await runtime.send()
        assert told(llm) == system_prompt(part.text for part in recipe.parts(runtime.app))
    assert "# Project guidance" in told(llm)


async def test_a_plan_starts_from_its_file_and_is_replaced_whole(serve, llm):
    runtime = await serve(PLAN)
    first = await runtime.send()
    assert (first.output["todos"], first.of("plan_update")) == (SEED, [])
    assert told(llm).endswith("Current plan:\n- [completed] Pack\n- [pending] Ship")

    llm.queue(calls(("writeTodos", {"todos": TODOS}), ("deploy", {"env": "a"})))
    parked = await runtime.send()
    assert parked.of("plan_update") == [{"todos": TODOS, "tool_call_id": "call_2_0"}]
    assert {piece["name"] for piece in parked.of("tool_call_args")} == {"deploy"}

    runtime = await serve(PLAN)
    await runtime.answer(parked, "once")
    assert told(llm).endswith("Current plan:\n- [in_progress] Fly")
    assert (await runtime.get("/state"))["values"]["todos"] == TODOS


async def test_a_bad_plan_changes_nothing_and_parallel_ones_do_not_clash(serve, llm):
    runtime = await serve(PLAN)
    llm.queue(calls(("writeTodos", {"todos": [{"content": "", "status": "done"}]})))
    events = await runtime.send()
    assert (events.outcomes, events.output["todos"]) == (["failed"], SEED)

    llm.queue(calls(("writeTodos", {"todos": TODOS}), ("writeTodos", {"todos": []})))
    assert (await runtime.send()).output["todos"] == []


async def test_without_the_file_there_is_no_planning(serve, llm):
    llm.queue(calls(("writeTodos", {"todos": TODOS})))
    events = await (await serve()).send()
    assert (events.outcomes, list(events.output), told(llm)) == (
        ["failed"],
        ["messages"],
        "Be brief.",
    )
