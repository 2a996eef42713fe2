"""Routes, their keys and their dynamic segments."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from b4tui.core.errors import B4Error
from b4tui.core.jsontext import JsonObject

SegmentKind = Literal["static", "dynamic", "catchall", "optional-catchall"]

_BRACKETS: tuple[tuple[str, str, SegmentKind], ...] = (
    ("[[...", "]]", "optional-catchall"),
    ("[...", "]", "catchall"),
    ("[", "]", "dynamic"),
)


@dataclass(frozen=True)
class Segment:
    raw: str
    kind: SegmentKind = "static"
    name: str = ""

    @classmethod
    def parse(cls, raw: str) -> Segment:
        for opening, closing, kind in _BRACKETS:
            if raw.startswith(opening) and raw.endswith(closing):
                return cls(raw, kind, raw[len(opening) : -len(closing)])
        return cls(raw)

    def to_json(self) -> JsonObject:
        return {"kind": self.kind, **({"name": self.name} if self.name else {}), "raw": self.raw}


@dataclass(frozen=True)
class Route:
    """A route. Over the bare wire only `id` and `kind` are known."""

    id: str
    kind: str = "agent"
    entry_file: str = ""
    model: str = ""
    scripted: bool = False
    description: str = ""
    suggestions: tuple[str, ...] = ()

    @classmethod
    def parse(cls, text: str) -> Route:
        """Read `/chat` or `/chat#agent`."""
        route_id, _, kind = text.strip().partition("#")
        return cls("/" + route_id.strip("/"), kind or "agent")

    @property
    def key(self) -> str:
        return f"{self.id}#{self.kind}"

    @property
    def segments(self) -> list[Segment]:
        return [Segment.parse(raw) for raw in self.id.split("/") if raw]

    @property
    def dynamic_segments(self) -> list[Segment]:
        return [segment for segment in self.segments if segment.kind != "static"]


def find_route(routes: Sequence[Route], text: str) -> Route:
    """The route that `/chat` or `/chat#agent` names."""
    wanted = Route.parse(text)
    for route in routes:
        if route.id == wanted.id and ("#" not in text or route.kind == wanted.kind):
            return route
    known = ", ".join(route.key for route in routes) or "none"
    raise B4Error(f"This app has no route {text}. Its routes: {known}.")
