"""What was measured in one trial."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Observation:
    """The result of one trial, and how far it counts."""

    values: tuple[float | None, ...] | None = None
    """One for each objective. Only a partial observation has None among them."""
    constraints: Mapping[str, float] = field(default_factory=dict)
    """Outcome constraints, which are met at 0 and below."""
    standard_errors: tuple[float | None, ...] | None = None
    """The known noise of each value, in its units."""
    cost: float | None = None
    """What the trial cost, in any unit that the whole study shares."""
    partial: bool = False
    """Whether some measurement is missing or failed. The rest teach the model, but never win."""
    discarded: bool = False
    """Whether it says nothing about the parameters, as when the trial was cut short."""
    constraint_errors: Mapping[str, float] = field(default_factory=dict)
    """The known noise of those constraints that have any."""
