"""What a run of evals is asked to do, and what it reports. Its JSON is B4's, with more fields."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import unified_diff
from itertools import takewhile
from operator import eq
from statistics import fmean
from typing import Any, Literal

from b4tui.core.text.json_text import JsonObject, dump_json

EvalMode = Literal["replay", "live", "record", "stamp"]
"""`stamp` is a replay that runs none of the app's tools, and writes each reply's `request`."""

DifferenceKind = Literal["call", "result", "prompt", "text", "state", "reply", "error"]

EXPECTATIONS = "expectations"
"""The name of the score that says whether a case had no differences."""
DEFAULT_JOBS = 8
DEFAULT_TIMEOUT_S = 300.0
MAX_DIFF_LINES = 2_000
CONTEXT_LINES = 3


@dataclass(frozen=True)
class EvalOptions:
    files: tuple[str, ...] = ()
    """Eval files, from the app's root. With none, all of them."""
    cases: tuple[str, ...] = ()
    """The names of the cases to run. With none, all of them."""
    mode: EvalMode = "replay"
    model: str = ""
    """In place of each agent's own, when live or recording."""
    repeat: int = 1
    jobs: int = DEFAULT_JOBS
    timeout: float = DEFAULT_TIMEOUT_S
    """The seconds that a case may take."""


@dataclass(frozen=True)
class Difference:
    kind: DifferenceKind
    message: str
    expected: Any = None
    actual: Any = None
    turn: int = 1

    def diff(self) -> Iterator[str]:
        """The lines of a unified diff, if there is something to compare."""
        if self.expected is not None or self.actual is not None:
            sides = [self.expected, self.actual]
            as_text = all(isinstance(side, str) for side in sides)
            texts = (side if as_text else dump_json(side, indent=2) for side in sides)
            old, new = (text.split("\n") for text in texts)
            same = sum(1 for _ in takewhile(bool, map(eq, old, new)))
            start = max(same - CONTEXT_LINES, 0)
            old, new = (side[start : start + MAX_DIFF_LINES] for side in (old, new))
            lines = [*unified_diff(old, new, "expected", "actual", n=CONTEXT_LINES, lineterm="")]
            yield from lines[:2]
            yield from ("…" if line.startswith("@@") else line for line in lines[3:])


@dataclass(frozen=True)
class CaseScore:
    scorer: str
    score: float
    label: str | None = None
    reason: str | None = None


@dataclass(frozen=True)
class PlannedEval:
    """An eval that has loaded, and is about to run."""

    file: str
    name: str
    route: str
    cases: list[str]


@dataclass(frozen=True)
class CaseReport:
    file: str
    name: str
    passed: bool
    scores: list[CaseScore] = field(default_factory=list)
    differences: list[Difference] = field(default_factory=list)
    drift: list[str] = field(default_factory=list)
    """Sentences on how the requests differ from the recorded ones. They fail nothing."""
    attempt: int = 1
    seconds: float = 0
    transcript: list[JsonObject] = field(default_factory=list)
    """For a case that failed or was stamped: what happened, as a thread's `transcript`."""
    recording: list[JsonObject] = field(default_factory=list)
    """For a case that failed: what it recorded and expects, in the same form."""
    scored_text: str = ""
    """For a case that failed only by its scores: the start of its final text."""

    @property
    def mean(self) -> float:
        return _mean([each.score for each in self.scores])

    def explanation(self) -> Iterator[str]:
        """The lines that say why it failed."""
        for difference in self.differences:
            yield f"Turn {difference.turn}: {difference.message}"
            yield from (f"  {line}" for line in difference.diff())
        if self.scored_text:
            yield f"The final text: {' '.join(self.scored_text.split())}"
        yield from (f"{s.scorer}: {s.reason}" for s in self.scores if s.reason and s.score < 1)

    def to_b4(self) -> JsonObject:
        return {
            "name": self.name,
            "scores": [_present(vars(score)) for score in self.scores],
            "mean": self.mean,
            "passed": self.passed,
            "attempt": self.attempt,
            "differences": [vars(difference) for difference in self.differences],
            "drift": self.drift,
        }


@dataclass(frozen=True)
class EvalReport:
    file: str
    name: str
    cases: list[CaseReport]
    """In the file's order, with one entry for each attempt."""
    thresholds: dict[str, float] = field(default_factory=dict)
    """Of the scorers that have one."""
    gated: bool = False
    passed: bool = True
    reason: str | None = None

    @property
    def mean(self) -> float:
        return _mean([each.score for case in self.cases for each in case.scores])

    @property
    def pass_rate(self) -> float:
        return _mean([case.passed for case in self.cases])

    @property
    def by_scorer(self) -> dict[str, float]:
        scores: dict[str, list[float]] = {}
        for each in (score for case in self.cases for score in case.scores):
            scores.setdefault(each.scorer, []).append(each.score)
        return {name: _mean(values) for name, values in scores.items()}

    def to_b4(self) -> JsonObject:
        by_scorer = [
            _present({"scorer": name, "mean": mean, "threshold": self.thresholds.get(name)})
            for name, mean in self.by_scorer.items()
        ]
        return {
            "name": self.name,
            "cases": [case.to_b4() for case in self.cases],
            "byScorer": by_scorer,
            "mean": self.mean,
            "gated": self.gated,
            "passed": self.passed,
            **_present({"reason": self.reason}),
            "file": self.file,
            "passRate": self.pass_rate,
        }


def _mean(values: list[float]) -> float:
    return fmean(values) if values else 0.0


def _present(fields: JsonObject) -> JsonObject:
    return {name: value for name, value in fields.items() if value is not None}
