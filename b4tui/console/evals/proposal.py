"""What an eval of a thread could expect and run, as boxes to tick, and the case that they make."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

from b4tui.console.evals.case_user import STAND_IN_ID, is_plain_name, is_plain_setting, is_secret
from b4tui.console.evals.past_turns import ANSWER_TOOL, PastCall, PastReply, PastTurn
from b4tui.core.app.routes import Route
from b4tui.core.errors import B4Error
from b4tui.core.evals.cases import Case, unreadable_call
from b4tui.core.evals.placeholders import ANY, ID_OR_TIME, Placeholders, map_texts
from b4tui.core.text.json_text import JsonObject, dump_json
from b4tui.protocol.messages import as_text

MAX_PROPOSED_CHARS = 4_000
"""A longer result of a built-in tool starts unticked, to keep the file short."""

FILE_TOOLS = ("readFile", "writeFile", "editFile", "listDir")
BUILT_IN_TOOLS = (
    *FILE_TOOLS,
    *("runBash", "task", "writeTodos", "readSkill", "remember", "recall", ANSWER_TOOL),
)
MEMORY_ID = re.compile(r"\bmemory_(?:[a-z]+_)*[0-9a-f]{16}\b")

_THREAD, _MEMORY = "{thread}", "{memory}"
_WHOLE_READ = "readFile", "completed", 1
"""A call's tool, status and number of arguments."""
_NEVER_RAN = re.compile(r"Error: (There is no tool|Invalid arguments for) ")
_CHANGING = re.compile(rf"{re.escape(_THREAD)}|{re.escape(_MEMORY)}|{ID_OR_TIME.pattern}")

TickKind = Literal["user", "caller", "run", "call", "args", "result", "text", "output"]


@dataclass(eq=False)
class Tick:
    kind: TickKind
    label: str
    value: Any = None
    """What is expected, as the file would have it."""
    turn: PastTurn | None = None
    call: PastCall | None = None
    ticked: bool = True


@dataclass
class Proposal:
    thread_id: str
    route: Route
    turns: Sequence[PastTurn]
    placeholders: Placeholders
    confines: bool = True
    """Whether the app's commands are known to run confined. A replay runs no others."""
    setting: JsonObject = field(default_factory=dict)
    """The case's `params`, `memories`, `context` and `configurable`."""
    whole_outputs: Mapping[PastCall, Any] = field(default_factory=dict)
    """The offloaded outputs that a later call reads, and for which a stub is not enough."""
    values: Mapping[PastCall, list[JsonObject]] = field(default_factory=dict)
    """The answers to the questions that a tool asked."""
    notes: list[str] = field(default_factory=list)
    """Sentences on what the eval leaves out."""
    owner: str | None = None
    """The id of the user whose thread it is, in an app that has users."""
    caller: JsonObject = field(default_factory=dict)
    """That user's claims and the middleware's context, as `principal.KEY` and `middleware.KEY`."""

    def __post_init__(self) -> None:
        self._own_tools = {tool.name for tool in self.route.tools if not tool.built_in}
        self._can_run = self._runnable()
        self.ticks: list[Tick] = []
        if self.owner and not is_secret(self.owner):
            label = f"Save the id, or else call as “{STAND_IN_ID}”:"
            self.ticks.append(Tick("user", label, self.owner, ticked=is_plain_name(self.owner)))
        self.ticks += [
            Tick("caller", name, value, ticked=is_plain_setting(name.partition(".")[2], value))
            for name, value in self.placeholders.portable(self.caller).items()
            if not is_secret(value)
        ]
        self.ticks += [Tick("run", name, ticked=False) for name in self._can_run]
        self.ticks += [tick for turn in self.turns for tick in self._expectations(turn)]

    @property
    def calls(self) -> list[PastCall]:
        return [call for turn in self.turns for call in turn.calls]

    @property
    def to_run(self) -> list[str]:
        return [tick.label for tick in self.ticks if tick.kind == "run" and tick.ticked]

    @property
    def principal(self) -> JsonObject | None:
        ids = (tick.value for tick in self.ticks if tick.kind == "user" and tick.ticked)
        return {"id": next(ids, STAND_IN_ID), **self._kept_of("principal")} if self.owner else None

    @property
    def kept(self) -> JsonObject:
        """The part of `caller` that the case will have."""
        return {t.label: t.value for t in self.ticks if t.kind == "caller" and t.ticked}

    def _kept_of(self, source: str) -> JsonObject:
        parts = ((*name.split(".", 1), value) for name, value in self.kept.items())
        return {key: value for own, key, value in parts if own == source}

    @property
    def offered(self) -> list[Tick]:
        """The ticks that have an effect. A result that is only played back can never differ."""
        return self._with_effect(self.ticks)

    def offered_in(self, turn: PastTurn) -> list[Tick]:
        return self._with_effect([tick for tick in self.ticks if tick.turn is turn])

    def _with_effect(self, ticks: Sequence[Tick]) -> list[Tick]:
        dropped = {tick.call for tick in ticks if tick.kind == "call" and not tick.ticked}
        to_run = self.to_run
        called = (tick.call for tick in ticks if tick.kind == "result" and tick.call)
        played = {c for c in called if self._is_played_back(c) and c.tool not in to_run}
        return [
            tick
            for tick in ticks
            if (tick.kind == "call" or tick.call not in dropped)
            and not (tick.kind == "result" and tick.call in played)
        ]

    def tick_to_run(self, tools: Collection[str]) -> None:
        ticks = {tick.label: tick for tick in self.ticks if tick.kind == "run"}
        for name in tools:
            if name in ticks:
                ticks[name].ticked = True
            elif name not in BUILT_IN_TOOLS:  # Those always run, on the copy.
                raise B4Error(
                    f"This thread ran no tool {name}. It can run: {', '.join(ticks) or 'none'}."
                )

    def tick_to_keep(self, names: Collection[str]) -> None:
        about_caller = (tick for tick in self.ticks if tick.kind in ("user", "caller"))
        ticks = {"principal.id" if t.kind == "user" else t.label: t for t in about_caller}
        for name in names:
            if name not in ticks:
                why = "may be secret" if name in self.caller else "is not known"
                raise B4Error(f"{name} {why}. The case can keep: {', '.join(ticks) or 'nothing'}.")
            ticks[name].ticked = True

    def portable(self, value: Any) -> Any:
        """A value as the file has it."""
        return map_texts(self.placeholders.portable(value), self._without_ids)

    def expected_calls(self, turn: PastTurn) -> dict[PastCall, JsonObject]:
        expected: dict[PastCall, JsonObject] = {}
        for tick in self.offered_in(turn):
            if tick.ticked and tick.call:
                fields = tick.value if tick.kind == "call" else {tick.kind: tick.value}
                expected.setdefault(tick.call, {}).update(fields)
        return expected

    def case(self, name: str, answers: Mapping[PastTurn, list[JsonObject]]) -> Case:
        turns = [
            {"input": self.portable(turn.input)}
            | _given(
                replies=self.portable(self._replies_of(turn)),
                answers=self.portable(answers.get(turn)),
                expect=self._expect(turn),
            )
            for turn in self.turns
        ]
        setting = self.portable(self.setting | {"files": dict(self._files_before())})
        return Case.model_validate(
            _given(name=self.portable(name), principal=self.principal)
            | _given(middleware=self._kept_of("middleware"), run=self.to_run, **setting)
            | (turns[0] if len(turns) == 1 else {"turns": turns})
            | _given(results=self.portable(self._results()))
        )

    def _runnable(self) -> list[str]:
        return list(dict.fromkeys(call.tool for call in self.calls if self._is_own(call)))

    def _replies_of(self, turn: PastTurn) -> list[JsonObject]:
        return _replies(turn.replies)

    def _results(self) -> list[JsonObject]:
        return [self._recorded(call) for call in self.calls if self._needs_result(call)]

    def _without_ids(self, text: str) -> str:
        # An id that a client chose may be an ordinary word.
        if re.search("[0-9a-f]{8}", self.thread_id):
            text = text.replace(self.thread_id, _THREAD)
        return MEMORY_ID.sub(_MEMORY, text)

    def _expectations(self, turn: PastTurn) -> Iterator[Tick]:
        for call in turn.calls:
            if call.status == "cancelled":
                continue
            status = {} if call.status == "completed" else {"status": call.status}
            outcome = {"denied": "is denied", "failed": "fails"}.get(call.status, "is called")
            yield Tick("call", f"{call.tool} {outcome}", {"tool": call.tool, **status}, turn, call)
            # What agents tell each other is a model's wording, which no real one would repeat.
            args = {k: v for k, v in call.args.items() if (call.tool, k) != ("task", "input")}
            if args:
                yield Tick("args", "with", self.portable(args), turn, call)
            if call.tool not in ("task", "writeTodos", ANSWER_TOOL):  # Theirs repeats a reply.
                result = self._steady(call.result, call.ran_with)
                is_short = self._is_own(call) or len(dump_json(result)) <= MAX_PROPOSED_CHARS
                yield Tick("result", "gives", result, turn, call, is_short)
        yield from self._ending(turn)

    def _ending(self, turn: PastTurn) -> Iterator[Tick]:
        if not turn.replies[-1].calls:
            yield Tick("text", "The final text is", self.portable(turn.replies[-1].text), turn)

    def _steady(self, result: Any, given: Any) -> Any:
        """A result to expect, with `{any}` for each id and time that was not simply `given`."""
        fixed = dump_json(self.portable(given))
        loosen = partial(_CHANGING.sub, lambda found: found[0] if found[0] in fixed else ANY)
        return map_texts(self.portable(result), loosen)

    def _expect(self, turn: PastTurn) -> JsonObject:
        expect = _given(calls=list(self.expected_calls(turn).values()))
        for tick in self.ticks:
            if tick.turn is turn and tick.ticked and tick.kind in ("text", "output"):
                if isinstance(tick.value, dict):
                    expect.setdefault("state", {}).update(tick.value)
                else:
                    expect["text"] = as_text(tick.value) or dump_json(tick.value)
        return expect

    def _is_own(self, call: PastCall) -> bool:
        """Whether a call ran a tool of the app's, or of an MCP server's."""
        if call.tool in BUILT_IN_TOOLS and call.tool not in self._own_tools:
            return False
        return _has_run(call)

    def _is_played_back(self, call: PastCall) -> bool:
        """Whether it would reach beyond the copies of the workspace and the stores."""
        path = posixpath.normpath(as_text(self.portable(call.ran_with.get("path"))))
        is_outside = path.partition("/")[0] in ("", "..", "~", "{app}", "{home}")
        reaches_out = (call.tool in FILE_TOOLS and is_outside) or (
            call.tool == "runBash" and bool(call.ran_with.get("unconfined"))
        )
        return self._is_own(call) or ((reaches_out or call.tool == "recall") and _has_run(call))

    def _needs_result(self, call: PastCall) -> bool:
        may_not_run = call.tool == "runBash" and not self.confines and _has_run(call)
        return may_not_run or self._is_played_back(call)

    def _recorded(self, call: PastCall) -> JsonObject:
        recorded = _given(tool=call.tool, args=call.ran_with)
        if call.status == "failed":
            return recorded | {"error": as_text(call.result).removeprefix("Error: ") or "failed"}
        return recorded | {"result": self.whole_outputs.get(call, call.result)}

    def _files_before(self) -> Iterator[tuple[str, str]]:
        """Each file that the thread read whole and then changed, as it was."""
        first: dict[str, PastCall] = {}
        for call in self.calls:
            if call.tool in FILE_TOOLS and _has_run(call) and not self._is_played_back(call):
                path = posixpath.normpath(as_text(self.portable(call.ran_with.get("path"))))
                read = first.setdefault(path := path.removeprefix("{workspace}/"), call)
                was_read = (read.tool, read.status, len(read.ran_with)) == _WHOLE_READ
                if was_read and call.tool in ("writeFile", "editFile"):
                    yield path, as_text(read.result)


def _has_run(call: PastCall) -> bool:
    if call.status == "denied":
        return as_text(call.result).startswith("The user declined")  # To answer its question.
    was_turned_away = _NEVER_RAN.match(as_text(call.result)) or unreadable_call(call.result)
    return call.status != "cancelled" and not was_turned_away


def _replies(replies: Iterable[PastReply]) -> list[JsonObject]:
    return [
        _given(
            text=reply.text,
            calls=[
                _given(tool=c.tool, args=c.args, replies=_replies(c.replies))
                | unreadable_call(c.result)
                for c in reply.calls
            ],
        )
        for reply in replies
        if reply.calls or reply.text.strip()
    ]


def _given(**fields: Any) -> JsonObject:
    return {name: value for name, value in fields.items() if value}
