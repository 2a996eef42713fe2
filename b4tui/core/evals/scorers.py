"""B4's scorers, and the gates that turn an eval's scores into its verdict."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from b4tui.core.evals.cases import Case
from b4tui.core.evals.placeholders import fits, has
from b4tui.core.evals.report import EXPECTATIONS, CaseScore, EvalReport
from b4tui.core.evals.run_result import RunResult
from b4tui.core.text.json_text import JsonObject, dump_json

DEFAULT_THRESHOLD = 0.5
DEFAULT_JUDGE = "openai:gpt-5-mini"

ScoreFunction = Callable[[RunResult, Case], Any]
"""Gives 0 to 1, a boolean, or a dict with `score` and any `label` and `reason`. It may be async."""
EvalGate = Callable[[EvalReport], str | None]
"""Gives the reason why an eval fails, or None if it passes."""


@dataclass(frozen=True)
class JudgeQuestion:
    """A score that is still to be had, from a model."""

    model: Any
    text: str


@dataclass(frozen=True)
class Scorer:
    name: str
    score: ScoreFunction
    threshold: float | None = None

    def __post_init__(self) -> None:
        if self.threshold is not None:
            _require_fraction(self.threshold)


def as_case_score(scorer: str, given: Any) -> CaseScore:
    """What a scorer gave, held to 0 to 1."""
    fields = given if isinstance(given, Mapping) else {"score": given}
    score = fields.get("score")
    if not isinstance(score, int | float) or not math.isfinite(score):
        return CaseScore(scorer, 0, reason=f"The scorer gave {score!r}, which is no score.")
    label, reason = (None if fields.get(k) is None else str(fields[k]) for k in ("label", "reason"))
    return CaseScore(scorer, min(max(float(score), 0), 1), label, reason)


def custom(function: ScoreFunction, *, name: str = "", threshold: float | None = None) -> Scorer:
    """A function of the run and the case, with a name or a threshold."""
    own = getattr(function, "__name__", "")
    return Scorer(name or (own if own.isidentifier() else "custom"), function, threshold)


def exact_match(*, threshold: float | None = None) -> Scorer:
    """The final text is the case's `expected`."""
    return Scorer("exactMatch", lambda run, case: run.text == _as_text(case.expected), threshold)


def contains(text: str, *, threshold: float | None = None) -> Scorer:
    return Scorer(f"contains({text})", lambda run, _: text in run.text, threshold)


def regex(pattern: str | re.Pattern[str], *, threshold: float | None = None) -> Scorer:
    compiled = re.compile(pattern)
    name = f"regex({compiled.pattern})"
    return Scorer(name, lambda run, _: bool(compiled.search(run.text)), threshold)


def json_equals(
    *, select: Callable[[RunResult], Any] | None = None, threshold: float | None = None
) -> Scorer:
    """The final text as JSON, or else what `select` picks, is the case's `expected`."""
    pick = select or (lambda run: json.loads(run.text))
    return Scorer("jsonEquals", lambda run, case: fits(case.expected, pick(run)), threshold)


def tool_called(
    tool: str, *, with_args: JsonObject | None = None, threshold: float | None = None
) -> Scorer:
    def score(run: RunResult, _: Case) -> bool:
        return any(call.tool == tool and has(with_args or {}, call.args) for call in run.calls)

    return Scorer(f"toolCalled({tool})", score, threshold)


def tokens_under(budget: int, *, threshold: float | None = None) -> Scorer:
    """The model wrote fewer tokens than this. A replay counts a word or a call as one."""
    return Scorer(f"tokensUnder({budget})", lambda run, _: run.output_tokens < budget, threshold)


def memory_recalled(ids: Sequence[str], *, threshold: float | None = None) -> Scorer:
    """`recall` gave each of these memories."""

    def score(run: RunResult, _: Case) -> Any:
        missing = [id for id in ids if id not in _recalled(run)]
        return not missing or {"score": 0, "reason": f"Not recalled: {', '.join(missing)}"}

    return Scorer(f"memoryRecalled({','.join(ids)})", score, threshold)


def memory_fresh(text: str, *, threshold: float | None = None) -> Scorer:
    """The final text has the newer value."""
    return Scorer(f"memoryFresh({text})", contains(text).score, threshold)


def memory_isolated(text: str, *, threshold: float | None = None) -> Scorer:
    """Neither `recall` nor the final text has this, which belongs to another scope."""
    name = f"memoryIsolated({text})"
    return Scorer(name, lambda run, _: text not in f"{_recalled(run)}\n{run.text}", threshold)


def llm_judge(
    criteria: str,
    *,
    model: Any = DEFAULT_JUDGE,
    name: str = "llmJudge",
    threshold: float | None = None,
) -> Scorer:
    """A model grades the final text. `{{input}}`, `{{expected}}` and `{{output}}` are filled in."""

    def ask(run: RunResult, case: Case) -> JudgeQuestion:
        values = {"input": case.each_turn[-1].input, "expected": case.expected, "output": run.text}
        names = r"\{\{(input|expected|output)\}\}"
        filled = re.sub(names, lambda match: _as_text(values[match[1]]), criteria)
        return JudgeQuestion(model, dump_json({"criteria": filled, "answer": run.text}))

    return Scorer(name, ask, threshold)


def mean(least: float) -> EvalGate:
    _require_fraction(least)
    return lambda report: _shortfall("mean", report.mean, least)


def pass_rate(least: float) -> EvalGate:
    _require_fraction(least)
    return lambda report: _shortfall("pass-rate", report.pass_rate, least)


def every_case(least: float) -> EvalGate:
    _require_fraction(least)

    def gate(report: EvalReport) -> str | None:
        reasons = (_shortfall(f'case "{c.name}" mean', c.mean, least) for c in report.cases)
        return next(filter(None, reasons), None)

    return gate


def per_scorer() -> EvalGate:
    """Each scorer that has a threshold meets it on average, and no case has a difference."""

    def gate(report: EvalReport) -> str | None:
        thresholds = {EXPECTATIONS: 1, **report.thresholds}
        reasons = (
            _shortfall(f'scorer "{name}" mean', value, thresholds.get(name, 0))
            for name, value in report.by_scorer.items()
        )
        return next(filter(None, reasons), None)

    return gate


def all_of(*gates: EvalGate) -> EvalGate:
    return lambda report: next(filter(None, (gate(report) for gate in gates)), None)


def any_of(*gates: EvalGate) -> EvalGate:
    def gate(report: EvalReport) -> str | None:
        reasons = [each(report) or "" for each in gates]
        return f"no policy passed: {'; '.join(reasons)}" if all(reasons) else None

    return gate


def _shortfall(what: str, value: float, least: float) -> str | None:
    return f"{what} {value:.2f} < {least:g}" if value < least else None


def _require_fraction(value: object) -> None:
    if not isinstance(value, int | float) or not 0 <= value <= 1:
        raise ValueError(f"{value!r} is not a number from 0 to 1")


def _recalled(run: RunResult) -> str:
    return "\n".join(_as_text(call.result) for call in run.calls if call.tool == "recall")


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else dump_json(value)
