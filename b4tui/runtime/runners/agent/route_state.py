"""The fields of an agent's `state.py`, during one run.

One graph serves every route, so a route's reducers cannot be the graph's. Each write is reduced
here as its tool ends, and the checkpoint keeps the newest revision.
"""

from __future__ import annotations

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from b4tui.core.text.json_text import JsonObject, dump_json
from b4tui.runtime.json_values import parse_storable
from b4tui.runtime.loading.state_schema import StateSchema
from b4tui.runtime.runners.agent.state import ThreadState
from b4tui.runtime.tools.tool import ToolError


class RouteState:
    def __init__(self, schema: StateSchema | None) -> None:
        self.revision = 0
        self._schema = schema
        self._values: JsonObject = {}

    def load(self, thread: ThreadState) -> None:
        """Start from what a thread holds, with defaults for the fields that it lacks."""
        if stored := thread.get("route_state"):
            self.revision, self._values = stored["revision"], stored["values"]
        if self._schema:
            self._values = _storable(self._schema.defaults()) | self._values

    def read(self) -> JsonObject:
        """A copy of the route's own fields, as JSON data."""
        values, fields = self._values, self._schema.model.model_fields if self._schema else ()
        return deepcopy({name: values[name] for name in fields})

    def write(self, fields: Mapping[str, Any]) -> None:
        """Reduce all of these fields into the state, or else raise and change none."""
        if self._schema is None:
            raise ToolError("The tool ran, but this agent has no state.py for it to write to.")
        self._values = self._values | _storable(self._schema.changed(self.read(), fields))
        self.revision += 1

    def take(self, result: Any) -> Any:
        """Write the state that comes with a tool's result, and return what the model gets."""
        if not (self._schema and isinstance(result, dict) and result.keys() == {"result", "state"}):
            return result
        if not isinstance(result["state"], Mapping):
            raise ToolError("The tool ran, but the `state` beside its result must be a dict.")
        self.write(result["state"])
        answer = result["result"]
        return {"result": answer} if isinstance(answer, str) else answer

    def update(self) -> ThreadState:
        """What to write to the checkpoint."""
        if not self._values:
            return {}
        return {"route_state": {"revision": self.revision, "values": self._values}}


def _storable(values: JsonObject) -> JsonObject:
    stored: JsonObject = parse_storable(dump_json(values))
    return stored
