"""The base class and the value types of the config's blocks."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, Strict, model_validator
from pydantic.alias_generators import to_camel
from pydantic_core import PydanticCustomError

from b4tui.core.text.suggestion import suggest

DAY_MS = 86_400_000


def _name_instance(value: object) -> dict[str, str] | None:
    if value is None:
        return None
    return {"$instance": str(getattr(value, "__name__", type(value).__name__))}


Instance = Annotated[Any, PlainSerializer(_name_instance)]
"""A live object or a function. JSON gets its name and nothing of what it holds."""

Strings = Annotated[list[str], Strict(False)]
Count = Annotated[int, Field(ge=0)]
Positive = Annotated[int, Field(gt=0)]
Weight = Annotated[float, Field(ge=0, allow_inf_nan=False)]
UpToAYearMs = Annotated[int, Field(gt=0, le=365 * DAY_MS)]


def key(default: Any, meaning: str, **limits: Any) -> Any:
    """A field, with the line that explains it to users. A default of `...` makes it required."""
    return Field(default, description=meaning, **limits)


def reject_unknown_keys(given: Any, known: Collection[str]) -> Any:
    for name in given if isinstance(given, Mapping) else ():
        if name not in known:
            context = {"key": str(name), "advice": suggest(name, known)}
            raise PydanticCustomError("unknown_key", "unknown key. {advice}", context)
    return given


class ConfigBlock(BaseModel):
    """A block of the config. Its keys are in camel case, as in B4, and no value is coerced.

    Its validator is built at first use, since the Config panel lists the keys without one. So a
    block that is another's default is made with `model_construct`.
    """

    model_config = ConfigDict(alias_generator=to_camel, strict=True, frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, given: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        return reject_unknown_keys(given, known)
