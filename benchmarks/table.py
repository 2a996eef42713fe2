"""One measured figure, beside what it is held against."""

from __future__ import annotations

from dataclasses import dataclass

HEADING = "| Work | b4tui | Against | Ratio | Target |\n|---|--:|---|--:|---|"


@dataclass(frozen=True)
class Figure:
    work: str
    value: float
    unit: str
    against: tuple[str, float | None] | None = None
    """A name, and its figure if that was measured."""
    most: float | None = None
    """The target: of the ratio where there is one, else of the value."""
    least: float | None = None

    def __str__(self) -> str:
        name, other = self.against or ("", None)
        judged = self.value / other if other else None if name else self.value
        reference = name and f"{name}: {'not run' if other is None else self._spell(other)}"
        ratio = f"{judged:.2f}" if other else ""
        cells = (self.work, self._spell(self.value), reference, ratio, self._target(judged))
        return f"| {' | '.join(cells)} |"

    def _spell(self, value: float) -> str:
        digits = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
        return f"{digits} {self.unit}".strip()

    def _target(self, judged: float | None) -> str:
        if self.most is not None:
            target, met = f"≤ {self.most:g}", judged is not None and judged <= self.most
        elif self.least is not None:
            target, met = f"≥ {self.least:g}", judged is not None and judged >= self.least
        else:
            return ""
        return target + ("" if judged is None else " met" if met else " **missed**")
