"""Predictions and recommendations as plain records, in the units of the user's results."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from upswing.campaign.config import Config, Outcome
from upswing.distributions.categorical import choice_key
from upswing.exceptions import CampaignError
from upswing.history import FrozenTrial, TrialState
from upswing.study import Prediction, Snapshot

Record = dict[str, Any]

_PARTS = ("predicted", "low", "high")


def note(config: Config) -> Record:
    """What a campaign's study keeps in its user attribute ``results``."""
    return {
        "objectives": {
            n: o.direction or {"target": o.target} for n, o in config.objectives.items()
        },
        "outcomes": {
            name: {"min": each.min, "max": each.max}
            | ({"range": list(each.range)} if any(map(math.isfinite, each.range)) else {})
            for name, each in config.outcomes.items()
        },
    }


def fits(study: Snapshot, config: Config) -> bool:
    """Whether a study has the campaign's objectives and limits. Its ranges may differ."""
    limits = [
        {key for name, each in outcomes.items() for key in each.limits(name)}
        for outcomes in (Results.of(study).outcomes, config.outcomes)
    ]
    goals = list(zip(study.objective_names, study.directions, strict=True))
    return goals == list(config.goals.items()) and limits[0] == limits[1]


def has_only_limits(user_attrs: Mapping[str, Any]) -> bool:
    """Whether these are the attributes of a campaign with no objective."""
    return isinstance(noted := user_attrs.get("results"), dict) and noted.get("objectives") == {}


@dataclass(frozen=True)
class Results:
    """What a study measures. It has outcomes only if a campaign has noted them."""

    objectives: dict[str, tuple[float, float]]
    """The range of each."""
    outcomes: dict[str, Outcome]

    @classmethod
    def of(cls, study: Snapshot) -> Self:
        attrs, outcomes = study.user_attrs, {}
        with suppress(AttributeError, LookupError, TypeError, ValueError):  # It is no `note`.
            outcomes = {n: Outcome(**each) for n, each in attrs["results"]["outcomes"].items()}
        pairs = zip(study.objective_names, study.objectives, strict=True)
        return cls({} if has_only_limits(attrs) else {n: o.range for n, o in pairs}, outcomes)

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        """Of the objectives, and then of the other outcomes."""
        return self.objectives | {n: o.range for n, o in self.outcomes.items()} | self.objectives

    def predicted(self, prediction: Prediction | None) -> Record:
        """Each result's estimate and interval, which keep to its range, and the chance feasible."""
        estimates: dict[str, Sequence[float]] = {}
        chance = None
        if prediction is not None:
            for name, outcome in self.outcomes.items():
                key, (sign, limit) = outcome.limits(name).popitem()
                if key in prediction.constraints:
                    middle, *ends = (limit + sign * each for each in prediction.constraints[key])
                    estimates[name] = [middle, *sorted(ends)]
            estimates |= zip(self.objectives, prediction.values, strict=False)
            if estimates.keys() >= self.outcomes.keys():
                chance = round(prediction.chance_feasible, 3)
        record: Record = {}
        for name, (low, high) in self.ranges.items():
            numbers = _shown(estimates[name], low, high) if name in estimates else [None] * 3
            record |= {f"{name} {part}": each for part, each in zip(_PARTS, numbers, strict=True)}
        return record | {"chance feasible": chance}

    def measured(self, trial: FrozenTrial) -> Record:
        """Each result's value in a trial. An outcome's is worked back from its constraint."""
        values: dict[str, float] = {}
        for name, outcome in self.outcomes.items():
            key, (sign, limit) = outcome.limits(name).popitem()
            if (miss := trial.constraints.get(key)) is not None:
                values[name] = _rounded(limit + sign * miss, max(abs(limit), abs(miss)), 14)
        values |= zip(self.objectives, trial.values or (), strict=False)
        return {f"{name} measured": values.get(name) for name in self.ranges}


class Recommended(NamedTuple):
    """A recommended setting."""

    record: Record
    trials: list[FrozenTrial]
    """Those that have it, under any conditions. The record shows the first."""


def recommended(study: Snapshot, given: Mapping[str, Any], unit: str) -> list[Recommended]:
    """The recommendations, each with what was measured, and the number of its row or trial."""

    def key(params: Mapping[str, Any]) -> frozenset[Any]:
        return frozenset((name, choice_key(v)) for name, v in params.items() if name not in given)

    def merit(trial: FrozenTrial) -> tuple[bool, bool, int]:
        return trial.params.items() >= given.items(), study.is_feasible(trial), trial.number

    results, groups, found = Results.of(study), dict[frozenset[Any], list[FrozenTrial]](), []
    for trial in study.get_trials(False, [TrialState.COMPLETE]):
        groups.setdefault(key(trial.params), []).append(trial)
    if (
        given
        and groups
        and study.model() is None
        and not any(merit(t)[0] for g in groups.values() for t in g)
    ):
        raise CampaignError(f"No {unit} has {dict(given)}, and too few have results to predict it.")
    for each in study.recommendations(given=given):
        first = (trials := sorted(groups[key(each.params)], key=merit, reverse=True))[0]
        added = results.predicted(each) | results.measured(first)
        added |= {f"{name} measured": first.params.get(name) for name in given}
        # A parameter keeps its column, whatever it is called.
        record = each.params | {k + " value" * (k in each.params): v for k, v in added.items()}
        number = first.user_attrs["row"] if unit == "row" else first.number
        if unit == "row" and "sheet" in first.user_attrs:
            record["worksheet" if "sheet" in record else "sheet"] = first.user_attrs["sheet"]
        found.append(Recommended(record | {unit + " number" * (unit in record): number}, trials))
    return found


def _shown(estimate: Sequence[float], low: float, high: float) -> list[float | None]:
    """To six digits, or three of a narrow interval; within the range; and None for infinity."""
    width = 1000 * (estimate[2] - estimate[1]) or math.inf
    numbers = (min(max(_rounded(x, min(abs(x), width), 6), low), high) for x in estimate)
    return [x if math.isfinite(x) else None for x in numbers]


def _rounded(value: float, size: float, digits: int) -> float:
    """To so many digits of the size."""
    if not 0 < size < math.inf:
        return value
    return round(value, digits - 1 - math.floor(math.log10(size)))
