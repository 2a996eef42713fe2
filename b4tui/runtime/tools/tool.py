"""A tool: the schema that the model sees, and the action that a call's arguments ask for."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

from anyio import CapacityLimiter, to_thread
from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from b4tui.core.errors import B4Error
from b4tui.core.permissions.rules import Rule
from b4tui.core.text.json_text import JsonObject
from b4tui.core.text.secrets import environment_secrets

WORKSPACE_TOOL_NAMES = ("readFile", "writeFile", "editFile", "listDir", "runBash")
PLAN_TOOL_NAME = "writeTodos"
TASK_TOOL_NAME = "task"
PREVIEW_CHARS = 500

Text = Annotated[str, Field(min_length=1)]


class ToolError(B4Error):
    """A failure that the model is told of, and that needs no traceback."""


@dataclass(frozen=True)
class Action:
    """A call that is ready to run once every gate has let it through."""

    run: Callable[[], Any]
    gates: Sequence[Rule] = ()
    """What needs permission, as the rule key and the command or path to match."""
    vetoes: Sequence[Rule] = ()
    """What needs no permission, but is stopped by a deny rule."""
    details: Mapping[Rule, JsonObject] = field(default_factory=dict)
    """What a request shows, for each gate whose key is a kind of request of its own."""
    confined: bool | None = None
    """For a command: whether it runs confined."""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """The model's arguments as the tool will get them, which is what a constraint judges."""


@dataclass(frozen=True)
class RichResult:
    """A result whose text goes to the model as it is, and which may hold more than text."""

    text: str
    images: Sequence[JsonObject] = ()
    """LangChain's image blocks."""
    artifact: Any = None
    """What is stored with the result, and which the model does not see."""
    state: Mapping[str, Any] = field(default_factory=dict)
    """Changes to the route's state."""


@dataclass(frozen=True)
class Tool:
    name: str
    schema: JsonObject
    """The definition in OpenAI's form, which LangChain converts for any provider."""
    prepare: Callable[[Mapping[str, Any]], Action]
    """Checks the arguments and works out the gates. Changes nothing, but may read the disk."""
    asks: bool = False
    """Whether each call needs approval, even if the agent's `approve` does not list it."""

    @classmethod
    def from_function(cls, name: str, function: Callable[..., Any]) -> Tool:
        """A tool that is one function, with no gates of its own."""
        return cls.from_planner(name, function, lambda **args: Action(partial(function, **args)))

    @classmethod
    def from_planner(
        cls,
        name: str,
        signature: Callable[..., Any],
        plan: Callable[..., Action],
        hidden: Collection[str] = (),
    ) -> Tool:
        """A tool with the parameters of `signature`, less the `hidden` ones."""
        return ToolSignature(name, signature, hidden).tool(plan)


class ToolSignature:
    """A tool's parameters. Working them out takes milliseconds, so tools may share one."""

    def __init__(self, name: str, function: Callable[..., Any], hidden: Collection[str]) -> None:
        self._name = name
        self._description = inspect.getdoc(function)
        self._arguments = _arguments_model(name, function, hidden)
        self._parameters = self._arguments.model_json_schema()

    def tool(self, plan: Callable[..., Action]) -> Tool:
        name, fields = self._name, self._arguments.model_fields

        def prepare(given: Mapping[str, Any]) -> Action:
            try:
                values = self._arguments.model_validate(given)
            except ValidationError as error:
                raise invalid_arguments(name, list_faults(error)) from error
            named = {str(fields[key].alias): value for key, value in values}
            return replace(plan(**named), arguments=named)

        return Tool(name, definition(name, self._description, self._parameters), prepare)


def definition(name: str, description: str | None, parameters: JsonObject) -> JsonObject:
    """A tool's `schema`. OpenAI requires `properties`, even of a tool that has none."""
    kept = {k: v for k, v in parameters.items() if k not in ("title", "description", "$schema")}
    kept.setdefault("properties", {})
    kept.setdefault("type", "object")
    function = {"name": name, "description": description or name, "parameters": kept}
    return {"type": "function", "function": function}


def invalid_arguments(tool: str, faults: str) -> ToolError:
    return ToolError(f"Invalid arguments for {tool}. {faults}")


def by_schema(tool: str, parameters: JsonObject, given: Mapping[str, Any]) -> JsonObject:
    """The arguments with their defaults, once they are known to fit a JSON Schema."""
    from b4tui.core.memory.validation.record_data import faults  # jsonschema is slow to import.

    if found := faults(dict(given), parameters):
        raise invalid_arguments(tool, "; ".join(found))
    properties = parameters.get("properties", {}).items()
    defaults = {k: p["default"] for k, p in properties if isinstance(p, dict) and "default" in p}
    return {**defaults, **given}


def list_faults(error: ValidationError) -> str:
    return "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())


def preview(text: str) -> str:
    """The start of a text. It is masked first, as a part of a secret is harder to recognise."""
    text = environment_secrets().mask(text)
    return text if len(text) <= PREVIEW_CHARS else f"{text[:PREVIEW_CHARS]}…"


async def call_app(function: Callable[[], Any]) -> Any:
    """Call code that may be sync or async. Sync code gets a thread, and outlives a cancel."""
    if inspect.iscoroutinefunction(function):
        return await function()
    # With no shared limit, slow tools cannot hold up the other threads' tools.
    unlimited = CapacityLimiter(math.inf)
    result = await to_thread.run_sync(function, abandon_on_cancel=True, limiter=unlimited)
    return await result if inspect.isawaitable(result) else result


def members(hint: Any) -> tuple[Any, ...]:
    """The alternatives of a union, or else the hint alone."""
    return get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)


def _arguments_model(
    name: str, function: Callable[..., Any], hidden: Collection[str]
) -> type[BaseModel]:
    original = inspect.unwrap(function)
    if inspect.isgeneratorfunction(original) or inspect.isasyncgenfunction(original):
        raise TypeError("a tool must return its result, not yield it")
    hints = get_type_hints(function, include_extras=True)
    fields: dict[str, Any] = {}
    for index, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"a model passes arguments by name, so a tool cannot take {parameter}")
        if parameter.name in hidden:
            continue
        # Under an alias, a parameter may have a name that pydantic reserves, such as `schema`.
        hint = _described(hints.get(parameter.name, Any))
        hint = Annotated[hint, Field(alias=parameter.name)]
        required = parameter.default is parameter.empty
        fields[f"field{index}"] = (hint, ... if required else parameter.default)
    return create_model(name, __config__=ConfigDict(extra="forbid"), **fields)


def _described(hint: Any) -> Any:
    """The hint with a description from `Annotated[str, "A city"]`, which pydantic ignores."""
    # A note on one member of a union, as in `Annotated[str, "A city"] | None`, counts too.
    extras = (extra for member in members(hint) for extra in getattr(member, "__metadata__", ()))
    notes = (getattr(extra, "documentation", extra) for extra in extras)
    text = " ".join(inspect.cleandoc(note) for note in notes if isinstance(note, str))
    return Annotated[hint, Field(description=text)] if text else hint
