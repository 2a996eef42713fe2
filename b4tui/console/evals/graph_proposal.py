"""The proposal for a thread of a graph, chain or workflow, whose runtime recorded its calls."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from b4tui.console.evals.past_turns import PastCall, PastTurn
from b4tui.console.evals.proposal import Proposal, Tick
from b4tui.core.approvals.requests import ApprovalRequest
from b4tui.core.evals.cases import prompt_subject
from b4tui.core.text.json_text import JsonObject
from b4tui.protocol import events
from b4tui.protocol.decoder import decode_state
from b4tui.protocol.messages import as_list, as_object, result_value


@dataclass(eq=False)
class RecordedTurn(PastTurn):
    recording: Sequence[JsonObject] = ()
    made_calls: list[PastCall] = field(default_factory=list)
    text: str = ""
    """The last message, if no call followed it."""
    has_ended: bool = False

    @property
    def calls(self) -> list[PastCall]:
        return self.made_calls

    @property
    def finished(self) -> bool:
        return self.has_ended

    def recorded(self, kind: str) -> list[JsonObject]:
        return [entry[kind] for entry in self.recording if kind in entry]


def recorded_turns(state: JsonObject, *, is_chat: bool) -> list[RecordedTurn]:
    by_turn: list[list[JsonObject]] = []
    for entry in as_list(state.get("transcript")):
        by_turn += [[]] if entry["type"] == "input" else []
        by_turn[-1].append(entry)
    recordings = iter(as_list(as_object(state.get("recording")).get("turns")))
    return [
        _read_turn(number, entries, next(recordings, ()), is_chat)
        for number, entries in enumerate(by_turn, 1)
    ]


def _read_turn(
    number: int, entries: list[JsonObject], recording: Sequence[JsonObject], is_chat: bool
) -> RecordedTurn:
    turn = RecordedTurn(number, entries[0].get("data"), recording=recording)
    match turn.input:
        case {"messages": [{"role": "user", "content": str(text)}], **rest} if is_chat and not rest:
            turn.input = text
    past, is_speaking = decode_state({"transcript": entries}), False
    calls: dict[str, PastCall] = {}
    for event in past.history:
        match event:
            case events.TextDelta(text, scope=None):
                turn.text, is_speaking = turn.text + text if is_speaking else text, True
            case events.MessageEnd(scope=None):
                is_speaking = False
            case events.ToolCalled(id, name, args) if id not in calls:
                calls[id] = PastCall(id, name, as_object(args))
                turn.text = turn.text if event.scope else ""
            case events.ToolResult(id, _, value, status) if id in calls:
                calls[id].result, calls[id].status = value, status
    # Only a graph has events for its calls.
    turn.made_calls = [*calls.values()] or [*map(_as_call, turn.recorded("result"))]
    if (ending := past.ending) and not ending.error and not ending.cancelled:
        turn.has_ended, turn.output = True, ending.output
    return turn


def _as_call(made: JsonObject) -> PastCall:
    if "error" in made:
        return PastCall("", made["tool"], made["args"], f"Error: {made['error']}", "failed")
    return PastCall("", made["tool"], made["args"], result_value(made.get("result")), "completed")


@dataclass
class GraphProposal(Proposal):
    turns: Sequence[RecordedTurn]

    def answers_of(self, turn: RecordedTurn) -> Iterator[JsonObject]:
        for given in turn.recorded("answer"):
            request = ApprovalRequest.from_envelope(given["envelope"])
            assert request is not None
            fields = {
                "tool": request.detail.get("toolName") if request.tool_call_id else "",
                "about": self._steady(prompt_subject(request), turn.input),
            }
            answer = {name: value for name, value in fields.items() if value}
            if request.takes_value and given["choice"] != "deny":
                yield answer | {"value": given["value"]}
                continue
            answer["answer"] = "deny" if given["choice"] == "deny" else "once"
            yield answer | {k: given[k] for k in ("reason", "args") if given[k] not in (None, "")}

    def _runnable(self) -> list[str]:
        tools = (made["tool"] for turn in self.turns for made in turn.recorded("result"))
        return [self.route.id, *dict.fromkeys(tools)]

    def _is_own(self, call: PastCall) -> bool:
        """Whether a LangChain tool served the call. Any other was served by a node's own code."""
        return call.status != "denied" and call.tool in self._can_run

    _is_played_back = _is_own

    def _ending(self, turn: PastTurn) -> Iterator[Tick]:
        assert isinstance(turn, RecordedTurn)
        output = self._steady(turn.output, turn.input)
        if isinstance(output, dict):
            for name, value in output.items():
                yield Tick("output", "The output has", {name: value}, turn)
        elif output is not None:
            yield Tick("output", "The output is", output, turn)
        elif turn.text.strip():
            yield Tick("text", "The final text is", self.portable(turn.text), turn)

    def _replies_of(self, turn: PastTurn) -> list[JsonObject]:
        assert isinstance(turn, RecordedTurn)
        return turn.recorded("reply")

    def _results(self) -> list[JsonObject]:
        made = (each for turn in self.turns for each in turn.recorded("result"))
        return [each for each in made if "result" in each or "error" in each]

    def _files_before(self) -> Iterator[tuple[str, Any]]:
        return iter(())
