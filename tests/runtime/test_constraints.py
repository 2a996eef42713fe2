"""`constrain` and `approve_every_time`."""

import pytest

from tests.support.runtime import answers, bash, calls
from tests.support.subagents import DEPLOY, agent

INDEX = "src/app/chat/index.py"
ALLOWED = {"permissions": {"allow": {"tool": ["deploy"]}}}
CONSTRAINED = """
    import sys
    from b4tui.sdk import Agent, current_run

    async def check(args):
        env, args["env"] = args["env"], "changed"
        assert current_run().thread_id == "t"
        return {
            "dev": lambda: True,
            "mars": lambda: "No such place.",
            "prod": lambda: {"approve": True, "reason": "Users will see it."},
            "raise": lambda: 1 / 0,
            "exit": sys.exit,
        }.get(env, lambda: eval(env))()

    agent = Agent("openai:test", constrain={"deploy": check}, %s)
"""


def deploys(*envs):
    return calls(*(("deploy", {"env": env}) for env in envs))


async def test_a_constraint_allows_denies_or_asks_whatever_a_rule_allows(serve, llm):
    runtime = await serve({INDEX: CONSTRAINED % ""}, ALLOWED)
    llm.queue(deploys("dev", "mars", "prod"))

    parked = await runtime.send()

    assert parked.outcomes == ["completed", "denied"]
    assert (parked.results[1]["content"], runtime.file("deployed")) == ("No such place.", "dev\n")
    (prompt,) = parked.prompts
    assert (prompt["allowAlways"], prompt["detail"]["reason"]) == (False, "Users will see it.")
    await runtime.answer(parked, "once")
    assert runtime.file("deployed") == "dev\nprod\n"


async def test_edited_arguments_meet_the_constraint_again(serve, llm):
    runtime = await serve({INDEX: CONSTRAINED % ""})
    llm.queue(DEPLOY)
    body = answers((await runtime.send()).prompts, ["once"])
    body["resume"][0]["args"] = {"env": "mars"}
    events = await runtime.stream("resume", body)
    assert (events.outcomes, runtime.file("deployed")) == (["denied"], None)
    assert "No such place." in events.results[0]["content"]


async def test_raising_or_nonsense_denies_even_in_bypass_mode(serve, llm, caplog):
    runtime = await serve({INDEX: CONSTRAINED % ""}, {"permissions": {"mode": "bypass"}})
    verdicts = ["raise", "exit", "None", "False", "1", "''", "{'approve': 1}", "{'allow': True}"]
    llm.queue(deploys(*verdicts))
    events = await runtime.send()
    assert (events.outcomes, runtime.file("deployed")) == (["denied"] * len(verdicts), None)
    assert "its constraint failed" in events.results[0]["content"]
    assert "ZeroDivisionError" in caplog.text


async def test_a_constraint_takes_no_gate_away(serve, llm):
    options = "approve=['deploy'], constrain=dict.fromkeys(['deploy', 'runBash'], lambda a: True)"
    runtime = await serve({INDEX: agent("", options)})
    for reply, kind in ((DEPLOY, "tool"), (bash("touch x"), "command")):
        llm.queue(reply)
        assert [prompt["kind"] for prompt in (await runtime.send()).prompts] == [kind]


async def test_a_constraint_judges_what_the_tool_would_get(serve, llm):
    pay = "def pay(amount: int, to: str = 'nobody'): pass"
    runtime = await serve({INDEX: agent("", "constrain={'pay': repr}"), "src/tools/pay.py": pay})
    llm.queue(calls(("pay", {"amount": "500"})))
    assert (await runtime.send()).results[0]["content"] == "{'amount': 500, 'to': 'nobody'}"


async def test_a_tool_that_asks_every_time_ignores_allow_rules_and_saves_none(serve, llm):
    runtime = await serve({INDEX: agent("", "approve_every_time=['deploy']")}, ALLOWED)
    for count in (1, 2):
        llm.queue(DEPLOY)
        parked = await runtime.send()
        assert [prompt["allowAlways"] for prompt in parked.prompts] == [False]
        await runtime.answer(parked, "always")
        assert (runtime.file("deployed"), runtime.saved_rules) == ("prod\n" * count, {})


@pytest.mark.parametrize(
    ("permissions", "outcome"),
    [
        ({"deny": {"tool": ["deploy"]}}, "denied"),
        ({"mode": "non-interactive", "allow": {"tool": ["deploy"]}}, "denied"),
        ({"mode": "bypass"}, "completed"),
    ],
)
async def test_deny_rules_and_modes_still_decide(serve, llm, permissions, outcome):
    files = {INDEX: agent("", "approve_every_time=['deploy']")}
    runtime = await serve(files, {"permissions": permissions})
    llm.queue(DEPLOY)
    assert (await runtime.send()).outcomes == [outcome]
