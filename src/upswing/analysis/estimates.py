"""What `Study.predict`, `recommend`, `compare` and `advice` return."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple


class Estimate(NamedTuple):
    """The median of what a new measurement would give, and an interval for that measurement."""

    estimate: float
    low: float
    high: float

    def written(self, sign: str = "") -> list[str]:
        """The three as text, with three digits or as many as tell the ends apart."""
        digits = next((n for n in range(3, 16) if f"{self.low:.{n}g}" != f"{self.high:.{n}g}"), 6)
        return [f"{float(f'{value:.{digits}g}'):{sign}.15g}" for value in self]


@dataclass(frozen=True)
class Prediction:
    """What a trial with one setting would give, in the user's units."""

    params: dict[str, Any]
    values: list[Estimate]
    """One for each objective."""
    constraints: dict[str, Estimate]
    """One for each outcome constraint, which is met at 0 and below."""
    chance_feasible: float
    """The probability that a new measurement would meet every constraint."""
    metrics: dict[str, Estimate] = field(default_factory=dict)
    """One for each metric that has been measured, by name and in its own units."""

    @property
    def value(self) -> Estimate:
        """The estimate of the only objective."""
        if len(self.values) > 1:
            raise RuntimeError("This study has several objectives; use values.")
        if not self.values:
            raise RuntimeError("This study has no objective; use metrics.")
        return self.values[0]


@dataclass(frozen=True)
class Comparison:
    """How one setting's mean result differs from another's. It prints as a sentence."""

    params: dict[str, Any]
    other_params: dict[str, Any]
    metric: str
    difference: float
    """The mean at `params` less that at `other_params`, in the objective's units."""
    low: float
    high: float
    chance_better: float
    """The probability that the mean at `params` is the better one."""
    level: float = 0.95
    """The chance that the true difference lies between `low` and `high`."""
    other: str = "the other setting"
    """What the sentence calls `other_params`."""

    def __str__(self) -> str:
        if self.params == self.other_params:
            return f"In {self.metric}, no setting has been found that is better than {self.other}."
        if self.chance_better >= self.level:
            verdict = "It is better"
        elif self.chance_better <= 1 - self.level:
            verdict = "It is worse"
        else:
            verdict = "It is too early to tell whether it is better"
        difference, low, high = Estimate(self.difference, self.low, self.high).written("+")
        chance = f"{self.chance_better:.0%}".replace("100%", "over 99%")
        return (
            f"Against {self.other}, this setting changes the mean {self.metric} by {difference} "
            f"({100 * self.level:g}% interval {low} to {high}). {verdict}: the chance of a gain is "
            f"{'under 1%' if chance == '0%' else chance}."
        )


@dataclass(frozen=True)
class Advice:
    """One thing to change in a study. It prints as a sentence."""

    kind: Literal["widen", "log", "fix", "noise"]
    """Widen a range, give it a log scale, fix a parameter that does not matter, or cut noise."""
    name: str
    """The parameter or, for noise, the objective."""
    text: str
    low: float | None = None
    high: float | None = None
    """The range to use, if the advice is on one."""

    def __str__(self) -> str:
        return self.text
