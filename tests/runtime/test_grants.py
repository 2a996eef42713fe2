import asyncio

import pytest

from b4tui.core.approvals.grants import Grant, SqliteGrantStore, hash_token
from b4tui.core.clock import now_iso
from tests.support.runtime import Runtime, answers, calls, fault
from tests.support.waiting import eventually

DEPLOY = calls(("deploy", {"env": "prod"}))
TWO = calls(("deploy", {"env": "a"}), ("deploy", {"env": "b"}))
LONG_AGO = "2020-01-01T00:00:00.000Z"


def grants(mode="required", **settings):
    return {"approvals": {"grants": mode, **settings}}


def states(runtime):
    return [grant.state(now_iso()) for grant in SqliteGrantStore(runtime.app).list_for_thread("t")]


def resume(runtime, body):
    return runtime.http.post("/threads/t/resume", json=body)


async def test_a_grant_is_hashed_can_be_read_again_and_ends_answered(serve, llm):
    llm.queue(DEPLOY)
    parked = await (await serve(config=grants())).send()
    runtime = await serve(config=grants())
    token = parked.prompts[0]["grant"]
    (row,) = SqliteGrantStore(runtime.app).list_for_thread("t")
    assert (row.token_hash, row.expires_at) == (hash_token(token), None)
    assert (await runtime.get("/pending_interrupts"))["interrupts"][0]["grant"] == token
    assert token not in str(await runtime.get("/state"))

    await runtime.answer(parked, "once")

    assert (runtime.file("deployed"), states(runtime)) == ("prod\n", ["answered"])


@pytest.mark.parametrize(
    ("mode", "if_left_out"),
    [("required", (400, "grant_required")), ("optional", (403, "grant_invalid"))],
)
async def test_one_bad_grant_spends_none_and_saves_no_rule(serve, llm, mode, if_left_out):
    runtime = await serve(config=grants(mode))
    llm.queue(TWO)
    parked = await runtime.send()
    body = answers(parked.prompts, ["always", "deny"])
    first, second = body["resume"]

    second["grant"] = first["grant"]
    assert fault(await resume(runtime, body)) == (403, "grant_invalid")
    del second["grant"]
    assert fault(await resume(runtime, body)) == if_left_out

    assert (states(runtime), runtime.saved_rules) == (["outstanding"] * 2, {})
    assert (await runtime.answer(parked, "once", "deny")).outcomes == ["completed", "denied"]


async def test_a_prompt_from_before_grants_passes_only_while_they_are_optional(serve, llm):
    llm.queue(DEPLOY)
    runtime = await serve()
    parked = await runtime.send()
    assert not (runtime.app.state_dir / "interrupt-grants.sqlite").exists()

    refused = await resume(await serve(config=grants()), answers(parked.prompts, ["once"]))
    assert fault(refused) == (409, "grant_unavailable")
    runtime = await serve(config=grants("optional"))
    assert (await runtime.answer(parked, "once")).outcomes == ["completed"]


async def test_an_expired_grant_takes_no_answer_and_a_message_supersedes_it(serve, llm):
    runtime = await serve(config=grants(grantTtlMs=1))
    llm.queue(DEPLOY)
    parked = await runtime.send()
    await eventually(lambda: states(runtime) == ["expired"])

    assert fault(await resume(runtime, answers(parked.prompts, ["deny"]))) == (409, "grant_expired")
    assert (await runtime.send()).outcomes == ["denied"]
    assert (states(runtime), runtime.file("deployed")) == (["superseded"], None)


async def test_a_consumed_grant_says_when_and_how(serve, llm):
    runtime = await serve(config=grants())
    llm.queue(DEPLOY)
    (prompt,) = (await runtime.send()).prompts
    key = {"thread_id": "t", "interrupt_id": prompt["interruptId"]}
    SqliteGrantStore(runtime.app).consume(**key, decision="deny", at=LONG_AGO)

    refused = await resume(runtime, answers([prompt], ["once"]))

    details = {"code": "grant_consumed", "consumedAt": LONG_AGO, "consumedDecision": "deny"}
    assert (refused.json()["error"]["details"], runtime.file("deployed")) == (details, None)


async def test_of_simultaneous_resumes_on_two_runtimes_one_runs_the_tools(serve, llm):
    first = await serve(config=grants())
    async with Runtime.serving(first.app) as second:
        for turn in range(1, 6):
            llm.queue(TWO)
            body = answers((await first.send()).prompts, ["once", "once"])
            backwards = {**body, "resume": body["resume"][::-1]}

            responses = await asyncio.gather(resume(first, body), resume(second, backwards))

            assert sorted(response.status_code for response in responses) == [200, 409]
            assert sorted(first.file("deployed").split()) == ["a"] * turn + ["b"] * turn


async def test_the_sweep_takes_only_old_voided_grants_and_at_most_hourly(serve):
    runtime = await serve(config=grants())
    store = SqliteGrantStore(runtime.app)

    def add(name, **fields):
        store.issue(Grant("other", name, "", "", LONG_AGO, **fields))

    add("old", voided_at=LONG_AGO)
    add("recent", voided_at=now_iso())
    add("waiting")
    await runtime.send()
    add("late", voided_at=LONG_AGO)
    await runtime.send()

    assert {grant.interrupt_id for grant in store.list_recent()} == {"recent", "waiting", "late"}


async def test_a_prompt_whose_grant_cannot_be_issued_fails_the_turn(serve, llm):
    runtime = await serve({".b4/interrupt-grants.sqlite": "not a database" * 99}, grants())
    llm.queue(DEPLOY)
    events = await runtime.send()
    assert "interrupt-grants.sqlite" in events.output["error"]
    assert (events.prompts, runtime.file("deployed")) == ([], None)
