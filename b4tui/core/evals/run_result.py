"""What a route did in an isolated run. Scorers and tests read this."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from b4tui.core.approvals.requests import Answer
from b4tui.core.evals.cases import RecordedReply
from b4tui.core.evals.report import Difference
from b4tui.core.text.json_text import JsonObject


@dataclass
class MadeCall:
    tool: str
    args: JsonObject
    """As the model gave them."""
    result: Any = None
    """What the model got back, decoded if it is JSON."""
    status: str = "waiting"
    """`completed`, `failed`, `denied` or `cancelled`, once it has a result."""
    subagent: str = ""


@dataclass(frozen=True)
class RaisedPrompt:
    tool: str
    kind: str
    about: str
    """The command, path, subagent or question."""
    answer: Answer | None
    """None if the prompt was unexpected, which ends the turn."""


@dataclass
class RunResult:
    """One turn. For a scorer, it is the last turn with the calls and prompts of them all."""

    text: str = ""
    """The final text. A typed answer, or the output of a route that says nothing, is JSON."""
    calls: list[MadeCall] = field(default_factory=list)
    prompts: list[RaisedPrompt] = field(default_factory=list)
    state: Any = None
    """An agent's state without its messages, or else the route's output."""
    error: str = ""
    input_tokens: int = 0
    output_tokens: int = 0
    replies: list[RecordedReply] = field(default_factory=list, repr=False)
    differences: list[Difference] = field(default_factory=list)
    """What went wrong whatever is expected, such as a prompt that has no answer."""
    drift: list[str] = field(default_factory=list)
    transcript: Callable[[], list[JsonObject]] = field(default=list, repr=False)
    """Made on demand, since only a failure needs it."""
