"""Failed regions: which are avoided, when they are tried again, and how they are forgiven."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from upswing import acquisition as acq
from upswing.gp.kernel import correlations
from upswing.history import History
from upswing.numerics import Array, Mask
from upswing.surrogate import StudyModel, TrainingData
from upswing.surrogate.training_data import Rows

_GROWTH = 1.35
"""A retry is due each time that the study grows by this factor."""
_FIRST_RETRY = 15
"""A short study has no trial to spare for one."""
_AVOIDED = math.log(0.1)
_RELATED = 0.2
"""The correlation with a retry from which a failure is taken to have the same cause."""


def is_retry_due(number: int) -> bool:
    if number < _FIRST_RETRY:
        return False
    return int(math.log(number, _GROWTH)) > int(math.log(number - 1, _GROWTH))


def is_safe(model: StudyModel, point: Array) -> bool:
    """Whether a point (1, d) is likelier than not to fare as the good trials did."""
    return model.log_success is None or bool(model.log_success.value(point)[0] > math.log(0.5))


def forgiven(data: TrainingData, history: History) -> TrainingData:
    """The data without the failures whose retry has succeeded."""
    retries = history.memos.get("retries", ())
    numbers = [n for retry, causes in retries if retry in data.rows.numbers for n in causes]
    return data.forgiving(numbers) if numbers else data


@dataclass(frozen=True)
class AvoidedRegion:
    """The failures that the model expects to recur. Those that strike at random are not such."""

    model: StudyModel
    success: acq.Pointwise
    failures: Rows

    @classmethod
    def of(cls, model: StudyModel) -> Self | None:
        success = model.log_success
        if success is None:
            return None
        failures = model.data.failed
        reachable = np.isin(failures.numbers, model.encoder.numbers[model.encoder.reachable])
        avoided = reachable & (success.value(failures.x) < _AVOIDED)
        return cls(model, success, failures.only(avoided)) if avoided.any() else None

    def unvisited(self, number: int) -> Self | None:
        """Without the failures that others like them have confirmed lately, if any are left."""
        recent = self.failures.x[self.failures.numbers > number / math.sqrt(_GROWTH)]
        is_old = ~np.asarray(self._related(recent).any(axis=0))
        return replace(self, failures=self.failures.only(is_old)) if is_old.any() else None

    def log_inside(self) -> acq.Acquisition:
        """The log chance that a point is about as sure to fail as these were."""
        process = self.success.model
        level = np.median(process.predict(self.failures.x)[0]) + 0.1 * np.ptp(process.targets)
        return acq.total([acq.Pointwise(process, acq.LogWithin(high=level))], [6.0])

    def retries_with(self, number: int, point: Array, history: History) -> list[Any]:
        """The memo of retries, with one more. If it succeeds, it clears the failures like it."""
        causes = self.failures.numbers[self._related(point[None])[0]].tolist()
        return [*history.memos.get("retries", ()), [number, causes]]

    def description(self) -> str:
        """The values of the parameter that best tells these failures from the good trials."""
        encoder = self.model.encoder
        bad = self.failures.x
        good = self.model.data.rows.x
        inside = (bad.min(axis=0) <= good) & (good <= bad.max(axis=0))
        for k in np.flatnonzero(encoder.domain.categorical).tolist():
            inside[:, k] = np.isin(good[:, k], bad[:, k])
        # A failure may have a choice that no complete trial has offered, and cannot be decoded.
        settings = [encoder.history.trials[n].params for n in self.failures.numbers.tolist()]
        scales = self.success.model.kernel.lengthscales
        ranked = [
            (inside[:, k].sum(), scales[k], k, n)
            for k, n in enumerate(encoder.space)
            if all(n in each for each in settings)
        ]
        if not ranked:
            return f"near trial {self.failures.numbers[0]}"
        *_, k, name = min(ranked)
        values = [each[name] for each in settings]
        if encoder.domain.categorical[k]:
            return f"where {name} is {' or '.join(dict.fromkeys(map(repr, values)))}"
        return f"where {name} is from {min(values):.3g} to {max(values):.3g}"

    def _related(self, points: Array) -> Mask:
        """Which failures would have the same cause as one at each point. (m, failures)"""
        return correlations(self.success.model.kernel, points, self.failures.x) > _RELATED
