"""What a study measures, in its user's terms: objectives, and outcomes with their limits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from upswing.campaign import records
from upswing.history import FrozenTrial, Objective
from upswing.study import Snapshot


class Limit(NamedTuple):
    """An outcome constraint, which holds ``sign * (outcome - at)``."""

    key: str
    sign: int
    at: float

    def outcome(self, miss: float) -> float:
        """The outcome that misses by so much, without the rounding error of the subtraction."""
        value = self.at + self.sign * miss
        if not self.at or not math.isfinite(value):
            return value
        return round(value, 13 - math.floor(math.log10(max(abs(self.at), abs(miss)))))


@dataclass
class Result:
    """An objective, an outcome with limits, or both."""

    name: str
    index: int | None = None
    objective: Objective | None = None
    limits: list[Limit] = field(default_factory=list)
    range: tuple[float, float] = (-math.inf, math.inf)
    """The values that are physically possible."""

    @property
    def output(self) -> int | str:
        """What the study's model calls it."""
        return self.limits[0].key if self.index is None else self.index

    def measured(self, trial: FrozenTrial) -> float | None:
        if self.index is not None:
            values = trial.values or trial.partial_values
            return values[self.index] if values else None
        miss = trial.constraints.get(self.limits[0].key)
        return None if miss is None else self.limits[0].outcome(miss)

    def standard_error(self, trial: FrozenTrial) -> float | None:
        if self.index is None:
            return trial.constraint_errors.get(self.limits[0].key)
        return trial.standard_errors[self.index] if trial.standard_errors else None

    def interval(self, estimate: Sequence[float]) -> list[float]:
        """The model's estimate, low and high, in the result's own units."""
        values = map(self.limits[0].outcome, estimate) if self.index is None else estimate
        middle, *ends = (min(max(value, self.range[0]), self.range[1]) for value in values)
        return [middle, *sorted(ends)]

    def description(self) -> dict[str, Any]:
        described: dict[str, Any] = {"name": self.name}
        if self.objective is not None:
            described |= {"goal": str(self.objective.direction), "target": self.objective.target}
        return described | {"max" if each.sign > 0 else "min": each.at for each in self.limits}


def is_campaign(study: Snapshot) -> bool:
    """Whether the attribute ``results`` is a campaign's `records.note`, and not the user's own."""
    noted = study.history.user_attrs.get("results")
    return isinstance(noted, dict) and "outcomes" in noted


def is_table(study: Snapshot) -> bool:
    """Whether the trials are the rows of a campaign's table."""
    trials = study.history.trials
    rows = [trial.user_attrs.get("row") for trial in trials[:1] + trials[-1:]]
    # A campaign's program may print a "row" too, but its trials have an output folder.
    return (
        is_campaign(study)
        and set(map(type, rows)) == {int}
        and "output" not in trials[0].user_attrs
    )


def has_only_limits(study: Snapshot) -> bool:
    """Whether the objective is a stand-in that is always 0, so that only the limits matter."""
    if records.has_only_limits(study.history.user_attrs):
        return True
    outcomes = study.history.outcomes
    is_plain = study.objective_names == ["value"] and study.objectives[0].target is None
    if not is_plain or not outcomes.slacks(0):
        return False
    return not np.nan_to_num(outcomes.scores(len(study.history.trials))).any()


def results_of(study: Snapshot) -> list[Result]:
    """The objectives, a campaign's outcomes whether measured or not, and any other constraints."""
    pairs = enumerate(zip(study.objective_names, study.objectives, strict=True))
    results = [Result(name, k, objective) for k, (name, objective) in pairs]
    for name, outcome in records.Results.of(study).outcomes.items():
        if not (result := next((each for each in results if each.name == name), None)):
            results.append(result := Result(name, range=outcome.range))
        result.limits = [Limit(key, *each) for key, each in outcome.limits(name).items()]
    named = {limit.key for result in results for limit in result.limits}
    others = (key for key in study.history.outcomes.slacks(0) if key not in named)
    return results + [Result(key, limits=[Limit(key, 1, 0.0)]) for key in others]
