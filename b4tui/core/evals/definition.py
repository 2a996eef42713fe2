"""An eval: its cases, scorers and gate, whether from a YAML file or from Python."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any, Self

from pydantic import (
    Field,
    PlainValidator,
    ValidationError,
    field_validator,
    model_validator,
    validate_call,
)
from pydantic.alias_generators import to_snake

from b4tui.core.evals import scorers as built_in
from b4tui.core.evals.cases import Case, CasePart, Name, invalid
from b4tui.core.evals.report import EXPECTATIONS
from b4tui.core.evals.scorers import EvalGate, Scorer
from b4tui.core.text.suggestion import suggest

_SCORERS: dict[str, Callable[..., Scorer]] = {
    "exactMatch": built_in.exact_match,
    "contains": built_in.contains,
    "regex": built_in.regex,
    "jsonEquals": built_in.json_equals,
    "toolCalled": built_in.tool_called,
    "tokensUnder": built_in.tokens_under,
    "memoryRecalled": built_in.memory_recalled,
    "memoryFresh": built_in.memory_fresh,
    "memoryIsolated": built_in.memory_isolated,
    "llmJudge": built_in.llm_judge,
}
_GATES: dict[str, Callable[..., EvalGate]] = {
    "mean": built_in.mean,
    "passRate": built_in.pass_rate,
    "everyCase": built_in.every_case,
    "perScorer": built_in.per_scorer,
    "all": built_in.all_of,
    "any": built_in.any_of,
}


def _built(given: Any, makers: dict[str, Callable[..., Any]], what: str) -> Any:
    """What `NAME`, or `NAME: ARGUMENT` with its options beside it, stands for."""
    fields = dict(given) if isinstance(given, dict) and given else {str(given): None}
    name = next((key for key in fields if key in makers), None)
    if name is None:
        first = next(iter(fields))
        raise invalid(f'there is no {what} "{first}". {suggest(first, makers)}')
    argument = fields.pop(name)
    arguments = [] if argument is None else [argument]
    if name in ("all", "any"):
        if not isinstance(argument, list) or not argument:
            raise invalid(f"{name} takes a list of gates")
        arguments = [_as_gate(each) for each in argument]
    try:
        return validate_call(makers[name])(*arguments, **{to_snake(k): fields[k] for k in fields})
    except ValidationError as error:
        fault = error.errors()[0]
        where = fault["loc"][0] if isinstance(fault["loc"][0], str) else "its value"
        raise invalid(f"{name}: {where}: {fault['msg']}") from error
    except (ValueError, re.error) as error:
        raise invalid(f"{name}: {error}") from error


def _as_scorer(given: Any) -> Any:
    if isinstance(given, Scorer):
        return given
    return built_in.custom(given) if callable(given) else _built(given, _SCORERS, "scorer")


def _as_gate(given: Any) -> Any:
    return given if callable(given) else _built(given, _GATES, "gate")


class Eval(CasePart):
    """Cases of one route, and how they are scored."""

    name: str = ""
    """By default, the file's."""
    route: str = ""
    """By default, the route whose `evals/` holds the file."""
    run: list[Name] = Field(default_factory=list)
    """What every case lists to run."""
    cases: list[Case] = Field(default_factory=list)
    dataset: str = ""
    """A `.json` or `.jsonl` file of more cases, beside the eval's."""
    scorers: list[Annotated[Any, PlainValidator(_as_scorer)]] = Field(default_factory=list)
    threshold: Annotated[float, Field(ge=0, le=1)] | None = None
    """Short for the gate `mean`."""
    gate: Annotated[Any, PlainValidator(_as_gate)] = None

    @field_validator("scorers")
    @classmethod
    def _name_apart(cls, scorers: list[Scorer]) -> list[Scorer]:
        """A report and a gate know a scorer by its name, so two must not share one."""
        seen, named = Counter([EXPECTATIONS]), []
        for scorer in scorers:
            seen[name := scorer.name] += 1
            named.append(replace(scorer, name=f"{name}#{seen[name]}") if seen[name] > 1 else scorer)
        return named

    @model_validator(mode="after")
    def _check_cases(self) -> Self:
        if not self.cases and not self.dataset:
            raise invalid("an eval needs a list of `cases`, or a `dataset`")
        return self
