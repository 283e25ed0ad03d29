"""What `Study.predict` and `Study.recommend` return."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Estimate(NamedTuple):
    """The median of what a new measurement would give, and an interval for that measurement."""

    estimate: float
    low: float
    high: float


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
