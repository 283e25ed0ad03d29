"""The model of learning curves, which predicts where a pruned or running trial would end."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from upswing import gp
from upswing.acquisition import Acquisition, LogEI, Pointwise
from upswing.history import FrozenTrial, History, TrialState, ranking
from upswing.numerics import Array, Indices
from upswing.numerics.thinning import thinned
from upswing.surrogate.fitting import ModelFitter, Recipe
from upswing.surrogate.methods import Beliefs
from upswing.surrogate.metric_model import MetricModel
from upswing.surrogate.predictive import Predictive
from upswing.surrogate.related import Related
from upswing.surrogate.reports import Horizon, Link, unfinished
from upswing.surrogate.training_data import Observed

LOWEST_RUNG = -5
"""Reports from before 1/32 of a run count only if the trial got no further."""
_RUNGS_PER_UNIT = 5.0
_MOST_TRIALS = 160
_DOUBT = 0.3
"""The standard error of a predicted change, as a share of it."""
_BELIEFS = Beliefs(noise=(1e-4, 1.0))


@dataclass(frozen=True)
class CurveModel:
    """For each objective, one GP over the parameters and the log of the share of steps done."""

    history: History
    fitter: ModelFitter
    related: Related | None
    horizon: Horizon
    links: list[Link]
    without: int | None = None
    """A trial that it does not learn from, because that is the one to be judged."""

    @classmethod
    def of(
        cls, history: History, fitter: ModelFitter, related: Related | None, without: int | None
    ) -> Self | None:
        """None until complete trials have shown how long a run is, and what reports mean."""
        horizon = Horizon.of(history)
        count = len(history.problem.objectives)
        if horizon is None or not count:
            return None
        links = list(filter(None, (Link.of(history, k) for k in range(count))))
        model = cls(history, fitter, related, horizon, links, without)
        return model if len(links) == count and len(model._complete) else None

    @property
    def is_trusted(self) -> bool:
        return all(link.is_trusted for link in self.links)

    @property
    def numbers(self) -> Indices:
        return self.fitter.encoder.numbers

    def points(self, numbers: Indices | list[int], rungs: list[int] | int = 0) -> Array:
        """These trials' settings at these rungs, and by default at their ends."""
        x = self.fitter.encoder.x[self.numbers.searchsorted(numbers)]
        return np.column_stack([x, np.broadcast_to(rungs, len(x)) / _RUNGS_PER_UNIT])

    def values(self, trial: FrozenTrial, count: int) -> list[float]:
        """Each objective's value after the trial's first so many reports."""
        return [link.value(trial, count) for link in self.links]

    @cached_property
    def unfinished(self) -> list[int]:
        """The pruned and running trials whose ends can be predicted. Diverged ones are not."""
        placed = set(self.numbers.tolist()) - {self.without}
        return [
            trial.number
            for trial in unfinished(self.history)
            if trial.number in placed
            and not any(map(math.isnan, self.values(trial, len(trial.intermediate_values))))
        ]

    @cached_property
    def models(self) -> list[MetricModel]:
        """The GP of each objective."""
        rows = [(trial.number, *row) for trial in self._trials() for row in self._rows(trial)]
        numbers, rungs, columns = map(list, zip(*rows, strict=True))
        x = self.points(numbers, rungs)
        # The schedule goes by trials, of which each gives several rows.
        omitted = len(self._complete) + len(self.unfinished) - len(x)
        models = []
        for link, values in zip(self.links, np.array(columns).T, strict=True):
            objective = link.objective
            if objective.target is None:
                scores = gp.finite(objective.score(values))
                values = objective.value(np.maximum(scores, scores[~gp.hopeless(scores)].min()))
            recipe = Recipe(f"curves {objective.name}", beliefs=_BELIEFS, omitted=omitted)
            model = MetricModel.fit(self.fitter, recipe, objective, Observed.exactly(x, values))
            models.append(self.related.informing(model)[0] if self.related else model)
        return models

    def ends(self, numbers: list[int]) -> list[Predictive]:
        """Where these trials would end, in each objective."""
        ends = [Predictive.at(model, self.points(numbers)) for model in self.models]
        return self.with_doubt(ends, [self.history.trials[number] for number in numbers])

    def with_doubt(self, ends: list[Predictive], trials: list[FrozenTrial]) -> list[Predictive]:
        """Predicted ends, less sure the more they differ from where the trials stand.

        The GP learns what is still to be gained from the runs that went on, which are the good
        ones. It is too sure that a poor run would gain alike.
        """
        latest = np.array([self.values(trial, len(trial.intermediate_values)) for trial in trials])
        return [
            replace(end, sd=np.hypot(end.sd, _DOUBT * (end.mean - end.model.levels(values))))
            for end, values in zip(ends, latest.T, strict=True)
        ]

    def log_ei(self, best: float, pending: Array, avoided: Array, margin: float) -> Acquisition:
        """LogEI of one objective at the last step. Pending trials are taken to end as predicted."""
        [model] = self.models
        level = float(model.score_levels(np.array(best)))
        if len(pending):
            level = model.merits(_at_the_end(pending)).max(initial=level)
        process = model.process.observing(_at_the_end(np.vstack([pending, avoided])))
        return _AtTheEnd(Pointwise(process, model.gain(LogEI, level + margin)))

    @cached_property
    def _complete(self) -> Indices:
        """The trials that have a finite result in each objective."""
        return self.numbers[np.isfinite(self.history.outcomes.scores()[self.numbers]).all(axis=1)]

    def _trials(self) -> list[FrozenTrial]:
        numbers = np.union1d(self._complete, self.unfinished).astype(int)
        if len(numbers) > _MOST_TRIALS:
            scores = self.history.outcomes.scores()[numbers]
            ranked = ranking.ranked(scores, np.where(np.isin(numbers, self._complete), 0.0, 1.0))
            numbers = numbers[thinned(len(numbers), _MOST_TRIALS, ranked)]
        return [self.history.trials[number] for number in numbers.tolist()]

    def _rows(self, trial: FrozenTrial) -> list[tuple[int, list[float]]]:
        """A trial's values at its last rung, and at every other one below where they are finite."""
        rungs = self.horizon.rungs(trial, LOWEST_RUNG) if trial.intermediate_values else {}
        rows = []
        if trial.state is TrialState.COMPLETE:
            rows.append((0, trial.values or []))
            rungs.pop(0, None)
        rows += [(rung, self.values(trial, rungs[rung])) for rung in list(rungs)[::-2]]
        return [(rung, values) for rung, values in rows if not any(map(math.isnan, values))]


@dataclass(frozen=True)
class _AtTheEnd(Acquisition):
    """An acquisition over the parameters and the rung, as one over the parameters at rung 0."""

    whole: Acquisition
    logarithmic = True

    def value(self, x: Array) -> Array:
        return self.whole.value(_at_the_end(x))

    def value_and_grad(self, x: Array) -> tuple[Array, Array]:
        value, gradient = self.whole.value_and_grad(_at_the_end(x))
        return value, np.ascontiguousarray(gradient[:, :-1])


def _at_the_end(x: Array) -> Array:
    return np.column_stack([x, np.zeros(len(x))])
