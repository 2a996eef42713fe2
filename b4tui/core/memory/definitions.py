"""Finding a namespace's memory definition, for the identity keys and schema that stores lack."""

from __future__ import annotations

from collections.abc import Sequence

from b4tui.core.app.routes import Route, RouteMemory
from b4tui.core.errors import B4Error
from b4tui.core.memory.identity import DEFAULT_KEYS
from b4tui.core.memory.namespaces import namespace_for, parse_namespace, route_dimension
from b4tui.core.memory.records import Record

# These write data of their own shape into a route's namespace.
_NOT_BY_SCHEMA = ("consolidate", "reflect")


class Definitions:
    def __init__(self, routes: Sequence[Route] = (), workspace: str = "app") -> None:
        self.workspace = workspace
        self._by_route = {
            route_dimension(route.entry_file) if route.entry_file else route.id: route.memory
            for route in routes
            if route.memory
        }
        self._by_route |= {
            route_dimension(file): memory
            for route in routes
            for file, memory in route.subagent_memories.items()
        }
        self._found: dict[str, RouteMemory | None] = {}

    @property
    def namespaces(self) -> list[str]:
        """The routes' namespaces that are known without a request."""
        return [
            namespace_for(memory.scope, {"workspace": self.workspace, "route": route})
            for route, memory in self._by_route.items()
            if memory.scope and {*memory.scope} <= {"workspace", "route"}
        ]

    def of(self, namespace: str) -> RouteMemory | None:
        if namespace not in self._found:
            self._found[namespace] = self._find(namespace)
        return self._found[namespace]

    def keys(self, namespace: str) -> Sequence[str]:
        memory = self.of(namespace)
        return DEFAULT_KEYS if memory is None or memory.identity is None else memory.identity

    def check(self, record: Record) -> None:
        """Refuse data that the route's `remember` would refuse."""
        memory = self.of(record.namespace)
        if memory is None or memory.schema is None or memory.kind != record.kind:
            return
        if record.source.type != "run" and record.source.id not in _NOT_BY_SCHEMA:
            from b4tui.core.memory.validation.record_data import faults

            if found := faults(record.data, memory.schema):
                raise B4Error(f"The data does not fit the route's schema: {'; '.join(found)}.")

    def _find(self, namespace: str) -> RouteMemory | None:
        parts = parse_namespace(namespace)
        if "route" in parts:
            return self._by_route.get(parts["route"])
        # Routes that leave `route` out of their scope share a namespace, and may not agree.
        sharing = [memory for memory in self._by_route.values() if {*memory.scope} == {*parts}]
        facts = [memory for memory in sharing if memory.kind == "semantic"] or sharing
        if all(memory == facts[0] for memory in facts):
            return next(iter(facts), None)
        keys = (key for memory in facts for key in memory.identity or DEFAULT_KEYS)
        return RouteMemory(facts[0].kind, facts[0].scope, tuple(dict.fromkeys(keys)))
