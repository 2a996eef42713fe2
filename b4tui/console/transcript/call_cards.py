"""The tool calls of one turn, each kept on one card whatever ids the runtime gives it.

Older runtimes number a call by its execution, number it anew after a resume, and send no result
for a call that threw. So a call is found by id where that works, else by name and arguments.
"""

from __future__ import annotations

import posixpath
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from b4tui.console.transcript.blocks import NextStep, ToolBlock, ToolStatus
from b4tui.core.approvals.requests import ApprovalRequest
from b4tui.core.offloads.stub import parse_stub
from b4tui.core.text import safe
from b4tui.core.text.json_text import dump_json
from b4tui.core.threads.client_tool_calls import CLIENT_PREFIX
from b4tui.protocol.diagnostics import Diagnostics
from b4tui.protocol.events import (
    ArgumentsDelta,
    Event,
    ToolCalled,
    ToolResult,
    ToolStep,
    Usage,
)
from b4tui.protocol.messages import as_object

SUMMARY_CHARS = 300
PREVIEW_ELLIPSIS = "…"
# The one argument that says what a built-in tool's call is about.
_GISTS = {
    "remember": "content",
    "task": "input",
    "writeFile": "path",
    "editFile": "path",
    "runBash": "command",
}
EDITED = "You edited this call. The model had asked for:"
REWROTE_NOTES = "Rewrote AGENTS.md, which every thread is told."
REWROTE_OWN_NOTES = "Rewrote the AGENTS.md of this thread's sandbox."
STOPPED_BY_BOUNDARY = (
    "The boundary probably stopped this command. "
    "shell.read, shell.write and shell.network in the config widen it."
)
# The Python runtime ends a command's stderr with a note that begins so.
_BOUNDARY_NOTE = "[This command ran confined, and the boundary"


@dataclass(eq=False)
class CallRecord:
    block: ToolBlock
    name: str
    id: str
    """The model's id for it, once that is known."""
    arguments: Any = None
    answered: bool = False
    value: Any = None
    """Its result as it came, and so unmasked, like the arguments."""
    usage: Usage = field(default_factory=lambda: Usage(0, 0))
    """What the subagent that it started has used."""
    started: float | None = None
    streamed_chars: int = 0
    nested: bool = False
    parked: bool = False


class TurnCalls:
    def __init__(self, place: Callable[[str | None, ToolBlock], None]) -> None:
        self._place = place
        self._calls: dict[ToolBlock, CallRecord] = {}
        self._by_id: dict[str, CallRecord] = {}

    def apply(self, event: ArgumentsDelta | ToolCalled | ToolStep | ToolResult, live: bool) -> None:
        match event:
            case ArgumentsDelta():
                call = self._unanswered(event.id) or self._add(event.id, event.name, event.scope)
                call.streamed_chars += len(event.text)
                call.block.summary = f"{call.streamed_chars:,} characters so far"
            case ToolCalled():
                call = self._begin(event, live)
            case ToolStep():
                call = self._by_id.get(event.id) or self._add(event.id, "", event.scope)
                self._step(call, event)
            case ToolResult():
                call = self._by_id.get(event.id) or self._add(event.id, event.name, event.scope)
                self._finish(call, event)
        call.block.version += 1

    def __iter__(self) -> Iterator[CallRecord]:
        return iter(self._calls.values())

    def behind(self, block: ToolBlock) -> CallRecord:
        return self._calls[block]

    @property
    def tasks(self) -> list[CallRecord]:
        """The root agent's calls to subagents."""
        return [call for call in self if call.name == "task" and not call.nested]

    @property
    def running_tool(self) -> str:
        """The name of a tool that is at work. A `task` only waits for its subagent."""
        running = (c for c in self._open() if c.block.status == "running" and c.name != "task")
        return next((call.block.name for call in running), "")

    def host(self, scope: str, subagent: str = "") -> CallRecord:
        """The `task` call that a subagent runs under."""
        if scope not in self._by_id:
            waiting = (
                call
                for call in self._open("task")
                if not call.block.subagent and as_object(call.arguments).get("subagent") == subagent
            )
            self._by_id[scope] = next(waiting, None) or self._add(scope, "task", None)
            self._by_id[scope].id = scope
        return self._by_id[scope]

    def end_subagent(self, scope: str, *, failed: bool) -> None:
        """Close a subagent's open calls. One that has no result by now has thrown."""
        host = self.host(scope)
        blocks = [block for block in host.block.children if isinstance(block, ToolBlock)]
        for block in [*blocks, host.block] if failed else blocks:
            if block.open:
                block.status = "cancelled" if block.status == "preparing" else "failed"
                block.version += 1

    def settle_from(self, last_turn: Iterable[Event]) -> None:
        """Give the calls that are still open the results that the final state has for them."""
        asked: dict[str, ToolCalled] = {}
        results: dict[CallRecord | None, ToolResult] = {}
        for event in last_turn:
            if isinstance(event, ToolCalled):
                asked[event.id] = event
                # An id that the model uses again: the result before belongs to an earlier call.
                results.pop(self._by_id.get(event.id), None)
            elif isinstance(event, ToolResult) and event.id in asked:
                twins = (c for c in self._twins(asked[event.id]) if c not in results)
                results[self._by_id.get(event.id) or next(twins, None)] = event
        for call, result in results.items():
            if call and not call.answered:
                self._finish(call, result)
                call.block.version += 1

    def leave_open_calls(self, requests: Sequence[ApprovalRequest] = ()) -> None:
        """Mark the calls that a run left open: as waiting for `requests`, or else as cancelled."""
        asking = {self._by_id.get(request.tool_call_id or "") for request in requests}
        for call in self._open():
            waits = call in asking or None in asking or call.name == "task"
            status: ToolStatus = "cancelled" if not requests else "waiting" if waits else "held"
            call.block.status, call.started, call.parked = status, None, True
            call.block.version += 1

    def left_for_client(self, requests: Sequence[ApprovalRequest] = ()) -> list[CallRecord]:
        """The open calls of an AG-UI client's tools. No runtime lists them as requests."""
        asking = {request.tool_call_id for request in requests}
        own = (call for call in self._open() if not call.nested and call.id not in asking)
        return [call for call in own if call.name.startswith(CLIENT_PREFIX)]

    def mark_unasked_compounds(self) -> None:
        """Warn of lines of several commands that ran unasked, as B4 checks only a line's start."""
        for call in self:
            command = as_object(call.arguments).get("command")
            ran_unasked = call.started and not call.parked and call.block.status == "completed"
            if ran_unasked and call.name == "runBash" and isinstance(command, str):
                from b4tui.core.permissions.bash_parser import parse_line  # slow to import

                if len(parse_line(command).commands) > 1:
                    call.block.caution = "Several commands ran unasked. B4 checks only the first."
                    call.block.version += 1

    def full_arguments(self, request: ApprovalRequest) -> Any | None:
        """The arguments that a request's preview was cut from, unless there is any doubt."""
        name = "task" if request.kind == "subagent" else request.detail.get("toolName")
        preview = str(request.detail.get("argsPreview") or request.detail.get("inputPreview"))
        known = self._by_id.get(request.tool_call_id or "")
        found = []
        for call in self._open(str(name)):
            arguments = as_object(call.arguments).get("input") if name == "task" else call.arguments
            text = arguments if isinstance(arguments, str) else dump_json(arguments)
            if known in (None, call) and text.startswith(preview.removesuffix(PREVIEW_ELLIPSIS)):
                found.append(arguments)
        return found[0] if found and all(other == found[0] for other in found) else None

    def file_call(self, request: ApprovalRequest) -> tuple[str, Any] | None:
        """The tool and arguments behind a path request, unless there is any doubt."""
        operation = str(request.detail.get("operation"))
        names = (operation,) if operation == "listDir" else (operation, "editFile")
        found = [call for call in self._open() if call.name in names]
        if known := self._by_id.get(request.tool_call_id or ""):
            found = [known] if known in found else []
        return (found[0].name, found[0].arguments) if len(found) == 1 else None

    def asking_subagent(self, request: ApprovalRequest) -> str:
        """The name of the subagent that asks, or "" if it is the root agent or is unknown."""
        known = self._by_id.get(request.tool_call_id or "")
        hosts = list(self._open("task"))
        if host := self._by_id.get(request.task_call_id or ""):
            hosts = [host]
        elif known:
            hosts = [host for host in hosts if known.block in host.block.children]
        elif request.kind == "subagent" or any(
            c.name != "task" and not c.nested for c in self._open()
        ):
            return ""
        names = {h.block.subagent or as_object(h.arguments).get("subagent") for h in hosts}
        return str(names.pop() or "") if len(names) == 1 else ""

    def _begin(self, event: ToolCalled, live: bool) -> CallRecord:
        parked = (call for call in self._twins(event) if call.block.status in ("waiting", "held"))
        call = (
            (self._by_id.get(event.id) if event.replayed else self._unanswered(event.id))
            or next(parked, None)
            or self._add(event.id, event.name, event.scope)
        )
        self._by_id[event.id] = call
        call.name, call.block.name = event.name, safe.line(event.name)
        _set_arguments(call, event.arguments)
        if call.block.open:
            call.block.status, call.started = "running", time.monotonic() if live else None
        return call

    def _finish(self, call: CallRecord, result: ToolResult) -> None:
        if result.model_call_id:
            self._by_id[result.model_call_id], call.id = call, result.model_call_id
        call.answered, call.value = True, result.value
        edited = _note_edit(call, result)
        text, call.block.exit_code = _result_text(result.value)
        call.block.result = safe.prose(text)
        # A step that came first knows of a denial, which the result may not show.
        keeps_status = result.status == "completed" and not call.block.open
        self._move(call, call.block.status if keeps_status else result.status, result.step)
        if stub := parse_stub(text):
            call.block.offload = replace(stub, preview=safe.prose(stub.readable_preview))
        elif result.status == "completed":
            call.block.remark, call.block.next_step = _remark(call, text)
        if call.block.confined and _BOUNDARY_NOTE in text:
            call.block.caution = STOPPED_BY_BOUNDARY
        if edited:
            call.block.caution = f"{edited}\n{call.block.caution}".rstrip()

    def _step(self, call: CallRecord, step: ToolStep) -> None:
        # B4 sends no result for some calls that throw, and calls a `task` that failed completed.
        if step.error and not call.answered:
            call.value, call.block.result = step.error, safe.prose(step.error)
        stays_failed = call.block.status == "failed" and step.status == "completed"
        self._move(call, "failed" if stays_failed else step.status, step)

    def _move(self, call: CallRecord, status: ToolStatus, step: ToolStep | None) -> None:
        call.block.status = status
        if step and (step.confined is not None or step.sandboxed):
            call.block.confined, call.block.sandboxed = step.confined, step.sandboxed
        if step and step.diagnostics.to_json():
            call.block.diagnostics = safe_diagnostics(step.diagnostics)
        if step and step.seconds is not None:
            call.block.seconds = step.seconds
        elif not call.block.open and call.block.seconds is None and call.started is not None:
            call.block.seconds = time.monotonic() - call.started

    def _add(self, call_id: str, name: str, scope: str | None) -> CallRecord:
        block = ToolBlock(safe.line(name))
        call = CallRecord(block, name, call_id, nested=scope is not None)
        self._by_id[call_id] = self._calls[block] = call
        self._place(scope, call.block)
        return call

    def _unanswered(self, call_id: str) -> CallRecord | None:
        """The call with this id, unless it is answered, since some providers use an id again."""
        call = self._by_id.get(call_id)
        return call if call and not call.answered else None

    def _open(self, name: str | None = None) -> Iterator[CallRecord]:
        return (call for call in self if call.block.open and name in (None, call.name))

    def _twins(self, event: ToolCalled) -> Iterator[CallRecord]:
        alike = (call for call in self if call.name == event.name and not call.answered)
        return (call for call in alike if call.arguments == event.arguments)


def _set_arguments(call: CallRecord, arguments: Any) -> None:
    call.arguments = call.block.exact_arguments = arguments
    path = posixpath.normpath(str(as_object(arguments).get("path")))
    call.block.writes_notes = call.name in ("writeFile", "editFile") and path == "AGENTS.md"
    call.block.arguments = safe.json(dump_json(arguments, indent=2))
    call.block.summary = safe.line(_summary(call.name, arguments), SUMMARY_CHARS)


def _note_edit(call: CallRecord, result: ToolResult) -> str:
    """If the user edited the call, show its new arguments, and return a note of the model's."""
    match result.output:
        case {"kwargs": {"additional_kwargs": {"b4_edit": {"asked": asked, "ran": ran}}}}:
            _set_arguments(call, ran)
            return f"{EDITED} {safe.line(_summary(call.name, asked), SUMMARY_CHARS)}"
    return ""


def _remark(call: CallRecord, result: str) -> tuple[str, NextStep | None]:
    if call.name == "remember" and result.startswith("Stored memory candidate"):
        return "Proposed as a memory.", "review_memory"
    if call.block.writes_notes and call.block.sandboxed:
        return REWROTE_OWN_NOTES, None
    return (REWROTE_NOTES, "see_notes_change") if call.block.writes_notes else ("", None)


def _summary(name: str, arguments: Any) -> str:
    if isinstance(gist := as_object(arguments).get(_GISTS.get(name, "")), str) and gist:
        return gist
    if name == "writeTodos":  # The plan is a block of its own.
        return ""
    if not isinstance(arguments, dict):
        return "" if arguments is None else dump_json(arguments)
    texts = {k: v if isinstance(v, str) else dump_json(v) for k, v in arguments.items()}
    if [type(value) for value in arguments.values()] == [str]:
        return next(iter(texts.values()))
    return "  ".join(f"{key}: {text}" for key, text in texts.items())


def _result_text(value: Any) -> tuple[str, int | None]:
    """A result as people read it, with the exit code if it is a shell command's."""
    match value:
        case str():
            return value, None
        case {"stdout": str(out), "stderr": str(err), "exitCode": int(code)} if len(value) == 3:
            return "\n".join(text.rstrip("\n") for text in (out, err) if text), code
    return dump_json(value, indent=2), None


def safe_diagnostics(told: Diagnostics) -> Diagnostics:
    printed, traceback = safe.prose(told.printed.rstrip()), safe.prose(told.traceback)
    return replace(told, printed=printed, traceback=traceback, file=safe.cell(told.file))
