"""The model of learning curves, which predicts where a pruned or running trial would end."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from upswing import gp
from upswing.acquisition import Acquisition, LogEI, Pointwise
from upswing.history import FrozenTrial, History, TrialState, ranking
from upswing.history.rungs import LOWER_RUNGS
from upswing.numerics import Array, Indices
from upswing.numerics.thinning import thinned
from upswing.surrogate.fitting import ModelFitter, Recipe
from upswing.surrogate.methods import Beliefs
from upswing.surrogate.metric_model import MetricModel
from upswing.surrogate.predictive import Predictive
from upswing.surrogate.related import Related
from upswing.surrogate.reports import Reports, unfinished
from upswing.surrogate.training_data import Observed

_HALVINGS_PER_UNIT = 5.0
_MOST_TRIALS = 160
_DOUBT = 0.6
"""The standard error of a predicted change, as a share of it."""
_BELIEFS = Beliefs(noise=(1e-4, 1.0))


@dataclass(frozen=True)
class CurveModel:
    """For each objective, one GP over the parameters and the log of the share of steps done."""

    reports: Reports
    fitter: ModelFitter
    related: Related | None
    refit: bool | None = None
    """Overrules the schedule of fits."""

    @classmethod
    def of(
        cls,
        reports: Reports,
        fitter: ModelFitter,
        related: Related | None,
        refit: bool | None = None,
    ) -> Self | None:
        """None while no complete trial has a place in the fitter's space."""
        model = cls(reports, fitter, related, refit)
        return model if len(model._complete) else None

    @property
    def history(self) -> History:
        return self.reports.history

    @property
    def numbers(self) -> Indices:
        return self.fitter.encoder.numbers

    def points(self, numbers: Indices | Sequence[int], shares: Sequence[float] | float) -> Array:
        """These trials' settings, after these shares of their steps."""
        return _after(self.fitter.encoder.x[self.numbers.searchsorted(numbers)], shares)

    @cached_property
    def unfinished(self) -> list[int]:
        """The pruned and running trials whose ends can be predicted. Diverged ones are not."""
        placed = set(self.numbers.tolist())
        return [
            trial.number
            for trial in unfinished(self.history)
            if trial.number in placed
            and not self.reports.has_diverged(trial)
            and not any(map(math.isnan, self.reports.values(trial)))
        ]

    @cached_property
    def models(self) -> list[MetricModel]:
        """The GP of each objective."""
        rows = [(trial.number, *row) for trial in self._trials() for row in self._rows(trial)]
        numbers, shares, columns = zip(*rows, strict=True)
        x = self.points(numbers, shares)
        # The schedule goes by trials, of which each gives several rows.
        omitted = len(self._complete) + len(self.unfinished) - len(x)
        models = []
        for link, values in zip(self.reports.links, np.array(columns).T, strict=True):
            objective = link.objective
            if objective.target is None:
                scores = gp.finite(objective.score(values))
                values = objective.value(np.maximum(scores, scores[~gp.hopeless(scores)].min()))
            recipe = Recipe(
                f"curves {objective.name}", beliefs=_BELIEFS, omitted=omitted, refit=self.refit
            )
            model = MetricModel.fit(self.fitter, recipe, objective, Observed.exactly(x, values))
            models.append(self.related.informing(model)[0] if self.related else model)
        return models

    def ends(self, numbers: list[int]) -> list[Predictive]:
        """Where these trials would end, in each objective.

        The GP learns what is still to be gained from the runs that went on, which are the good
        ones. So an end is less sure, the more it differs from where the trial stands.
        """
        latest = np.array([self.reports.values(self.history.trials[n]) for n in numbers])
        ends = []
        for model, values in zip(self.models, latest.T, strict=True):
            end = Predictive.at(model, self.points(numbers, 1))
            doubt = _DOUBT * (end.mean - model.levels(values))
            ends.append(replace(end, sd=np.hypot(end.sd, doubt)))
        return ends

    def log_ei(self, rivals: Array, share: float, avoided: Array, margin: float) -> Acquisition:
        """LogEI of one objective after this share of the steps, over the best of some points."""
        [model] = self.models
        level = float(model.merits(_after(rivals, share)).max())
        process = model.process.observing(_after(avoided, share))
        return _After(Pointwise(process, model.gain(LogEI, level + margin)), share)

    @cached_property
    def _complete(self) -> Indices:
        """The trials that have a finite result in each objective."""
        return self.numbers[np.isfinite(self.history.outcomes.scores()[self.numbers]).all(axis=1)]

    def _trials(self) -> list[FrozenTrial]:
        """Those that it learns from. Of a setting's trials, that is the latest with reports."""
        numbers = np.union1d(self._complete, self.unfinished).astype(int)
        reruns = self.history.roster.reruns
        numbers = np.setdiff1d(numbers, [reruns[n] for n in numbers.tolist() if n in reruns])
        if len(numbers) > _MOST_TRIALS:
            scores = self.history.outcomes.scores()[numbers]
            ranked = ranking.ranked(scores, np.where(np.isin(numbers, self._complete), 0.0, 1.0))
            numbers = numbers[thinned(len(numbers), _MOST_TRIALS, ranked)]
        return [self.history.trials[number] for number in numbers.tolist()]

    def _rows(self, trial: FrozenTrial) -> list[tuple[float, list[float]]]:
        """A trial's values where it stands, and at each rung that lies well before that.

        A run that was still speeding up at a rung had not shown what it can do.
        """
        reports = self.reports
        if trial.state is TrialState.COMPLETE:
            rows = [(1.0, trial.values or [])]
        else:
            rows = [(reports.horizon.share(trial), reports.values(trial))]
        for rung in LOWER_RUNGS if trial.intermediate_values else ():
            if 2 * rung <= rows[0][0] and not reports.pace(trial, rung).any():
                share = reports.passed(trial, rung)
                rows.append((share, reports.values(trial, share)))
        rows = [row for row in rows if row[0] >= reports.misleading]
        return [(share, values) for share, values in rows if not any(map(math.isnan, values))]


@dataclass(frozen=True)
class _After(Acquisition):
    """An acquisition over the parameters and the share of the steps, with that share fixed."""

    whole: Acquisition
    share: float
    logarithmic = True

    def value(self, x: Array) -> Array:
        return self.whole.value(_after(x, self.share))

    def value_and_grad(self, x: Array) -> tuple[Array, Array]:
        value, gradient = self.whole.value_and_grad(_after(x, self.share))
        return value, np.ascontiguousarray(gradient[:, :-1])


def _after(x: Array, shares: Sequence[float] | float) -> Array:
    """The points with one more coordinate, for the share of the steps."""
    return np.column_stack([x, np.broadcast_to(np.log2(shares), len(x)) / _HALVINGS_PER_UNIT])
