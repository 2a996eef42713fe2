"""A tool: the schema that the model sees, and the action that a call's arguments ask for."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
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


@dataclass(frozen=True)
class Tool:
    name: str
    schema: JsonObject
    """The definition in OpenAI's form, which LangChain converts for any provider."""
    arguments: type[BaseModel]
    plan: Callable[..., Action]

    @classmethod
    def from_function(cls, name: str, function: Callable[..., Any]) -> Tool:
        """A tool that is one function, with no gates of its own."""
        return cls.from_planner(name, function, lambda **args: Action(partial(function, **args)))

    @classmethod
    def from_planner(
        cls, name: str, signature: Callable[..., Any], plan: Callable[..., Action]
    ) -> Tool:
        arguments = _arguments_model(name, signature)
        parameters = arguments.model_json_schema()
        del parameters["title"]
        description = inspect.getdoc(signature) or name
        function = {"name": name, "description": description, "parameters": parameters}
        return cls(name, {"type": "function", "function": function}, arguments, plan)

    def prepare(self, given: Mapping[str, Any]) -> Action:
        """Check the arguments and work out the gates. Changes nothing, but may read the disk."""
        try:
            values = self.arguments.model_validate(given)
        except ValidationError as error:
            raise ToolError(f"Invalid arguments for {self.name}. {list_faults(error)}") from error
        fields = self.arguments.model_fields
        return self.plan(**{str(fields[name].alias): value for name, value in values})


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


def _arguments_model(name: str, function: Callable[..., Any]) -> type[BaseModel]:
    original = inspect.unwrap(function)
    if inspect.isgeneratorfunction(original) or inspect.isasyncgenfunction(original):
        raise TypeError("a tool must return its result, not yield it")
    hints = get_type_hints(function, include_extras=True)
    fields: dict[str, Any] = {}
    for index, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"a model passes arguments by name, so a tool cannot take {parameter}")
        # Under an alias, a parameter may have a name that pydantic reserves, such as `schema`.
        hint = _described(hints.get(parameter.name, Any))
        hint = Annotated[hint, Field(alias=parameter.name)]
        required = parameter.default is parameter.empty
        fields[f"field{index}"] = (hint, ... if required else parameter.default)
    return create_model(name, __config__=ConfigDict(extra="forbid"), **fields)


def _described(hint: Any) -> Any:
    """The hint with a description from `Annotated[str, "A city"]`, which pydantic ignores."""
    # A note on one member of a union, as in `Annotated[str, "A city"] | None`, counts too.
    members = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    extras = (extra for member in members for extra in getattr(member, "__metadata__", ()))
    notes = (getattr(extra, "documentation", extra) for extra in extras)
    text = " ".join(inspect.cleandoc(note) for note in notes if isinstance(note, str))
    return Annotated[hint, Field(description=text)] if text else hint
