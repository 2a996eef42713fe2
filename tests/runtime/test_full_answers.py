"""Reasons, edited arguments and values, from the resume body to the tool and the model."""

import json

from b4tui.core.approvals.decision_log import DecisionLog
from b4tui.core.storage.journal_file import JournalFile
from b4tui.core.text.secrets import Secrets
from tests.runtime import test_memory
from tests.support.model_server import Reply
from tests.support.runtime import answers, bash, calls, fault
from tests.support.subagents import DEPLOY, OPS, agent, task, team

ASK = '''
    from langgraph.types import interrupt
    def ask(topic: str) -> list:
        """Ask twice."""
        return [topic, interrupt(f"First about {topic}?"), interrupt({"second": topic})]
'''


def body(parked, *entries):
    """Each entry is the payload, and any further fields."""
    resume = answers(parked.prompts, [payload for payload, _ in entries])
    resume["resume"] = [e | more for e, (_, more) in zip(resume["resume"], entries, strict=True)]
    return resume


async def edit(runtime, parked, **args):
    return await runtime.stream("resume", body(parked, ("once", {"args": args})))


def told(llm):
    """The results in the model's last request."""
    return [m["content"] for m in llm.requests[-1]["messages"] if m["role"] == "tool"]


def decisions(runtime):
    return DecisionLog(JournalFile.of_app(runtime.app, Secrets()))


async def test_the_model_reads_a_reason_and_learns_of_an_edit(serve, llm):
    runtime = await serve()
    llm.queue(bash("echo one > a", "echo two > b"))
    parked = await runtime.send()
    assert parked.prompts[1]["args"] == {"command": "echo two > b"}

    new = {"command": "echo edited > c"}
    entries = ("deny", {"reason": "Use the cache"}), ("once", {"args": new})
    resumed = await runtime.stream("resume", body(parked, *entries))

    assert [runtime.file(name) for name in "abc"] == [None, None, "edited\n"]
    assert resumed.outcomes == ["denied", "completed"]
    denied, edited = told(llm)
    assert "Use the cache" in denied
    assert edited.startswith("[The user edited this call.")
    assert "echo edited > c" in edited
    (by_edit,), (by_reason,) = map(decisions(runtime).search, ("edited", "cache"))
    logged = by_edit.to_json()
    assert (logged["askedArgs"], logged["editedArgs"]) == ({"command": "echo two > b"}, new)
    assert (by_reason.answer, by_reason.reason) == ("deny", "Use the cache")


async def test_an_answer_that_does_not_fit_leaves_the_request_and_its_grant(serve, llm):
    runtime = await serve(config={"approvals": {"grants": "required"}})
    llm.queue(DEPLOY)
    parked = await runtime.send()
    malformed, refused = (400, "Malformed resume request body"), (400, "answer_not_accepted")

    for entry, expected in [
        (("once", {"args": {"env": 7}}), (422, "invalid_args")),
        (("once", {"args": {"env": "a", "force": True}}), (422, "invalid_args")),
        (("once", {"args": {}}), (422, "invalid_args")),
        (("always", {"args": {"env": "a"}}), refused),
        (("deny", {"args": {"env": "a"}}), refused),
        (("once", {"reason": "why"}), refused),
        (("deny", {"reason": "x" * 10_001}), refused),
        (("once", {"args": None}), malformed),
        (("deny", {"reason": 1}), malformed),
        (({"env": "a"}, {}), malformed),
    ]:
        response = await runtime.http.post("/threads/t/resume", json=body(parked, entry))
        assert fault(response) == expected, entry

    assert (runtime.file("deployed"), decisions(runtime).search()) == (None, [])
    await edit(runtime, parked, env="staging")
    assert runtime.file("deployed") == "staging\n"


async def test_a_deny_rule_stops_an_edit(serve, llm):
    runtime = await serve(config={"permissions": {"deny": {"bash": ["touch"]}}})
    llm.queue(bash("echo a"))
    resumed = await edit(runtime, await runtime.send(), command="touch made")
    assert (resumed.outcomes, runtime.file("made")) == (["denied"], None)
    assert told(llm)[0].startswith("[The user edited this call.")


async def test_an_edit_that_leaves_the_boundary_asks_again(serve, llm):
    runtime = await serve()
    llm.queue(bash("echo a > made"), Reply("Done."), bash("echo a"))
    for command in ("echo a > made", "echo b > made"):
        again = await edit(runtime, await runtime.send(), command=command, unconfined=True)
        (prompt,) = again.prompts
        assert (prompt["detail"]["command"], prompt["detail"]["confined"]) == (command, False)
        assert runtime.file("made") is None
        await runtime.answer(again, "deny")


async def test_an_edited_path_asks_again_unless_it_is_plainly_what_was_typed(serve, llm, tmp_path):
    runtime = await serve()
    outside, protected = tmp_path.resolve(), runtime.app.root / "src/evil.py"
    (outside / "link").symlink_to(outside / "target")
    llm.queue(calls(("writeFile", {"path": str(outside / "asked"), "content": "x"})))
    parked = await runtime.send()

    for typed, real in [(protected, protected), (outside / "link", outside / "target")]:
        parked = await edit(runtime, parked, path=str(typed), content="x")
        assert ([p["detail"]["path"] for p in parked.prompts], real.exists()) == (
            [str(real)],
            False,
        )
    (result,) = (await edit(runtime, parked, path=str(outside / "plain"), content="y")).results

    assert ((outside / "plain").read_text(), (outside / "asked").exists()) == ("y", False)
    assert result["additional_kwargs"]["b4_edit"]["asked"]["path"] == str(outside / "asked")


async def test_an_edit_answers_its_own_gate_and_the_others_ask_anew(serve, llm):
    runtime = await serve({"src/app/chat/index.py": agent("Hi.", "approve=['runBash']")})
    llm.queue(bash("echo a > made"))
    at_command = await runtime.answer(await runtime.send(), "once")

    at_tool = await edit(runtime, at_command, command="echo b > made")
    assert [(p["kind"], p["args"]) for p in at_tool.prompts] == [
        ("tool", {"command": "echo b > made"})
    ]
    at_command = await edit(runtime, at_tool, command="echo c > made")
    assert ([p["kind"] for p in at_command.prompts], runtime.file("made")) == (["command"], None)

    await runtime.answer(at_command, "once")
    assert runtime.file("made") == "c\n"


async def test_an_edit_passes_the_tools_constraint_again(serve, llm):
    options = "approve=['deploy'], constrain={'deploy': lambda a: a['env'] != 'moon' or 'No.'}"
    runtime = await serve({"src/app/chat/index.py": agent("Hi.", options)})
    llm.queue(DEPLOY)
    resumed = await edit(runtime, await runtime.send(), env="moon")
    assert (resumed.outcomes, runtime.file("deployed")) == (["denied"], None)


async def test_an_edited_call_that_a_message_closes_is_reported_as_it_was_edited(serve, llm):
    runtime = await serve()
    llm.queue(bash("echo a"))
    await edit(runtime, await runtime.send(), command="echo b", unconfined=True)
    await runtime.send("Never mind")
    assert '"command":"echo b"' in told(llm)[0]


async def test_an_edit_does_not_replace_a_memory_that_was_not_shown(serve, llm):
    runtime = await serve(test_memory.FILES, {"memory": {"writes": "ask"}})
    remembering = test_memory.remembering
    llm.queue(remembering("a"), remembering("a", "zeta"), remembering("b"))

    (other,), (reworded,) = (remembering(value, "zeta").tool_calls for value in "bc")
    again = await edit(runtime, await runtime.send(), **other.args)
    assert [prompt["detail"]["oldContent"] for prompt in again.prompts] == ["zeta pays a"]

    await edit(runtime, again, **reworded.args)
    active = sorted(record.content for record in test_memory.stored(runtime, status="active"))
    assert active == ["acme pays a", "zeta pays c"]


async def test_a_subagents_task_and_its_call_can_both_be_edited(serve, llm):
    runtime = await serve(team("approve_subagents=['ops']"))
    llm.queue(task("ship prod"), DEPLOY, Reply("Shipped."))
    parked = await edit(runtime, await runtime.send(), subagent="ops", input="ship staging")
    assert llm.requests[-1]["messages"][-1]["content"] == "ship staging"

    await edit(runtime, parked, env="staging")

    assert runtime.file("deployed") == "staging\n"
    assert "ship staging" in told(llm)[0]


async def test_each_question_gets_its_own_value_beside_other_calls(serve, llm):
    runtime = await serve({"src/app/chat/tools/ask.py": ASK})
    llm.queue(calls(("ask", {"topic": "a"}), ("ask", {"topic": "b"}), ("deploy", {"env": "x"})))
    parked = await runtime.send()
    assert [p["detail"].get("value") for p in parked.prompts] == [
        *("First about a?", "First about b?", None)
    ]

    parked = await runtime.answer(parked, "deny", None, "once")
    assert [p["detail"]["value"] for p in parked.prompts] == [{"second": "a"}, {"second": "b"}]
    runtime = await serve({"src/app/chat/tools/ask.py": ASK})
    await runtime.answer(parked, {"n": [1]}, False)

    assert list(map(json.loads, told(llm)[:2])) == [["a", "deny", {"n": [1]}], ["b", None, False]]
    assert runtime.file("deployed") == "x\n"
    assert [d.value for d in decisions(runtime).search("second")] == ["false", '{"n":[1]}']


async def test_a_subagents_tool_asks_and_a_question_can_be_declined(serve, llm):
    runtime = await serve(team() | {f"{OPS}/tools/ask.py": ASK})
    llm.queue(task("go"), calls(("ask", {"topic": "a"})), Reply("Asked."))
    parked = await runtime.answer(await runtime.send(), 1)
    (prompt,) = parked.prompts
    assert (prompt["subagent"], prompt["detail"]["value"]) == ("ops", {"second": "a"})

    entry = {"interruptId": prompt["interruptId"], "status": "cancelled", "reason": "Not now"}
    await runtime.stream("resume", {"route": "/chat#agent", "resume": [entry]})

    said = llm.requests[-2]["messages"][-1]["content"]
    assert ("declined" in said, "Not now" in said) == (True, True)


async def test_langchain_tools_and_their_own_graphs_ask_too(serve, llm):
    source = '''
        from langchain_core.tools import tool
        from langgraph.graph import START, StateGraph
        from langgraph.types import interrupt

        def graph_of(*names):
            graph = StateGraph(dict)
            for name in names:
                graph.add_node(name, lambda state: {"said": interrupt("Inner?")})
                graph.add_edge(START, name)
            return graph.compile()

        @tool
        async def ask(branches: list[str]) -> list:
            """Ask, then have a graph ask."""
            count = interrupt("How many?", response_schema=int)
            return [count, await graph_of(*branches).ainvoke({})]
    '''
    runtime = await serve({"src/app/chat/tools/ask.py": source})
    llm.queue(calls(("ask", {"branches": ["a"]}), ("ask", {"branches": ["a", "b"]})))
    parked = await runtime.send()
    wrong = await runtime.http.post("/threads/t/resume", json=answers(parked.prompts, [1, "two"]))
    assert fault(wrong) == (422, "invalid_value")

    await runtime.answer(await runtime.answer(parked, 1, 2), "hello")

    alone, parallel = told(llm)
    assert json.loads(alone) == [1, {"said": "hello"}]
    assert "one question at a time" in parallel
