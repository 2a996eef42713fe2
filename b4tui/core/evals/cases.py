"""A case: what the user says and answers, what the model replied, and what is expected."""

from __future__ import annotations

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel
from pydantic_core import PydanticCustomError

from b4tui.core.approvals.requests import Answer, ApprovalRequest
from b4tui.core.config.block import reject_unknown_keys
from b4tui.core.text.json_text import JsonObject

Name = Annotated[str, Field(min_length=1)]

_NOT_JSON = "Error: The arguments are not valid JSON"


def invalid(problem: str) -> PydanticCustomError:
    """The error for a validator to raise."""
    return PydanticCustomError("invalid", "{problem}", {"problem": problem})


class CasePart(BaseModel):
    """A mapping in a case file. A file has its keys in camel case, and Python in snake case."""

    model_config = ConfigDict(
        alias_generator=to_camel, validate_by_name=True, frozen=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, given: Any) -> Any:
        fields = cls.model_fields
        if isinstance(given, dict) and given.keys() - fields.keys():
            aliases = [field.alias or name for name, field in fields.items()]
            reject_unknown_keys({key: None for key in given if key not in fields}, aliases)
        return given

    def has(self, field: str) -> bool:
        """Whether a field was given, which matters where `null` is a value."""
        return field in self.model_fields_set

    def to_json(self) -> JsonObject:
        """The fields that were given, as a file has them."""
        return self.model_dump(mode="json", by_alias=True, exclude_unset=True)


class RecordedCall(CasePart):
    tool: Name
    args: JsonObject = Field(default_factory=dict)
    replies: list[RecordedReply] = Field(default_factory=list)
    """For a `task` call: what its subagent's model replied."""
    defaults: JsonObject = Field(default_factory=dict)
    """For an MCP tool: the arguments that its schema added."""
    error: str = ""
    """Why the call was turned away, where a replay could not tell: by an MCP server's list of
    tools, or for arguments that were not JSON."""


def unreadable_call(result: Any) -> JsonObject:
    """The `error` to record with a call, if its result says that its arguments were not JSON."""
    is_unreadable = isinstance(result, str) and result.startswith(_NOT_JSON)
    return {"error": result.removeprefix("Error: ")} if is_unreadable else {}


class RecordedReply(CasePart):
    """What one model call gave. A bare text stands for a reply with no calls."""

    node: str = ""
    """The node of a graph that asked. With none, the reply is for any."""
    text: str = ""
    calls: list[RecordedCall] = Field(default_factory=list)
    request: str = ""
    """A digest of the request that it answered, by which drift is noticed."""

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        return {"text": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _check_content(self) -> Self:
        if not self.text.strip() and not self.calls and not self.request:  # A model may be mute.
            raise invalid("a reply needs `text` or `calls`")
        return self


class RecordedResult(CasePart):
    """What a tool gives in place of running."""

    tool: Name
    args: JsonObject | None = None
    """Of a tool's several results, a call gets the one with its arguments, or else the next."""
    result: Any = None
    error: str = ""
    """The tool fails with this message."""
    state: JsonObject = Field(default_factory=dict)
    """What the tool writes to the fields of the route's `state.py`."""

    @model_validator(mode="after")
    def _check_outcome(self) -> Self:
        if self.has("result") == bool(self.error):
            raise invalid("give either `result` or `error`")
        return self


class PromptAnswer(CasePart):
    """A prompt that a turn must raise, and its answer."""

    tool: str = ""
    """The tool whose call asks. A graph's own `interrupt()` has none."""
    about: str | None = None
    """What `prompt_subject` must give, if that matters."""
    answer: Answer = "once"
    reason: str = ""
    args: JsonObject | None = None
    """The edited arguments to run the call with."""
    value: Any = None
    """What `interrupt()` returns."""
    optional: bool = False
    """Whether the prompt may come any number of times, none included."""

    @model_validator(mode="after")
    def _check_answer(self) -> Self:
        if not self.has("answer") and not self.has("value"):
            raise invalid("give an `answer` (once, always or deny), or a `value` for a question")
        return self


class ExpectedCall(CasePart):
    """A call that a turn must make. A bare name stands for any call of that tool."""

    tool: Name
    args: JsonObject | None = None
    """Arguments that the call must have. It may have others."""
    result: Any = None
    status: Annotated[str, Field(pattern="^(completed|failed|denied)$")] = "completed"

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, given: Any) -> Any:
        return {"tool": given} if isinstance(given, str) else given


class Expectations(CasePart):
    calls: list[ExpectedCall] = Field(default_factory=list)
    """In any order, with those of subagents."""
    other_calls: bool = True
    """Whether the turn may make calls that are not listed."""
    text: str | None = None
    """The final text."""
    state: JsonObject = Field(default_factory=dict)
    """Fields that the thread's state, or the route's output, must have."""


class CaseTurn(CasePart):
    input: Any
    """The user's message, or else the route's input as data."""
    replies: list[RecordedReply] = Field(default_factory=list)
    answers: list[PromptAnswer] = Field(default_factory=list)
    expect: Expectations = Field(default_factory=Expectations)

    @property
    def expects_last_reply(self) -> bool:
        """Whether the expected text only repeats the last reply. A typed answer's is JSON."""
        if self.expect.text is None or not self.replies:
            return False
        expected, said = self.expect.text.strip(), self.replies[-1].text.strip()
        with suppress(ValueError, RecursionError):
            return expected == said or bool(json.loads(expected) == json.loads(said))
        return False

    def expecting_text(self, text: str | None) -> CaseTurn:
        return self.model_copy(update={"expect": self.expect.model_copy(update={"text": text})})


class JudgeVerdict(CasePart):
    """What a judge model said, which a replay uses in its place."""

    request: str
    """A digest of what the judge was asked."""
    score: Annotated[float, Field(ge=0, le=1)]
    reason: str = ""


class SeededMemory(CasePart):
    """An active memory that the route starts with."""

    data: JsonObject
    content: str = ""
    id: str = ""


def _check_inside(path: str) -> str:
    parts = PurePosixPath(path).parts
    if not parts or parts[0].startswith("/") or ".." in parts or "\0" in path:
        raise invalid("a file's path starts at the workspace and stays inside it")
    return path


def _check_principal(fields: JsonObject) -> JsonObject:
    if not isinstance(id := fields.get("id"), str) or not id.strip():
        raise invalid("a principal needs an `id`, which is a text")
    return fields


class Case(CasePart):
    """One thread. A case of one turn may give that turn's keys in place of `turns`."""

    name: str = ""
    params: JsonObject = Field(default_factory=dict)
    """The values of the route's dynamic segments."""
    context: JsonObject = Field(default_factory=dict)
    """With `configurable`, what a run of a graph or a chain is given."""
    configurable: JsonObject = Field(default_factory=dict)
    run: list[Name] = Field(default_factory=list)
    """The app's tools that really run. A route that is no agent must list its own id."""
    files: dict[Annotated[str, AfterValidator(_check_inside)], str | None] = Field(
        default_factory=dict
    )
    """Changes to the copy of the workspace: a file's text, or None to remove it."""
    memories: list[SeededMemory] = Field(default_factory=list)
    principal: Annotated[JsonObject, AfterValidator(_check_principal)] | None = None
    """The caller's `id` and claims, in place of what `auth.py` would give."""
    middleware: JsonObject = Field(default_factory=dict)
    """The context that the middleware would have given."""
    input: Any = None
    replies: list[RecordedReply] = Field(default_factory=list)
    answers: list[PromptAnswer] = Field(default_factory=list)
    expect: Expectations = Field(default_factory=Expectations)
    turns: list[CaseTurn] = Field(default_factory=list)
    results: list[RecordedResult] = Field(default_factory=list)
    expected: Any = None
    """For scorers, as is `metadata`."""
    metadata: JsonObject = Field(default_factory=dict)
    verdicts: list[JudgeVerdict] = Field(default_factory=list)

    @model_validator(mode="after")
    def _check_turns(self) -> Self:
        if self.turns and (stray := self.model_fields_set & CaseTurn.model_fields.keys()):
            raise invalid(f"a case with `turns` has `{min(stray)}` inside each turn")
        if not self.turns and self.input is None:
            raise invalid("a case needs an `input`, or a list of `turns`")
        return self

    @property
    def each_turn(self) -> list[CaseTurn]:
        own = {name: getattr(self, name) for name in CaseTurn.model_fields}
        return self.turns or [CaseTurn.model_construct(**own)]

    def with_turns(self, turns: Iterable[CaseTurn]) -> Case:
        """The case with as many other turns, in the form that it has."""
        new = list(turns)
        if self.turns:
            return self.model_copy(update={"turns": new})
        return self.model_copy(update={k: v for k, v in new[0] if v != getattr(self, k)})


def prompt_subject(request: ApprovalRequest) -> str:
    """What a prompt is about: a command, a path, a subagent or a question. Else it is empty."""
    if request.kind in ("tool", "memory"):
        return ""
    if request.kind == "subagent":
        return str(request.detail.get("subagentName"))
    return request.gate.pattern if request.gate else request.summary
