"""The entries of a resume body, and the answers that they give to the requests that wait."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, get_args

from b4tui.core.approvals.answers import MAX_REASON_CHARS, FullAnswer
from b4tui.core.approvals.requests import Answer
from b4tui.core.text.json_text import JsonObject
from b4tui.runtime.debugging.switch import require_debugger
from b4tui.runtime.errors import RequestError

MALFORMED_RESUME = "Malformed resume request body"

_OPTIONAL_FIELDS = {"grant": str, "reason": str, "args": dict}


@dataclass(frozen=True)
class ResumeEntry:
    """One entry as it was sent. Only its request can tell whether the payload is a value."""

    interrupt_id: str
    answer: Answer | None
    """The payload, if it is one of B4's three."""
    grant: str | None = field(default=None, repr=False)
    reason: str = ""
    args: JsonObject | None = None
    payload: Any = None
    cancelled: bool = False


def parse_entry(entry: Any) -> ResumeEntry:
    fields: JsonObject = entry if isinstance(entry, dict) else {}
    optional = {
        name: fields[name]
        for name, kind in _OPTIONAL_FIELDS.items()
        if isinstance(fields.get(name), kind)
    }
    match {name: value for name, value in fields.items() if name not in optional}:
        case {"interruptId": str(id), "status": "cancelled", **rest} if not rest:
            return ResumeEntry(id, "deny", cancelled=True, **optional)
        case {"interruptId": str(id), "status": "resolved", "payload": payload, **rest} if not rest:
            answer = payload if payload in get_args(Answer) else None
            return ResumeEntry(id, answer, payload=payload, **optional)
    raise RequestError(400, MALFORMED_RESUME)


def read_answers(
    entries: Sequence[ResumeEntry], envelopes: Iterable[JsonObject]
) -> dict[str, FullAnswer]:
    """The answers by request id. Raises if one carries what its request does not take."""
    by_id = {envelope["interruptId"]: envelope for envelope in envelopes}
    return {entry.interrupt_id: _read(entry, by_id[entry.interrupt_id]) for entry in entries}


def _read(entry: ResumeEntry, envelope: JsonObject) -> FullAnswer:
    accepts, reason = envelope.get("accepts", ()), entry.reason.strip()
    if "value" in accepts and not entry.cancelled:
        _require_fit("value", entry.payload, envelope.get("valueSchema"))
        answer = FullAnswer("once", reason, entry.args, entry.payload)
    elif entry.answer is None:
        raise RequestError(400, MALFORMED_RESUME)
    else:
        answer = FullAnswer(entry.answer, reason, entry.args)
    if reason and ("reason" not in accepts or answer.choice != "deny"):
        raise _not_accepted("A reason goes only with a denial of a prompt that accepts one")
    if len(reason) > MAX_REASON_CHARS:
        raise _not_accepted(f"A reason can have at most {MAX_REASON_CHARS:,} characters")
    if answer.args is not None:
        require_debugger("Editing a call's arguments")
        if "args" not in accepts or answer.choice != "once":
            raise _not_accepted('Arguments go only with "once", for a prompt that accepts them')
        _require_fit("args", answer.args, envelope.get("argsSchema"))
    return answer


def _require_fit(name: str, data: Any, schema: JsonObject | None) -> None:
    from b4tui.core.memory.validation.record_data import faults  # slow to import

    if schema and (found := faults(data, schema)):
        message = f"The answer's {name} must fit the prompt's schema: {'; '.join(found)}"
        raise RequestError(422, message, f"invalid_{name}")


def _not_accepted(message: str) -> RequestError:
    return RequestError(400, message, "answer_not_accepted")
