"""What a study measures, in its user's terms: objectives, and outcomes with their limits."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from upswing.history import FrozenTrial, Objective
from upswing.study import Snapshot

_CAMPAIGN_KEY = re.compile(r"(?s)(.+) ([<>])= (-?\d[\d.]*(?:e[+-]\d+)?)")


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

    def from_model(self, value: float) -> float:
        return self.limits[0].outcome(value) if self.index is None else value

    def interval(self, estimate: Sequence[float]) -> list[float]:
        """The model's estimate, low and high, in the result's own units."""
        middle, *ends = map(self.from_model, estimate)
        return [middle, *sorted(ends)]

    def description(self) -> dict[str, Any]:
        described: dict[str, Any] = {"name": self.name}
        if self.objective is not None:
            described |= {"goal": str(self.objective.direction), "target": self.objective.target}
        return described | {"max" if each.sign > 0 else "min": each.at for each in self.limits}


def is_table(study: Snapshot) -> bool:
    """Whether the trials are the rows of a campaign's table."""
    trials = study.history.trials
    return bool(trials) and "row" in trials[0].user_attrs and "row" in trials[-1].user_attrs


def has_only_limits(study: Snapshot) -> bool:
    """Whether the objective is a stand-in that is always 0, so that only the limits matter."""
    outcomes = study.history.outcomes
    if study.objective_names != ["value"] or not outcomes.slacks(0):
        return False
    return not np.nan_to_num(outcomes.scores(len(study.history.trials))).any()


def results_of(study: Snapshot) -> list[Result]:
    """The objectives, and then the outcomes. A campaign's keys give back its names and limits."""
    pairs = enumerate(zip(study.objective_names, study.objectives, strict=True))
    results = [Result(name, k, objective) for k, (name, objective) in pairs]
    declared = _declared_keys(study)
    for key in dict.fromkeys([*declared, *study.history.outcomes.slacks(0)]):
        if (declared or is_table(study)) and (match := _CAMPAIGN_KEY.fullmatch(key)):
            if not (result := next((each for each in results if each.name == match[1]), None)):
                results.append(result := Result(match[1]))
            result.limits.append(Limit(key, 1 if match[2] == "<" else -1, float(match[3])))
        else:
            results.append(Result(key, limits=[Limit(key, 1, 0.0)]))
    return results


def _declared_keys(study: Snapshot) -> list[str]:
    """Those of the outcomes that a campaign has noted, measured or not."""
    try:
        return [
            f"{name} {sign} {limits[end]}"
            for name, limits in study.history.user_attrs["results"]["outcomes"].items()
            for end, sign in (("min", ">="), ("max", "<="))
            if limits[end] is not None
        ]
    except (AttributeError, IndexError, KeyError, TypeError):  # It is no campaign's note.
        return []
