"""Recording many cases, and what sloppy models do as agents and as judges."""

import asyncio
import json
import threading

import pytest

from b4tui.core.evals.eval_files import read_eval
from b4tui.core.evals.judging import read_verdict
from b4tui.runtime.evals import eval_loader, recording_writer
from tests.evals.mail_app import FILE, mail_app
from tests.evals.test_running import CHAT, evaluate, messages
from tests.support.model_server import Refusal, Reply
from tests.support.runtime import calls

VERDICT = '{"reason": "Kind.", "score": 1}'


def unreadable(tool):
    function = {"name": tool, "arguments": "{to: ada}"}
    return [{"tool_calls": [{"index": 0, "id": "bad", "type": "function", "function": function}]}]


def judged(**keys):
    judge = {"llmJudge": "Kind", "model": "openai:judge", "threshold": 0}
    return {FILE: json.dumps({"cases": [{"input": "Hi"}], "scorers": [judge]} | keys)}


@pytest.mark.parametrize(
    "said", [VERDICT, f"```json\n{VERDICT}\n```\n", f'<think>{{"score": 0}}?</think>\n{VERDICT}']
)
def test_a_verdict_may_have_a_fence_or_follow_reasoning(said):
    assert read_verdict(said, "Hello") == (1, "Kind.")


@pytest.mark.parametrize(
    "said",
    [
        *('"One sentence"', "1", "", f"[{VERDICT}]", VERDICT[:-1], f"{VERDICT}\n{VERDICT}"),
        *(f'{{"score": {score}}}' for score in ("true", '"1"', "5", "-1", "NaN", "null", "[1]")),
        f"It is rude, so I will not say {VERDICT}",
        f"{VERDICT} is what a kind answer would get.",
        '{"score": 0, "score": 1}',
        '{"score": 1, "from": "the agent"}',
    ],
)
def test_a_reply_that_is_off_format_or_repeats_the_answer_is_no_verdict(said):
    assert read_verdict(said, '{"from": "the agent", "score": 1}') is None


@pytest.mark.parametrize("replies", [[Reply("Very kind!"), Reply("Yes!")], [Refusal(400, "Yes!")]])
async def test_a_case_with_no_verdict_fails_with_any_threshold(tmp_path, llm, replies):
    app = mail_app(tmp_path, judged())
    llm.queue(Reply("Hello"), *replies)
    report = await evaluate(app, mode="record")
    [problem] = messages(report)
    assert (report.passed, report.cases[0].passed) == (False, False)
    assert problem.startswith("llmJudge gave no verdict.")
    assert "Yes!" in problem
    assert not (await evaluate(app)).passed


async def test_a_judge_is_reminded_of_the_format_once(tmp_path, llm):
    app = mail_app(tmp_path, judged(threshold=1))
    llm.queue(Reply("Hello"), Reply("Very kind!"), Reply(VERDICT))
    assert (await evaluate(app, mode="record")).passed
    assert (await evaluate(app)).passed


async def test_a_run_that_failed_is_not_scored(tmp_path, llm):
    files = judged(scorers=[{"llmJudge": "Kind"}, {"tokensUnder": 9}], threshold=0.5)
    llm.queue(Refusal(400, "No."), Reply(VERDICT))
    report = await evaluate(mail_app(tmp_path, files), mode="live")
    assert (report.passed, report.mean, len(llm.requests)) == (False, 0, 1)


async def test_a_call_whose_arguments_were_not_json_does_not_run_in_a_replay(tmp_path, llm):
    ping = f"def ping(): open({str(tmp_path / 'PINGED')!r}, 'w').close()"
    case = json.dumps({"cases": [{"input": "Hi", "run": ["ping"]}]})
    app = mail_app(tmp_path, {FILE: case, f"{CHAT}/tools/ping.py": ping})
    llm.queue(unreadable("ping"), Reply("Sorry."))
    assert (await evaluate(app, mode="record")).passed
    [report] = (await evaluate(app)).cases
    assert (report.passed, report.drift, (tmp_path / "PINGED").exists()) == (True, [], False)


async def test_a_case_that_runs_out_of_time_says_what_it_called(tmp_path, llm, monkeypatch):
    limits, timeout = {}, asyncio.timeout

    def kept_timeout(seconds):
        """So that the tool can end the case's time at once."""
        limits[seconds] = limit = timeout(seconds)
        return limit

    monkeypatch.setattr(asyncio, "timeout", kept_timeout)
    monkeypatch.setattr(asyncio, "limits_for_test", limits, raising=False)
    stall = """
        import asyncio
        async def stall():
            asyncio.limits_for_test[777].reschedule(0)
            await asyncio.Event().wait()
    """
    case = json.dumps({"cases": [{"input": "Hi", "run": ["add", "stall"]}]})
    llm.queue(*[calls(("add", {"a": 1, "b": 2}))] * 2, calls(("stall", {})))
    app = mail_app(tmp_path, {FILE: case, f"{CHAT}/tools/stall.py": stall})
    assert messages(await evaluate(app, mode="live", timeout=777)) == [
        "The case took over 777 s, with 2 calls of add, 1 call of stall. --timeout allows more."
    ]


async def test_cases_that_end_during_a_write_share_the_next_one(tmp_path, llm, monkeypatch):
    writes, all_ended = [], threading.Event()
    update_file, stop = eval_loader.update_file, recording_writer.RecordingWriter.stop_resting

    def slow_update(*args):
        writes.append(all_ended.wait(60))
        update_file(*args)

    monkeypatch.setattr(eval_loader, "update_file", slow_update)
    monkeypatch.setattr(
        recording_writer.RecordingWriter, "stop_resting", lambda w: (stop(w), all_ended.set())
    )
    app = mail_app(tmp_path, {FILE: "cases:\n" + "".join(f"  - input: n{n}\n" for n in range(6))})
    llm.respond = lambda request: Reply(request["messages"][-1]["content"])
    assert (await evaluate(app, mode="record", jobs=1)).passed
    assert writes in ([True], [True, True])
    assert [c.replies[0].text for c in read_eval(app, FILE).cases] == [f"n{n}" for n in range(6)]
