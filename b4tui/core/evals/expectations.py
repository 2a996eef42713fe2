"""Holding a turn to what its case expects, and showing a case as a transcript."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import count, zip_longest
from typing import Any

from b4tui.core.evals.cases import Case, Expectations, ExpectedCall, RecordedReply
from b4tui.core.evals.placeholders import fits, has, resolved
from b4tui.core.evals.report import Difference, DifferenceKind
from b4tui.core.evals.run_result import MadeCall, RunResult
from b4tui.core.text.json_text import JsonObject, dump_json

_HAPPENED = {"completed": "succeeded", "failed": "failed", "denied": "was denied"}
_WANTED = {"completed": "succeed", "failed": "fail", "denied": "be denied"}


def differences_from(expect: Expectations, run: RunResult) -> Iterator[Difference]:
    pairs = _paired(expect.calls, run.calls)
    others = [call for index, call in enumerate(run.calls) if index not in pairs]
    for index, expected in enumerate(expect.calls):
        if index not in pairs.values():
            alike = [call for call in others if call.tool == expected.tool]
            nearest = next(
                (c for c in alike if _has_args(expected, c)), alike[0] if alike else None
            )
            others = [call for call in others if call is not nearest]
            yield _mismatch(expected, nearest, run.calls)
    for call in () if expect.other_calls else others:
        yield Difference("call", f"{call.tool} was called, which is not expected.", None, call.args)
    if expect.text is not None and not fits(expect.text.strip(), run.text.strip()):
        yield _unmet("text", "The final text differs.", expect.text, run.text)
    if not has(expect.state, run.state):
        yield _unmet("state", "The state differs.", expect.state, _part(run.state, expect.state))


def _unmet(kind: DifferenceKind, problem: str, expected: Any, actual: Any) -> Difference:
    return Difference(kind, problem, resolved(expected, actual), actual)


def _paired(expected: Sequence[ExpectedCall], calls: Sequence[MadeCall]) -> dict[int, int]:
    """For as many calls as can be, the expectation that it meets. Each meets at most one."""
    pairs: dict[int, int] = {}

    def place(wanted: int, tried: set[int]) -> bool:
        for index in sorted(range(len(calls)), key=pairs.__contains__):
            if index not in tried and _meets(expected[wanted], calls[index]):
                tried.add(index)
                if index not in pairs or place(pairs[index], tried):
                    pairs[index] = wanted
                    return True
        return False

    for wanted in range(len(expected)):
        place(wanted, set())
    return pairs


def _has_args(expected: ExpectedCall, call: MadeCall) -> bool:
    return expected.tool == call.tool and has(expected.args or {}, call.args)


def _meets(expected: ExpectedCall, call: MadeCall) -> bool:
    if not _has_args(expected, call) or call.status != expected.status:
        return False
    return not expected.has("result") or fits(expected.result, call.result)


def _mismatch(
    expected: ExpectedCall, call: MadeCall | None, calls: Iterable[MadeCall]
) -> Difference:
    tool = expected.tool
    if call is None:
        return Difference("call", f"{tool} was not called.", [tool], [each.tool for each in calls])
    if not _has_args(expected, call):
        actual = _part(call.args, expected.args or {})
        return _unmet("call", f"{tool} was called with other arguments.", expected.args, actual)
    if call.status != expected.status:
        happened = _HAPPENED.get(call.status, "did not end")
        problem = f"{tool} {happened}, but should {_WANTED[expected.status]}."
        return Difference("result", problem, expected.result, call.result)
    return _unmet("result", f"{tool} gave another result.", expected.result, call.result)


def _part(actual: Any, expected: JsonObject) -> Any:
    return {k: actual[k] for k in expected if k in actual} if isinstance(actual, dict) else actual


def recording_of(case: Case, results: Sequence[RunResult]) -> list[JsonObject]:
    """The transcript of a run that would pass. Where the case is silent, it follows `results`."""
    entries: list[JsonObject] = []
    ids = (f"recorded_{number}" for number in count())
    for turn, result in zip_longest(case.each_turn, results, fillvalue=None):
        assert turn is not None
        message = {"messages": [{"role": "user", "content": turn.input}]}
        entries.append(
            {"type": "input", "data": message if isinstance(turn.input, str) else turn.input}
        )
        expected, made = list(turn.expect.calls), list(result.calls if result else ())
        for step in _steps(turn.replies, resolved(turn.expect.text, result and result.text)):
            if isinstance(step, str):
                entries += ({"type": "chunk", "data": step}, {"type": "message_end", "data": {}})
            else:
                entries += _call_entries(_as_it_should_end(step, case, expected, made), next(ids))
        for left in expected:
            call = MadeCall(left.tool, left.args or {}, left.result, left.status)
            entries += _call_entries(call, next(ids))
    return entries


def _steps(replies: Sequence[RecordedReply], final_text: str | None) -> Iterator[str | MadeCall]:
    """The texts and calls in order. Of a subagent, only the calls."""
    for reply in replies:
        if reply.text and (reply.calls or final_text is None):
            yield reply.text
        for call in reply.calls:
            yield MadeCall(call.tool, call.args, status="completed")
            yield from (step for step in _steps(call.replies, None) if not isinstance(step, str))
    if final_text:
        yield final_text


def _as_it_should_end(
    call: MadeCall, case: Case, expected: list[ExpectedCall], made: list[MadeCall]
) -> MadeCall:
    """The call with its outcome. What it matches is taken out of the two lists."""
    if actual := next((c for c in made if (c.tool, c.args) == (call.tool, call.args)), None):
        made.remove(actual)
        call.result, call.status = actual.result, actual.status
    recorded = (r for r in case.results if r.tool == call.tool and r.args in (None, call.args))
    if (found := next(recorded, None)) and not (actual and actual.status == "completed"):
        call.result = found.error or found.result
    if wanted := next((each for each in expected if _has_args(each, call)), None):
        expected.remove(wanted)
        call.status = wanted.status
        if wanted.has("result"):
            call.result = resolved(wanted.result, call.result)
    return call


def _call_entries(call: MadeCall, id: str) -> list[JsonObject]:
    content = call.result if isinstance(call.result, str) else dump_json(call.result)
    step = {"b4_step": {"toolCallId": id, "status": call.status}}
    output = {"id": ["ToolMessage"], "kwargs": {"content": content, "additional_kwargs": step}}
    return [
        {"type": "tool_call", "id": id, "name": call.tool, "input": call.args, "messageId": id},
        {"type": "tool_result", "id": id, "name": call.tool, "output": output},
    ]
