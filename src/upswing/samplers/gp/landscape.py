"""A model of one quantity over a study's whole space, for importances and plots."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from upswing import acquisition as acq
from upswing import gp
from upswing.history import History
from upswing.numerics import Array
from upswing.numerics.boxes import Indices
from upswing.numerics.sequences import sobol
from upswing.numerics.threads import one_blas_thread
from upswing.samplers.gp.models import Modeller
from upswing.samplers.gp.results import Results
from upswing.samplers.stage import Stage

_FEWEST = 3
_SAMPLES = 1024
_Z = 1.959964
"""Of a 95% interval."""


class Band(NamedTuple):
    """Medians, with 95% intervals, in the quantity's own units."""

    estimate: Array
    low: Array
    high: Array


class Landscape:
    def __init__(self, stage: Stage, results: Results, sign: int) -> None:
        self.stage, self._sign, self._results = stage, sign, results

    @cached_property
    def _model(self) -> gp.Surrogate:
        with one_blas_thread:
            return Modeller(self.stage, self._results, {}).beliefs()[0].objectives[0]

    @classmethod
    def of(cls, history: History, values: Mapping[int, float], sign: int) -> "Landscape | None":
        """From the values by trial number. None until there are a few, and they differ."""
        if not any(history.branches):
            return None
        stage = Stage.whole(history)
        scores = gp.finite(sign * np.array([values.get(n, np.nan) for n in stage.numbers.tolist()]))
        feasible = np.array(
            [history.outcomes.is_feasible(history.trials[n]) for n in stage.numbers], bool
        )
        results = Results(
            stage.numbers, stage.x, scores[:, None], {}, feasible, stage.x[:0], stage.x[:0]
        )
        results = results.only(~np.isnan(scores))
        if len(results.x) < _FEWEST or not (results := results.without_hopeless(1)).vary():
            return None
        return cls(stage, results.thinned(favoured=0), sign)

    def total_effects(self) -> dict[str, float]:
        """For each parameter, the variance that is left when all the others are fixed.

        That is Jansen's estimator of Sobol's total index, as a share of the whole variance.
        """
        domain, names = self.stage.domain, list(self.stage.space)
        first, second = np.hsplit(sobol(_SAMPLES, 2 * len(names), np.random.default_rng(0)), 2)
        with one_blas_thread:
            model = Modeller(self.stage, self._results, {}).for_averages()
        base, effects = _medians(model, domain.spread(first)), {}
        for k, name in enumerate(names):
            changed = _medians(
                model, domain.spread(np.where(np.arange(len(names)) == k, second, first))
            )
            effects[name] = float(np.mean((changed - base) ** 2) / (2 * base.var() or 1.0))
        return effects

    def line(self, name: str, count: int) -> tuple[list[Any], Array]:
        """Up to so many values of a parameter, and their coordinates."""
        k, shares = list(self.stage.space).index(name), np.linspace(0, 1 - 1e-9, count)
        if self.stage.domain.categorical[k]:
            size = int(self.stage.space[name].size)
            shares = (np.arange(size) + 0.5) / size
        plain = acq.Domain([self.stage.domain.axes[k]])
        coordinates = np.array([*dict.fromkeys(plain.spread(shares[:, None]).ravel().tolist())])
        return [self.stage.value_of(name, u) for u in coordinates.tolist()], coordinates

    def through_best(self, coordinates: Mapping[str, Array]) -> Array:
        """The best point that has these parameters, with them replaced. (m, d)"""
        columns = [list(self.stage.space).index(name) for name in coordinates]
        x, fitted = self._results.x, self._model.process.fitted()
        merit = fitted - 1e6 * ~self._results.allowed
        if conditions := self.stage.domain.conditions:
            merit += 1e9 * conditions.active(x)[:, columns].sum(axis=1)
        points = np.tile(x[np.argmax(merit)], (len(next(iter(coordinates.values()))), 1))
        points[:, columns] = np.transpose(list(coordinates.values()))
        return points if conditions is None else conditions.settled(points)

    def band(self, x: Array) -> Band:
        """Of the quantity without its noise."""
        return self._band(*self._model.process.predict(x))

    def log_improvement(self, x: Array) -> Array:
        """LogEI over the best point, in the model's warped units."""
        process = self._model.process
        best = process.fitted().max(where=self._results.allowed, initial=process.targets.min())
        return acq.Pointwise(process, acq.LogEI(best)).value(x)

    def left_out(self) -> tuple[Indices, Array, Band]:
        """Trial numbers, their values, and what the trials with other settings predict for them.

        For a group g of replicates, the residuals are ``(K^-1)_gg^-1 (K^-1 y)_g``.
        """
        process = self._model.process
        alpha, (mean, sd) = (
            process.innovations @ process.whitener,
            np.empty((2, len(process.targets))),
        )
        groups = np.unique(self._results.x, axis=0, return_inverse=True)[1].ravel()
        for group in range(groups.max() + 1):
            part = process.whitener[:, rows := groups == group]
            covariance = np.linalg.inv(part.T @ part)
            mean[rows] = process.targets[rows] - covariance @ alpha[rows]
            sd[rows] = np.sqrt(covariance.diagonal())
        return self._results.numbers, self._sign * self._results.scores[:, 0], self._band(mean, sd)

    def _band(self, mean: Array, sd: Array) -> Band:
        targets = mean + np.outer([0, -_Z * self._sign, _Z * self._sign], sd)
        with np.errstate(over="ignore"):
            return Band(*self._sign * self._model.warp.inverse(targets))


def _medians(model: gp.Surrogate, x: Array) -> Array:
    """In units that keep their squares from overflowing."""
    process = model.process
    mean = process.kernel(x, process.columns) @ (process.innovations @ process.whitener)
    return replace(model.warp, origin=0.0, unit=1.0).inverse(process.prior_mean + mean)
