"""An agent's `state.py`: its fields, their defaults, and how a write joins what is there."""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ValidationError

from b4tui.core.text.json_text import JsonObject
from b4tui.core.text.suggestion import suggest
from b4tui.runtime.tools.tool import ToolError, list_faults

Reducer = Callable[[Any, Any], Any]

BUILT_IN_FIELDS = ("messages", "todos", "runningSummary", "structured_response")


@dataclass(frozen=True)
class StateSchema:
    model: type[BaseModel]
    reducers: Mapping[str, Reducer]
    """A field that has none is replaced."""

    @classmethod
    def of(cls, model: type[BaseModel], own_reducers: Mapping[str, Reducer]) -> StateSchema:
        """Raises TypeError, or what pydantic raises, for a model that cannot be used."""
        fields = model.model_fields
        if missing := [name for name, field in fields.items() if field.is_required()]:
            raise TypeError(f"a thread starts with no state, so give {missing[0]} a default")
        if model.__pydantic_root_model__ or not fields:
            raise TypeError("State must have fields")
        first, reducers = model(), dict(own_reducers)
        for name, field in fields.items():
            if field.exclude:
                raise TypeError(f"{name} is excluded from the model's JSON, so it cannot be stored")
            annotated = next(filter(callable, field.metadata), None)
            if annotated and reducers.setdefault(name, annotated) is not annotated:
                raise TypeError(f"{name} has a reducer here and one in reducers/. Keep one")
            if isinstance(getattr(first, name), list):
                reducers.setdefault(name, _append)
        for name, reducer in reducers.items():
            if not _takes_two(reducer):
                raise TypeError(f"the reducer of {name} must be a plain f(current, incoming)")
        schema = cls(model, reducers)
        schema._validated(schema.defaults())
        return schema

    def defaults(self) -> JsonObject:
        return _as_json(self.model())

    def changed(self, values: JsonObject, written: Mapping[str, Any]) -> JsonObject:
        """The new values of the written fields. Raises `ToolError` if any does not fit."""
        fields = self.model.model_fields
        for name in written:
            if name not in fields:
                raise _unchanged(f'It has no field "{name}". {suggest(str(name), fields)}')
        new = {name: value for name, value in written.items() if name not in self.reducers}
        try:
            current = self._validated({**values, **new})
            for name in written.keys() & self.reducers:
                new[name] = self.reducers[name](getattr(current, name), written[name])
            whole = _as_json(self._validated({**values, **new}))
        except ValidationError as error:
            raise _unchanged(list_faults(error)) from error
        except Exception as error:
            raise _unchanged(f"{type(error).__name__}: {error}") from error
        return {name: whole[name] for name in written}

    def _validated(self, values: JsonObject) -> BaseModel:
        """A thread may hold other fields too, from another route or an earlier `state.py`."""
        own = {name: values[name] for name in self.model.model_fields if name in values}
        return self.model.model_validate(own, strict=False, by_alias=False, by_name=True)


def _as_json(state: BaseModel) -> JsonObject:
    values: JsonObject = json.loads(state.model_dump_json(by_alias=False, round_trip=True))
    return values


def _append(current: list[Any], incoming: Any) -> list[Any]:
    return [*current, *(incoming if isinstance(incoming, list | tuple) else [incoming])]


def _takes_two(reducer: Reducer) -> bool:
    try:
        inspect.signature(reducer).bind(None, None)
    except TypeError:
        return False
    except ValueError:  # Built-ins such as `max` have no signature.
        pass
    return not inspect.iscoroutinefunction(reducer)


def _unchanged(reason: str) -> ToolError:
    return ToolError(f"The tool ran, but its write to the state was refused. {reason}")
