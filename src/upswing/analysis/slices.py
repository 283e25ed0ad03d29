"""Slices through a study's model: along one or two parameters, with the others at their best."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from upswing import acquisition as acq
from upswing.numerics import Array
from upswing.surrogate import PredictiveInterval, StudyModel


@dataclass(frozen=True)
class Slices:
    """The slices of one objective."""

    model: StudyModel
    objective: int = 0

    def line(self, name: str, count: int) -> tuple[list[Any], Array]:
        """Up to so many values of a parameter, and their coordinates."""
        encoder = self.model.encoder
        k, shares = list(encoder.space).index(name), np.linspace(0, 1 - 1e-9, count)
        if isinstance(axis := encoder.domain.axes[k], acq.Categories):
            shares = (np.arange(len(axis.codes)) + 0.5) / len(axis.codes)
        levels = acq.Domain([axis]).spread(shares[:, None]).ravel().tolist()
        coordinates = np.array([*dict.fromkeys(levels)])
        return [encoder.value_of(name, u) for u in coordinates.tolist()], coordinates

    def through_incumbent(self, coordinates: Mapping[str, Array]) -> Array:
        """The best point that has these parameters, with them replaced. (m, d)"""
        encoder, rows = self.model.encoder, self.model.data.rows
        columns = [list(encoder.space).index(name) for name in coordinates]
        merit = self._fitted() - 1e6 * (rows.violations() > 0)
        if conditions := encoder.domain.conditions:
            merit += 1e9 * conditions.active(rows.x)[:, columns].sum(axis=1)
        points = np.tile(rows.x[np.argmax(merit)], (len(next(iter(coordinates.values()))), 1))
        points[:, columns] = np.transpose(list(coordinates.values()))
        return points if conditions is None else conditions.canonical(points)

    def predict(self, x: Array) -> PredictiveInterval:
        return self.model.predict(self.objective, x)

    def log_improvement(self, x: Array) -> Array:
        """LogEI over the incumbent, in the model's warped units."""
        feasible, parts = self.model.data.rows.violations() == 0, []
        for member in self.model.ensemble(self.objective):
            fitted = member.process.fitted()[: len(feasible)]
            best = fitted.max(where=feasible, initial=fitted.min())
            parts.append(acq.Pointwise(member.process, acq.LogEI(best)))
        return acq.average(parts).value(x)

    def _fitted(self) -> Array:
        fitted = [member.process.fitted() for member in self.model.ensemble(self.objective)]
        return np.mean(fitted, axis=0)[: len(self.model.data.rows.x)]
