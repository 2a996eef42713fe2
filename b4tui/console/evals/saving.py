"""Saving a thread as an eval.

The case is replayed once before it is written: an agent's with none of the app's own tools, and
any other with only what the user has ticked. Only that can tell which prompts come without the
user's saved rules, and which results hold on a fresh copy.
"""

from __future__ import annotations

import asyncio
import json
import secrets
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TypeVar

from b4tui.client.client import AgentClient
from b4tui.client.errors import RefusedError
from b4tui.console.evals.case_user import STAND_IN_ID
from b4tui.console.evals.eval_process import run_evals
from b4tui.console.evals.graph_proposal import GraphProposal, recorded_turns
from b4tui.console.evals.past_turns import PastCall, PastTurn, agent_turns
from b4tui.console.evals.proposal import MEMORY_ID, Proposal
from b4tui.console.memory.record_sources import origin_of
from b4tui.console.session.services import Services
from b4tui.console.session.target import Target
from b4tui.core.app.folder import App
from b4tui.core.app.routes import Route, find_route
from b4tui.core.approvals.decision_log import Decision, DecisionLog
from b4tui.core.errors import B4Error
from b4tui.core.evals.cases import Case, CaseTurn, prompt_subject
from b4tui.core.evals.eval_files import eval_text, read_eval, write_file
from b4tui.core.evals.file_names import DATA_ENDING, EVALS_FOLDER, slug
from b4tui.core.evals.placeholders import Placeholders, fits, has
from b4tui.core.evals.report import CaseReport, Difference, EvalOptions
from b4tui.core.memory.settings import Settings
from b4tui.core.offloads.output_folder import OutputError, OutputFolder
from b4tui.core.offloads.stub import parse_stub
from b4tui.core.permissions.confinement import Confinement
from b4tui.core.storage.files import write_new
from b4tui.core.text import safe
from b4tui.core.text.json_text import JsonObject, dump_json
from b4tui.core.text.safe import SECRETS
from b4tui.core.threads.ownership import owner_of
from b4tui.protocol.decoder import decode_state
from b4tui.protocol.events import Event, Interrupt, ToolCalled, ToolResult, UserMessage
from b4tui.protocol.messages import as_list, as_object, as_text, result_value
from b4tui.supervisor.process.waiting import finish

MAX_WHOLE_OUTPUT_BYTES = 2**20

Answers = dict[PastTurn, list[JsonObject]]
TryOut = Callable[[Case], Awaitable[tuple[CaseReport, Case]]]
_Turn = TypeVar("_Turn", bound=PastTurn)


class EvalExistsError(B4Error):
    def __init__(self, file: str) -> None:
        super().__init__(f"{file} exists already. Choose another name, or add --replace.")
        self.file = file


@dataclass(frozen=True)
class SavedEval:
    file: str
    """From the app's root."""
    passed: bool
    """Whether the replay that checked it went as the thread did."""
    notes: list[str] = field(default_factory=list)


def require_own_runtime(target: Target) -> None:
    if target.local_app.traits.run_by_b4:
        raise B4Error(
            "Only a Python app's thread can be saved as an eval. For a Node app, write "
            "ROUTE/evals/NAME.eval.ts, and record its replies with `b4 eval --record`."
        )


async def propose_eval(services: Services, thread_id: str) -> Proposal:
    client = await services.connection.client()
    thread = await client.get_thread(thread_id)
    if thread.status == "busy" or thread.parked:
        step = "Let its run end" if thread.status == "busy" else "Answer its prompt"
        raise B4Error(f"This thread's last turn has not ended. {step}, then save it.")
    state = await client.raw_state(thread_id)
    description = await services.connection.described()
    if state is None or thread.route is None or description is None:
        raise B4Error("This thread has no turns to save. Send it a message first.")
    route = find_route(description.routes, thread.route)
    confinement, owner = description.confinement, owner_of(thread)
    caller, notes = await _caller_of(client, thread_id, owner)
    proposal = await asyncio.to_thread(
        _propose, services, thread_id, owner, caller, route, state, confinement
    )
    proposal.notes += notes
    return proposal


async def _caller_of(
    client: AgentClient, thread_id: str, owner: str | None
) -> tuple[JsonObject, list[str]]:
    """A proposal's `caller`, or a note on why there is none. No thread stores it."""
    lack = "It has no claims and no context from the middleware"
    try:
        found = await client.caller(thread_id)
    except RefusedError as error:
        return {}, [f"{lack}, since the runtime would not give them: {error}"]
    if owner and as_object(found.get("principal")).get("id") != owner:
        return {}, [f"{lack}, since the thread is another user's. Save it as that user."]
    sources = ("principal", "middleware") if owner else ("middleware",)
    return {
        f"{source}.{key}": value
        for source in sources
        for key, value in as_object(found.get(source)).items()
        if (source, key) != ("principal", "id")
    }, []


async def save_eval(
    target: Target, proposal: Proposal, name: str, *, replace: bool = False
) -> SavedEval:
    """Write the eval. An expectation that the replay does not meet is left out, with a note."""
    app = target.local_app
    stem = slug(safe.line(name).removesuffix(DATA_ENDING))
    if not stem:
        raise B4Error("The eval needs a name with a letter or a digit in it.")
    # A LangGraph project's graphs have no folders of their own.
    route = proposal.route.id if app.kind == "langgraph" else ""
    holder = app.root if route else (app.root / proposal.route.entry_file).parent
    folder = holder.relative_to(app.root) / EVALS_FOLDER
    file = (folder / f"{stem}{DATA_ENDING}").as_posix()
    if not replace and await asyncio.to_thread((app.root / file).exists):
        raise EvalExistsError(file)

    notes = list(proposal.notes)
    try_out = partial(_try_out, target, folder, route)
    if isinstance(proposal, GraphProposal):
        case, report = await _checked_graph_case(proposal, stem, try_out, notes)
    else:
        case, report = await _checked_agent_case(proposal, stem, try_out, notes)
    # A trial's only note is that it stopped early, and then its last turn says why.
    if not (passed := not report.drift):
        cause = max(report.differences, key=lambda difference: difference.turn)
        notes.append(f"It fails in turn {cause.turn}: {cause.message}")
    own = [t for t in proposal.ticks if t.kind == "run" and t.label != proposal.route.id]
    if passed and own and not any(tick.ticked for tick in own):
        notes.append(
            f"It runs none of your tools ({', '.join(tick.label for tick in own)}), so it passes "
            "even if their code breaks. To test one, save it again with that tool ticked, or with "
            "--run TOOL."
        )
    if case.principal and case.principal["id"] != proposal.owner:
        notes.append(f"It calls as “{STAND_IN_ID}”, in place of the id of the thread's user.")
    if left_out := [name for name in proposal.caller if name not in proposal.kept]:
        notes.append(
            f"It leaves out {', '.join(left_out)}. If your code reads one, tick it or use --keep. "
            'For a secret, write "{env:VARIABLE}" in the file.'
        )
    await asyncio.to_thread(_write, app, file, route, case, replace)
    return SavedEval(file, passed, notes)


async def _checked_agent_case(
    proposal: Proposal, name: str, try_out: TryOut, notes: list[str]
) -> tuple[Case, CaseReport]:
    likely = {turn: _likely_answers(turn) for turn in proposal.turns}
    report, stamped = await try_out(await asyncio.to_thread(proposal.case, name, likely))
    answers: Answers = {}
    for turn, events in zip(proposal.turns, _by_turn(report), strict=False):
        replayed = _pair_calls(proposal, turn, events)
        answers[turn] = list(_answers_given(proposal, events, replayed))
        notes += _untick_unmet(proposal, turn, events, replayed)
    case = await asyncio.to_thread(proposal.case, name, answers)
    return case.with_turns(map(_as_stamped, case.each_turn, stamped.each_turn)), report


async def _checked_graph_case(
    proposal: GraphProposal, name: str, try_out: TryOut, notes: list[str]
) -> tuple[Case, CaseReport]:
    if (route := proposal.route.id) not in proposal.to_run:
        raise B4Error(
            f"A {proposal.route.kind}'s eval runs its code, with all that it does besides calling "
            f"LangChain's models and tools. If that is safe, tick {route}, or add --run {route}."
        )
    answers: Answers = {turn: list(proposal.answers_of(turn)) for turn in proposal.turns}
    draft = await asyncio.to_thread(proposal.case, name, answers)
    report, stamped = await try_out(draft)
    if report.drift:  # It stopped early, so it cannot tell what to leave out.
        return draft, report
    for number, (turn, events) in enumerate(zip(proposal.turns, _by_turn(report), strict=True), 1):
        replayed = _pair_calls(proposal, turn, events)
        notes += _untick_unmet(proposal, turn, events, replayed)
        differences = [each for each in report.differences if each.turn == number]
        notes += _leave_out_unused(proposal, turn, replayed, differences, answers[turn])
    case = await asyncio.to_thread(proposal.case, name, answers)
    return case.with_turns(map(_as_stamped, case.each_turn, stamped.each_turn)), report


def _leave_out_unused(
    proposal: Proposal,
    turn: PastTurn,
    replayed: dict[str, PastCall],
    differences: Sequence[Difference],
    answers: list[JsonObject],
) -> Iterator[str]:
    """Drop what a graph's trial never came to, such as all that an unticked tool did inside."""
    found = {each.kind: each.actual for each in differences}
    for tick in (each for each in proposal.offered_in(turn) if each.ticked):
        if tick.kind == "call" and tick.call and tick.call not in replayed.values():
            what = f"The call of {tick.call.tool} is not expected: a replay does not make it"
        elif tick.kind not in ("text", "output"):
            continue
        elif not isinstance(tick.value, dict) and "text" in found:
            what = "The final text is not expected: in a replay it differs"
        elif isinstance(tick.value, dict) and not has(tick.value, found.get("state", tick.value)):
            what = f"The output's {next(iter(tick.value))} is not expected: in a replay it differs"
        else:
            continue
        tick.ticked = False
        yield f"Turn {turn.number}: {what}."
    for each in differences:
        if each.kind == "reply":
            yield f"Turn {turn.number}: The replies that a replay does not ask for are left out."
        elif each.kind == "prompt":
            unused = next(a for a in answers[::-1] if has(each.expected[0], proposal.portable(a)))
            answers.remove(unused)
            yield f"Turn {turn.number}: An answer is left out: a replay does not raise its prompt."


def _propose(
    services: Services,
    thread_id: str,
    owner: str | None,
    caller: JsonObject,
    route: Route,
    state: JsonObject,
    confinement: Confinement,
) -> Proposal:
    app, values = services.target.local_app, as_object(state.get("values"))
    placeholders = Placeholders(app, SECRETS, sandboxed=bool(confinement.sandbox))
    if route.kind != "agent":
        is_chat = route.kind != "workflow" and bool(route.graph and route.graph.chat)
        recorded, notes = _finished(recorded_turns(state, is_chat=is_chat))
        given = {name: state.get(name) for name in ("context", "configurable")}
        given["params"] = as_object(state.get("recording")).get("params")
        return GraphProposal(
            thread_id,
            route,
            recorded,
            placeholders,
            setting=given,
            notes=notes,
            owner=owner,
            caller=caller,
        )
    turns, notes = _finished(agent_turns(app, thread_id, as_list(values.get("messages"))))
    calls = [call for turn in turns for call in turn.calls]
    names = route.param_names
    setting = {
        "params": {name: values[name] for name in names if name in values},
        "memories": list(_memories_before(services, turns)),
    }
    decisions = DecisionLog(services.journal.file).search(thread_id)
    return Proposal(
        thread_id,
        route,
        turns,
        placeholders,
        confinement.state == "on",
        setting,
        dict(_outputs_read_later(app, calls)),
        _values_given(turns, [d for d in reversed(decisions) if d.thread_id == thread_id]),
        notes,
        owner,
        caller,
    )


def _finished(every_turn: Sequence[_Turn]) -> tuple[list[_Turn], list[str]]:
    """The turns to save, and a note on each of the others."""
    if not (turns := [turn for turn in every_turn if turn.finished]):
        raise B4Error("No turn of this thread got as far as an answer, so there is none to save.")
    return turns, [
        f"Turn {turn.number} is left out, because it did not get as far as an answer."
        for turn in every_turn
        if not turn.finished
    ]


def _memories_before(services: Services, turns: Sequence[PastTurn]) -> Iterator[JsonObject]:
    """The older memories that the root agent's `remember` calls repeated or contradicted."""
    is_older: dict[str, bool] = {}
    for call in (call for turn in turns for reply in turn.replies for call in reply.calls):
        text = as_text(call.result) if call.tool == "remember" else ""
        for found in MEMORY_ID.finditer(text):
            is_new = text[: found.start()].endswith((" with ", "candidate ", "Stored memory "))
            is_older.setdefault(found[0], not is_new)
    if any(is_older.values()) and (stores := services.stores):
        store = origin_of(stores, Settings.from_json(stores.summary().memory)).store
        for record in filter(None, (store.get(each) for each in is_older if is_older[each])):
            yield {"data": record.data, "content": record.content}


def _outputs_read_later(app: App, calls: Sequence[PastCall]) -> Iterator[tuple[PastCall, object]]:
    arguments = dump_json([call.args for call in calls])
    for call in calls:
        if (stub := parse_stub(as_text(call.result))) and stub.path in arguments:
            with suppress(OutputError, OSError):  # The reading is then not expected to work.
                output = OutputFolder(app).resolve(stub.path)
                if output.stat().st_size <= MAX_WHOLE_OUTPUT_BYTES:
                    yield call, result_value(output.read_text("utf-8", "replace"))


def _values_given(
    turns: Sequence[PastTurn], decisions: Sequence[Decision]
) -> dict[PastCall, list[JsonObject]]:
    """The answers to tools' questions. The log names no call, so each goes to the next to end."""
    answered = [call for turn in turns for call in turn.calls if call.answered]
    values: dict[PastCall, list[JsonObject]] = {}
    for decision in (each for each in decisions if each.kind == "question"):
        at_ms = datetime.fromisoformat(decision.decided_at).timestamp() * 1000
        if later := [call for call in answered if call.settled_ms >= at_ms - 1]:
            call = min(later, key=lambda each: each.settled_ms)
            answer = {"value": json.loads(decision.value)} if decision.value else _answer_to(call)
            values.setdefault(call, []).append({"tool": call.tool, **answer})
    return values


def _likely_answers(turn: PastTurn) -> list[JsonObject]:
    """Answers for the trial, where any call may ask. Those that the user gave come first."""
    own = [call for reply in turn.replies for call in reply.calls]
    unasked = {call for call in own if not call.answered}
    answers = []
    for call in sorted(turn.calls, key=unasked.__contains__):
        about = {"about": call.args.get("command")} if call.tool == "runBash" else {}
        if call not in unasked or call.status == "denied":
            answers.append(_answer_to(call) | about)
    tools = dict.fromkeys(call.tool for call in turn.calls)
    return [*answers, *({"tool": tool, "answer": "once", "optional": True} for tool in tools)]


def _answer_to(call: PastCall) -> JsonObject:
    """An "always" is kept as "once", so that each later call has an answer of its own."""
    if call.status == "denied":
        return {"tool": call.tool, "answer": "deny"} | (
            {"reason": call.reason} if call.reason else {}
        )
    edit = {} if call.edited_args is None else {"args": call.edited_args}
    return {"tool": call.tool, "answer": "once", **edit}


async def _try_out(target: Target, folder: Path, route: str, case: Case) -> tuple[CaseReport, Case]:
    """The report of a replay, and the case with the digests of that replay's requests."""
    app = target.local_app
    draft = (folder / f".draft-{secrets.token_hex(4)}{DATA_ENDING}").as_posix()
    try:
        await asyncio.to_thread(_write, app, draft, route, case, False)
        options = EvalOptions(files=(draft,), mode="stamp")
        running = run_evals(app, options, env_file=target.env_file, secrets=SECRETS)
        async with aclosing(running):
            [report] = [each async for each in running if isinstance(each, CaseReport)]
        return report, (await asyncio.to_thread(read_eval, app, draft)).cases[0]
    finally:
        await finish(asyncio.to_thread((app.root / draft).unlink, missing_ok=True))


def _as_stamped(turn: CaseTurn, stamped: CaseTurn) -> CaseTurn:
    """The turn with the replay's replies and final text, which for a typed answer is JSON."""
    if turn.expect.text is not None:
        turn = turn.expecting_text(stamped.expect.text)
    return turn.model_copy(update={"replies": stamped.replies}) if turn.replies else turn


def _by_turn(report: CaseReport) -> list[list[Event]]:
    turns: list[list[Event]] = []
    for event in decode_state({"transcript": report.transcript}).history:
        if isinstance(event, UserMessage):
            turns.append([])
        elif turns:
            turns[-1].append(event)
    return turns


def _pair_calls(proposal: Proposal, turn: PastTurn, events: Sequence[Event]) -> dict[str, PastCall]:
    """The thread's calls, by the ids that they have in the replay."""
    left, paired = turn.calls, {}
    for event in events:
        if isinstance(event, ToolCalled) and event.id not in paired:
            made = event.name, proposal.portable(event.arguments)
            if call := next((c for c in left if (c.tool, proposal.portable(c.args)) == made), None):
                paired[event.id] = left.pop(left.index(call))
    return paired


def _answers_given(
    proposal: Proposal, events: Sequence[Event], replayed: dict[str, PastCall]
) -> Iterator[JsonObject]:
    """An answer for each prompt that the replay raised, then those that a real tool will need."""
    answered = set()
    for event in events:
        if isinstance(event, Interrupt) and (call := replayed.get(event.prompt.tool_call_id or "")):
            subject = prompt_subject(event.prompt)
            answer = {"tool": call.tool, "answer": "once"} if call in answered else _answer_to(call)
            yield {"tool": call.tool} | ({"about": subject} if subject else {}) | answer
            answered.add(call)
    for call in replayed.values():
        if call.tool in proposal.to_run:
            yield from proposal.values.get(call, ())


def _untick_unmet(
    proposal: Proposal, turn: PastTurn, events: Sequence[Event], replayed: dict[str, PastCall]
) -> Iterator[str]:
    results = {replayed.get(e.id): e for e in events if isinstance(e, ToolResult)}
    for tick in proposal.offered_in(turn):
        if not (tick.ticked and (call := tick.call) and call in results):
            continue
        if call.tool in proposal.to_run and call in proposal.values:
            continue  # How it ends depends on its question, which only the real tool asks.
        if tick.kind == "call" and results[call].status != call.status:
            what = f"The call of {call.tool} is not expected: in a replay it {results[call].status}"
        elif tick.kind == "result" and results[call].status == call.status:
            if fits(tick.value, proposal.portable(results[call].value)):
                continue
            what = f"The result of {call.tool} is not expected: in a replay it differs"
        else:
            continue
        tick.ticked = False
        yield f"Turn {turn.number}: {what}."


def _write(app: App, file: str, route: str, case: Case, replace: bool) -> None:
    path, text = app.root / file, eval_text([case], route=route)
    try:
        path.parent.mkdir(exist_ok=True)
    except OSError as error:
        raise B4Error(f"Cannot make {path.parent}: {error.strerror}.") from error
    if replace:
        write_file(app, file, text)
    else:
        write_new(path, text)
