"""One entry of `Agent(mcp_servers=…)`, in the form that MCP clients share."""

from __future__ import annotations

import hashlib
import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AliasChoices,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from b4tui.core.text.secrets import secret_values
from b4tui.runtime.tools.tool import Text, list_faults

# With no `__` in it, a server's name cannot make one of its tools pass for another server's.
_SERVER_NAME = re.compile(r"(?=.{1,24}$)[A-Za-z][A-Za-z0-9]*([_-][A-Za-z0-9]+)*")


class ServerSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    command: Text | Path | None = None
    args: list[str | Path] = []
    env: dict[str, str] = {}
    cwd: str | Path = "."
    url: Annotated[str, Field(pattern=r"^https?://")] | None = None
    headers: dict[str, str] = {}
    type: Literal["stdio", "http", "streamable-http", "streamable_http", "sse"] | None = Field(
        None, validation_alias=AliasChoices("type", "transport")
    )
    timeout: float = Field(120, gt=0, le=86_400)
    """The seconds that one call may take."""

    @classmethod
    def of(cls, name: object, given: object) -> Self:
        """Raises TypeError, which quotes no value, since one may be a secret."""
        if not (isinstance(name, str) and _SERVER_NAME.fullmatch(name)):
            raise TypeError(
                f"{name!r} cannot be an MCP server's name, which has up to 24 ASCII letters and "
                "digits, starts with a letter, and may have single - or _ inside"
            )
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            faults = list_faults(error).removeprefix(": Value error, ")
            raise TypeError(f"The MCP server {name}: {faults}") from None

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give it either a command or a url")
        kind, foreign = (
            ("command", {"headers"}) if self.command else ("url", {"args", "env", "cwd"})
        )
        if unused := sorted(foreign & self.model_fields_set):
            raise ValueError(f"{unused[0]} does not go with a {kind}")
        if self.type and (self.type == "stdio") != bool(self.command):
            raise ValueError(f"the type {self.type} does not go with a {kind}")
        return self

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:32]

    @property
    def secrets(self) -> dict[str, str]:
        arguments = " ".join(map(str, self.args)).replace("--", "")
        return secret_values({**self.env, **self.headers, "url": self.url, "args": arguments})
