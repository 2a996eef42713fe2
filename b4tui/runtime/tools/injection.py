"""The parameters that the runtime fills in, and that the model can neither see nor set."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, is_dataclass
from functools import partial
from typing import Annotated, Any, get_args, get_origin

from langchain_core.messages import AnyMessage
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import InjectedToolArg, InjectedToolCallId
from langgraph.prebuilt import InjectedState, InjectedStore, ToolRuntime
from pydantic import BaseModel, TypeAdapter
from typing_extensions import is_typeddict

from b4tui.runtime.tools.tool import members
from b4tui.sdk.params import current_run

Filler = Callable[[], Any]
_ABSENT = object()


@dataclass(frozen=True)
class CallContext:
    """What a running call can be given. Each part is looked up only if the tool asks for it."""

    id: str
    messages: Callable[[], Sequence[AnyMessage]]
    store: Callable[[], Any]


current_call: ContextVar[CallContext] = ContextVar("current_call")


@dataclass(frozen=True)
class Injector:
    """Finds a tool's injected parameters, given what its route has to fill them with."""

    params: Collection[str]
    state_keys: Collection[str]

    def fillers(self, hints: Mapping[str, Any], optional: Collection[str]) -> dict[str, Filler]:
        """How to fill each injected parameter. Raises TypeError for one that nothing fills."""
        found = {name: self._filler(name, hint, name in optional) for name, hint in hints.items()}
        return {name: filler for name, filler in found.items() if filler}

    def _filler(self, name: str, hint: Any, is_optional: bool) -> Filler | None:
        types, marks = _parts(hint)
        for each in types:
            if each is RunnableConfig:
                return call_config
            if (get_origin(each) or each) is ToolRuntime:
                return partial(_runtime, self._context_maker(name, *get_args(each)[:1]))
        for mark in marks:
            kind = mark if isinstance(mark, type) else type(mark)
            if issubclass(kind, InjectedToolCallId):
                return lambda: current_call.get().id
            if issubclass(kind, InjectedStore):
                return lambda: current_call.get().store()
            if issubclass(kind, InjectedState):
                return self._state_filler(name, getattr(mark, "field", None), is_optional)
            if issubclass(kind, InjectedToolArg):
                return self._param_filler(name, is_optional)
        return None

    def _state_filler(self, name: str, key: str | None, is_optional: bool) -> Filler:
        if key is None:
            return _state
        if key not in ("messages", *self.state_keys) and not is_optional:
            raise TypeError(
                f'the parameter {name} is filled from the state\'s "{key}", which this route '
                "lacks. Add it to the route's state.py, or give the parameter a default"
            )
        return lambda: _state().get(key, _ABSENT)

    def _param_filler(self, name: str, is_optional: bool) -> Filler:
        if name not in self.params and not is_optional:
            raise TypeError(
                f"nothing fills the injected parameter {name}. Put the route in a folder named "
                f"[{name}], or give the parameter a default"
            )
        return lambda: current_run().params.get(name, _ABSENT if is_optional else None)

    def _context_maker(self, name: str, kind: Any = None) -> Callable[[dict[str, Any]], Any]:
        """What makes the `context` of a `ToolRuntime[kind]` from the route's parameters."""
        if kind in (None, type(None)):
            return lambda _: None
        is_model = isinstance(kind, type) and issubclass(kind, BaseModel)
        if not (is_model or is_dataclass(kind) or is_typeddict(kind)):
            return dict
        adapter = TypeAdapter[Any](kind)
        required = adapter.json_schema().get("required", ())
        if missing := [field for field in required if field not in self.params]:
            raise TypeError(
                f"nothing fills {name}.context.{missing[0]}. Put the route in a folder named "
                f"[{missing[0]}], or give that field a default"
            )
        return adapter.validate_python


def fill(fillers: Mapping[str, Filler]) -> dict[str, Any]:
    """The values for the running call. A parameter with none is left to its default."""
    values = {name: filler() for name, filler in fillers.items()}
    return {name: value for name, value in values.items() if value is not _ABSENT}


def call_config() -> RunnableConfig:
    """The graph's config, with the route's parameters under `configurable`."""
    config, run = ensure_config(), current_run()
    config["configurable"] = {**run.params, **config["configurable"], "thread_id": run.thread_id}
    return config


def _state() -> dict[str, Any]:
    return {**current_run().state, "messages": list(current_call.get().messages())}


def _runtime(make_context: Callable[[dict[str, Any]], Any]) -> ToolRuntime[Any, Any]:
    call = current_call.get()
    return ToolRuntime(
        state=_state(),
        context=make_context(current_run().params),
        config=call_config(),
        # The graph's own writer carries the run's events, which a tool must not be able to forge.
        stream_writer=lambda _: None,
        tool_call_id=call.id,
        store=call.store(),
    )


def _parts(hint: Any) -> tuple[list[Any], list[Any]]:
    """The types in a hint and the marks on them, through any unions and `Annotated`."""
    types, marks = [], []
    for member in members(hint):
        if get_origin(member) is Annotated:
            inner_types, inner_marks = _parts(get_args(member)[0])
            types += inner_types
            marks += [*member.__metadata__, *inner_marks]
        else:
            types.append(member)
    return types, marks
