import asyncio
import json

import pytest

from b4tui.core.permissions.rule_file import RuleFile
from b4tui.core.permissions.rules import Rule
from tests.support.runtime import answers, bash, calls

DEPLOY = calls(("deploy", {"env": "prod"}))


async def test_a_command_parks_and_runs_once_allowed(serve, llm):
    runtime = await serve()
    llm.queue(bash("touch made && echo hi there"))

    parked = await runtime.send()

    (prompt,) = parked.prompts
    assert {name: prompt[name] for name in prompt.keys() - {"accepts", "args", "argsSchema"}} == {
        "interruptId": prompt["interruptId"],
        "type": "permission-request",
        "kind": "command",
        "toolCallId": parked.of("tool_call")[0]["id"],
        "detail": {
            "command": "touch made && echo hi there",
            "suggestedPattern": "touch made && echo hi there",
            "suggestedPatterns": ["touch made && echo hi there"],
            "confined": True,
        },
    }
    assert runtime.file("made") is None
    thread = await runtime.get()
    assert (thread["status"], thread["metadata"]["parked_route"]) == ("interrupted", "/chat#agent")
    assert (await runtime.get("/state"))["next"] == ["__interrupt__"]

    resumed = await runtime.answer(parked, "once")

    (result,) = resumed.results
    assert json.loads(result["content"]) == {"stdout": "hi there\n", "stderr": "", "exitCode": 0}
    assert result["additional_kwargs"]["b4_step"]["decision"] == "once"
    assert resumed.of("tool_call")[0]["replayed"]
    assert (resumed.text, runtime.saved_rules) == ("OK.", {})
    thread = await runtime.get()
    assert (thread["status"], thread["metadata"]["parked_route"]) == ("idle", None)


async def test_always_saves_only_the_new_rule_and_holds_after_a_restart(serve, llm):
    config = {"permissions": {"allow": {"bash": ["ls"]}}}
    runtime = await serve(config=config)
    llm.queue(bash("ls && echo a b"))
    await runtime.answer(await runtime.send(), "always")
    assert runtime.saved_rules == {"exactBash": ["ls && echo a b"]}

    runtime = await serve(config=config)
    llm.queue(bash("ls && echo a b"))
    assert (await runtime.send()).outcomes == ["completed"]


async def test_always_counts_as_once_where_it_is_not_offered(serve, llm):
    runtime = await serve()
    llm.queue(calls(("runBash", {"command": "echo x > out", "unconfined": True})))
    parked = await runtime.send()
    (prompt,) = parked.prompts
    assert (prompt["allowAlways"], prompt["detail"]["suggestedPattern"]) == (False, "")
    assert "unconfined" in prompt["detail"]["reason"]

    await runtime.answer(parked, "always")

    assert (runtime.file("out"), runtime.saved_rules) == ("x\n", {})


async def test_a_denied_tool_does_not_run_and_the_agent_goes_on(serve, llm):
    runtime = await serve()
    llm.queue(DEPLOY)
    parked = await runtime.send()
    assert parked.prompts[0]["detail"] == {
        "toolName": "deploy",
        "argsPreview": '{"env":"prod"}',
        "suggestedPattern": "deploy",
    }

    resumed = await runtime.answer(parked, "deny")

    assert resumed.results[0]["content"] == "[B4_E3001] Permission denied by user: tool deploy"
    assert (resumed.outcomes, resumed.text, runtime.file("deployed")) == (["denied"], "OK.", None)


async def test_always_on_one_call_does_not_admit_its_denied_twin(serve, llm):
    runtime = await serve()
    llm.queue(calls(("deploy", {"env": "staging"}), ("deploy", {"env": "prod"})))

    resumed = await runtime.answer(await runtime.send(), "always", "deny")

    assert (resumed.outcomes, runtime.file("deployed")) == (["completed", "denied"], "staging\n")


@pytest.mark.parametrize(
    "permissions", [{"allow": {"tool": ["deploy"]}}, {"mode": "bypass"}], ids=["rule", "bypass"]
)
async def test_a_denial_beats_whatever_came_to_allow_the_call_meanwhile(serve, llm, permissions):
    llm.queue(DEPLOY)
    parked = await (await serve()).send()
    runtime = await serve(config={"permissions": permissions})

    assert (await runtime.answer(parked, "deny")).outcomes == ["denied"]
    assert runtime.file("deployed") is None


async def test_a_parallel_call_that_ran_is_not_run_again_on_resume(serve, llm):
    runtime = await serve(config={"permissions": {"allow": {"tool": ["deploy"]}}})
    llm.queue(calls(("deploy", {"env": "prod"}), ("runBash", {"command": "true"})))
    parked = await runtime.send()
    assert parked.outcomes == ["completed"]

    resumed = await runtime.answer(parked, "once")

    assert (resumed.text, runtime.file("deployed")) == ("OK.", "prod\n")


async def test_of_two_simultaneous_resumes_one_runs(serve, llm):
    runtime = await serve()
    llm.queue(DEPLOY)
    body = answers((await runtime.send()).prompts, ["once"])

    responses = await asyncio.gather(
        *(runtime.http.post("/threads/t/resume", json=body) for _ in range(2))
    )

    assert sorted(response.status_code for response in responses) == [200, 409]
    assert runtime.file("deployed") == "prod\n"


async def test_an_edit_outside_the_workspace_asks_to_read_and_then_to_write(serve, llm):
    runtime = await serve({"outside.txt": "old"})
    target = runtime.app.root / "outside.txt"
    llm.queue(calls(("editFile", {"path": "../outside.txt", "oldText": "old", "newText": "new"})))

    to_read = await runtime.send()
    to_write = await runtime.answer(to_read, "once")

    assert [parked.prompts[0]["detail"] for parked in (to_read, to_write)] == [
        {"operation": operation, "path": str(target), "suggestedPattern": str(target)}
        for operation in ("readFile", "writeFile")
    ]
    assert target.read_text() == "old"
    await runtime.answer(to_write, "once")
    assert target.read_text() == "new"


async def test_an_approval_is_for_the_file_shown_even_if_a_link_moves(serve, llm):
    runtime = await serve({"public.txt": "public", "private.txt": "private"})
    link = runtime.app.workspace / "link"
    link.symlink_to("../public.txt")
    llm.queue(calls(("readFile", {"path": "link"})))
    parked = await runtime.send()
    link.unlink()
    link.symlink_to("../private.txt")

    resumed = await runtime.answer(parked, "once")

    assert resumed.results == []
    assert resumed.prompts[0]["detail"]["path"].endswith("/private.txt")


async def test_a_parked_prompt_survives_a_restart_with_its_id(serve, llm):
    llm.queue(DEPLOY)
    parked = await (await serve()).send()
    runtime = await serve()

    pending = (await runtime.get("/pending_interrupts"))["interrupts"]
    assert [entry["value"] for entry in pending] == parked.prompts
    assert (await runtime.stream("runs/stream")).of("state")[0]["interrupts"] == pending
    await runtime.answer(parked, "once")
    assert runtime.file("deployed") == "prod\n"


async def test_a_new_message_closes_parked_calls_as_denied(serve, llm):
    runtime = await serve()
    llm.queue(calls(("deploy", {"env": "prod"}), ("listDir", {})))
    await runtime.send()

    events = await runtime.send("never mind")

    assert (events.outcomes, events.text, runtime.file("deployed")) == (["denied"], "OK.", None)
    assert await runtime.get("/pending_interrupts") == {"interrupts": []}
    roles = [message["role"] for message in llm.requests[-1]["messages"]]
    assert roles == ["system", "user", "assistant", "tool", "tool", "assistant", "user"]


async def test_deny_beats_allow_and_covers_tools_that_never_ask(serve, llm):
    rules = {"allow": {"bash": ["touch"]}, "deny": {"bash": ["touch b"], "tool": ["listDir"]}}
    runtime = await serve(config={"permissions": rules})
    llm.queue(calls(("runBash", {"command": "touch a; touch b"}), ("listDir", {})))

    events = await runtime.send()

    assert (events.outcomes, runtime.file("a")) == (["denied", "denied"], None)
    assert events.results[0]["content"] == (
        "Error: Permission denied by user: touch a; touch b\n Please fix your mistakes."
    )


async def test_non_interactive_mode_refuses_and_ignores_saved_rules(serve, llm, monkeypatch):
    monkeypatch.setenv("B4_PERMISSIONS_MODE", "non-interactive")
    runtime = await serve(config={"permissions": {"mode": "bypass"}})
    RuleFile(runtime.app).allow([Rule("bash", "true")])
    llm.queue(bash("true"))

    events = await runtime.send()

    assert events.prompts == []
    assert "Permission denied (fail-closed): true" in events.results[0]["content"]


async def test_bypass_mode_asks_nothing_and_has_no_jail(serve, llm):
    runtime = await serve(config={"permissions": {"mode": "bypass", "deny": {"bash": ["true"]}}})
    llm.queue(calls(("runBash", {"command": "true"}), ("listDir", {"path": ".."})))
    assert (await runtime.send()).outcomes == ["completed", "completed"]


async def test_a_broken_rule_file_runs_nothing_and_keeps_the_prompt(serve, llm):
    runtime = await serve()
    llm.queue(DEPLOY, DEPLOY)
    parked = await runtime.send()
    rule_file = runtime.app.state_dir / "permissions.json"
    rule_file.write_text("{")

    refused = await runtime.http.post("/threads/t/resume", json=answers(parked.prompts, ["once"]))
    assert "permissions.json" in refused.json()["error"]["message"]
    assert "permissions.json" in (await runtime.send(thread="other")).output["error"]
    assert (await runtime.http.get("/readyz")).status_code == 503
    assert runtime.file("deployed") is None

    rule_file.unlink()
    assert (await runtime.answer(parked, "once")).outcomes == ["completed"]
