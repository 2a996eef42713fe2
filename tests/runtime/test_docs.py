"""The manual's examples, run straight from its pages."""

import re
from pathlib import Path

from b4tui.runtime.loading import unserved
from tests.support.apps import write_app, write_files
from tests.support.manual import examples
from tests.support.runtime import Runtime, bash, calls, say

ROOT = Path(__file__).parents[2]
APPS, HTTP = ((ROOT / f"docs/{name}.md").read_text() for name in ("python-apps", "http"))


def app_from(folder, page, *headings):
    """The manual's first app, with the examples of these sections added."""
    (folder / "workspace").mkdir()
    return write_app(folder, examples("python-apps", "A first app") | examples(page, *headings))


async def test_the_first_app_runs_with_its_subagent(tmp_path, llm):
    async with Runtime.serving(app_from(tmp_path, "agents", "Subagents")) as runtime:
        llm.queue(calls(("deploy", {"env": "staging"}), ("runBash", {"command": "ls"})))
        parked = await runtime.send()
        assert parked.outcomes == ["completed"]
        resumed = await runtime.answer(parked, "always")
        assert resumed.results[0]["content"] == '"Deployed to staging"'

        llm.queue(calls(("task", {"subagent": "reader", "input": "Look"})), calls(("listDir", {})))
        assert (await runtime.send()).of("subagent.step")[-1]["status"] == "completed"


async def test_the_memory_example_proposes_a_fact(tmp_path, llm):
    async with Runtime.serving(app_from(tmp_path, "agents", "Long-term memory")) as runtime:
        llm.queue(
            calls(("remember", {"data": dict.fromkeys(("subject", "predicate", "value"), "x")}))
        )
        assert "pending approval" in (await runtime.send()).results[0]["content"]


async def test_the_constraint_state_and_typed_answer_examples_work(tmp_path, llm):
    app = app_from(tmp_path, "agents", "State", "Typed answers")
    write_files(app.root, examples("tools", "Constraints"))
    async with Runtime.serving(app) as runtime:
        deploys = (("deploy", {"env": env}) for env in ("staging", "production"))
        llm.queue(calls(("order", {"item": "tea", "price": 3}), *deploys))
        parked = await runtime.send()
        assert (parked.outcomes, len(parked.prompts)) == (["completed"] * 2, 1)
        assert (parked.results[0]["content"], parked.output["total"]) == ("Item 1: tea", 3)

        ticket = {"title": "Down", "severity": "high"}
        llm.queue(calls(("finalAnswer", ticket)))
        events = await runtime.stream("runs/stream", say("Down", "/triage#agent"), thread="u")
        assert events.output["structured_response"] == ticket


async def test_the_rules_tool_and_workflow_examples_work(tmp_path, llm):
    app = app_from(tmp_path, "rules")
    write_files(app.root, examples("tools", "Functions") | examples("python-apps", "Routes"))
    async with Runtime.serving(app) as runtime:
        llm.queue(
            calls(("deploy", {"env": "staging"})),
            calls(("save_note", {"text": "Buy tea"})),
            bash("git push"),
        )
        turn = await runtime.send()
        assert (turn.outcomes, turn.prompts) == (["completed", "completed", "denied"], [])
        assert runtime.file("notes/t.md") == "Buy tea"

        order = {"route": "/total#workflow", "input": {"prices": [2, 3]}}
        assert (await runtime.stream("runs/stream", order, thread="u")).output == {"total": 5}


async def test_the_backends_wrap_the_defaults(tmp_path, llm, capsys):
    async with Runtime.serving(app_from(tmp_path, "custom-stores", "Backends")) as runtime:
        writes = (("writeFile", {"path": path, "content": "x"}) for path in ("a.lock", "a"))
        llm.queue(calls(*writes), bash("cp a b"))
        parked = await runtime.send()
        await runtime.answer(parked, "once")
        assert (parked.outcomes, runtime.file("b")) == (["failed", "completed"], "x")
        assert "running 'cp a b'" in capsys.readouterr().out


async def test_every_endpoint_and_error_code_is_listed(serve):
    served = {
        f"{min(route.methods)} "
        + re.sub(r"{(\w+).*?}", lambda m: m[1].upper(), route.path.replace("/threads/{id}", "T"))
        for route in (await serve()).server.asgi.routes
    }
    assert served == set(re.findall(r"^\| `([A-Z]+ \S+)`", HTTP, re.MULTILINE))
    source = "".join(file.read_text() for file in (ROOT / "b4tui/runtime").rglob("*.py"))
    raised = r'RequestError\(\s*4\d\d,\s*(?:(?:f?"[^"]+"\s*)+|[\w.]+|str\(error\)),\s*"([a-z_]+)"'
    codes = set(re.findall(raised, source))
    # These are put together, or take their status from the caller.
    codes |= {"invalid_args", "invalid_value", "workspace_source_not_held"}
    rows = re.findall(r"^\| 4\d\d[^|]*\|([^|]*)", HTTP, re.MULTILINE)
    assert codes == set(re.findall(r"`([a-z_]+)`", "".join(rows)))


def test_everything_refused_is_listed():
    listed = re.findall(r"`(.+?)`", APPS.partition("## What is refused")[2].partition("\n- ")[2])
    assert set(listed) == {
        *unserved.TOOL_OPTIONS,
        *unserved.NODE_FILES,
    }
