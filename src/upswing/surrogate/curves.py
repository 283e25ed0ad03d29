"""The model of learning curves, which predicts where a pruned or running trial would end."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from upswing import gp
from upswing.acquisition import Acquisition, LogEI, Pointwise
from upswing.history import FrozenTrial, History, TrialState
from upswing.numerics import Array, Indices
from upswing.surrogate.fitting import ModelFitter, PriorOptions
from upswing.surrogate.related import Related
from upswing.surrogate.reports import Horizon, Link, unfinished

LOWEST_RUNG = -5
"""Reports from before 1/32 of a run count only if the trial got no further."""
_RUNGS_PER_UNIT = 5.0
_ERROR_SHARE = 0.5
"""A predicted end's standard error in the other GPs, as a share of its standard deviation."""
_MOST_TRIALS = 160
"""Past this, the model holds the best complete trials and the latest of all."""
_PRIOR = PriorOptions(noise=(1e-4, 1.0))


@dataclass(frozen=True)
class CurveModel:
    """For each objective, one GP over the parameters and the log of the share of steps done."""

    history: History
    fitter: ModelFitter
    horizon: Horizon
    links: list[Link]
    without: int | None = None
    """A trial that it does not learn from, because that is the one to be judged."""

    @classmethod
    def of(cls, history: History, fitter: ModelFitter, without: int | None = None) -> Self | None:
        """None until complete trials have shown how long a run is, and what reports mean."""
        if (horizon := Horizon.of(history)) is None:
            return None
        links = [link for k in range(len(history.objectives)) if (link := Link.of(history, k))]
        if len(links) < len(history.objectives):
            return None
        model = cls(history, fitter, horizon, links, without)
        return model if model._complete else None

    @classmethod
    def if_needed(cls, history: History, fitter: ModelFitter) -> Self | None:
        """`of`, if some trial has reports and no result."""
        return cls.of(history, fitter) if unfinished(history) else None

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

    def scores(self, trial: FrozenTrial, count: int) -> list[float]:
        """Each objective's score after the trial's first so many reports."""
        return [link.score(trial, count) for link in self.links]

    @cached_property
    def unfinished(self) -> list[int]:
        """The pruned and running trials whose ends can be predicted. Diverged ones are not."""
        placed = set(self.numbers.tolist()) - {self.without}
        return [
            trial.number
            for trial in unfinished(self.history)
            if trial.number in placed
            and not any(map(np.isnan, self.scores(trial, len(trial.intermediate_values))))
        ]

    @cached_property
    def surrogates(self) -> list[gp.Surrogate]:
        rows = [(trial.number, *row) for trial in self._trials() for row in self._rows(trial)]
        numbers, rungs, scores = map(list, zip(*rows, strict=True))
        x, count = self.points(numbers, rungs), len(self._complete) + len(self.unfinished)
        models, related = [], Related.of(self.history, self.fitter)
        for k, y in enumerate(np.array(scores).T):
            y, known = gp.finite(y), np.isfinite(y)
            y = np.maximum(y[known], y[known][~gp.hopeless(y[known])].min())
            model = self.fitter.auxiliary(f"curves {k}", x[known], y, count, _PRIOR)
            models.append(related.informing(k, model, x[known]) if related else model)
        return models

    def predicted_scores(self) -> tuple[Array, Array]:
        """Where the unfinished trials would end, and standard errors; NaN for the other trials.

        Both are by trial number. (n, objectives)
        """
        scores, errors = np.full((2, len(self.history.trials), len(self.links)), np.nan)
        for k, model in enumerate(self.surrogates if self.unfinished else ()):
            mean, sd = model.process.predict(self.points(self.unfinished))
            ends, nudged = model.warp.inverse(np.array([mean, mean + sd / 10]))
            scores[self.unfinished, k] = ends
            errors[self.unfinished, k] = _ERROR_SHARE * 10 * (nudged - ends)
        return scores, errors

    def log_ei(self, best: float, pending: Array, avoided: Array, margin: float) -> Acquisition:
        """LogEI of one objective at the last step. Pending trials are taken to end as predicted."""
        model, level = self.surrogates[0], float(self.surrogates[0].warp(np.array(best)))
        if len(pending):
            level = model.process.predict(_at_the_end(pending))[0].max(initial=level)
        process = model.process.observing(_at_the_end(np.vstack([pending, avoided])))
        return _AtTheEnd(Pointwise(process, LogEI(level + margin)))

    @cached_property
    def _results(self) -> Array:
        return self.history.outcomes.scores(len(self.history.trials))

    @cached_property
    def _complete(self) -> list[FrozenTrial]:
        finite = np.isfinite(self._results[self.numbers]).all(axis=1)
        return [self.history.trials[number] for number in self.numbers[finite].tolist()]

    def _trials(self) -> list[FrozenTrial]:
        complete = [trial.number for trial in self._complete]
        ranks = (-self._results[complete]).argsort(axis=0).argsort(axis=0).min(axis=1)
        best = {complete[k] for k in np.argsort(ranks, kind="stable")[: _MOST_TRIALS // 4]}
        latest = sorted({*complete, *self.unfinished} - best)[len(best) - _MOST_TRIALS :]
        return [self.history.trials[number] for number in sorted([*best, *latest])]

    def _rows(self, trial: FrozenTrial) -> list[tuple[int, list[float]]]:
        """A trial's scores at its last rung, and at every other one below."""
        rungs = self.horizon.rungs(trial, LOWEST_RUNG) if trial.intermediate_values else {}
        rows = []
        if trial.state is TrialState.COMPLETE:
            rows = [(0, self._results[trial.number].tolist())]
            rungs.pop(0, None)
        return rows + [(rung, self.scores(trial, rungs[rung])) for rung in list(rungs)[::-2]]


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
