"""The definition of a route's long-term memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from b4tui.core.memory.namespaces import DIMENSIONS

if TYPE_CHECKING:
    from pydantic import BaseModel

_KINDS = ("semantic", "episodic", "reflection")


@dataclass(frozen=True)
class Memory:
    """Gives an agent the `remember` and `recall` tools, and an index in its prompt.

    Attributes:
        kind: A `semantic` fact replaces an earlier one about the same thing. The others add up.
        scope: Who shares a namespace: some of `workspace`, `route`, `tenant`, `user`, `agent`.
        schema: The pydantic model of what is remembered.
        identity: The fields that say what a fact is about. By default `subject` and `predicate`.
    """

    kind: Literal["semantic", "episodic", "reflection"]
    scope: Sequence[str]
    schema: type[BaseModel]
    identity: Sequence[str] | None = None

    def __post_init__(self) -> None:
        if self.kind not in _KINDS:
            raise ValueError(f"kind must be one of {', '.join(_KINDS)}, not {self.kind!r}")
        if not self.scope or not set(self.scope) <= set(DIMENSIONS):
            raise ValueError(f"scope must list some of {', '.join(DIMENSIONS)}, not {self.scope!r}")
        if not (isinstance(self.schema, type) and hasattr(self.schema, "model_fields")):
            raise TypeError(f"schema must be a pydantic model class, not {self.schema!r}")
        fields = self.schema.model_json_schema().get("properties", {})
        if not set(self.identity or ()) <= set(fields):
            raise ValueError(
                f"identity must list some of {', '.join(fields)}, not {self.identity!r}"
            )
