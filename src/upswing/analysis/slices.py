"""Slices through a study's model: along one or two parameters, with the others at their best."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from upswing import acquisition as acq
from upswing.constraints import Constraint
from upswing.constraints.formula import Comparison
from upswing.numerics import Array, Mask
from upswing.search_space.known_constraints import KnownConstraints
from upswing.surrogate import PredictiveInterval, StudyModel


@dataclass(frozen=True)
class Slices:
    """The slices of one metric, by its name.

    They keep to the known constraints. Under an equality, as in a mixture, the other parameters
    move as little as they must. Any other constraint leaves a gap.
    """

    model: StudyModel
    metric: str
    constraints: Sequence[Constraint] = ()
    centre: Array | None = None
    """The point (d,) that they pass through, if not the incumbent."""

    def line(self, name: str, count: int) -> tuple[list[Any], Array]:
        """Up to so many values of a parameter, and their coordinates."""
        encoder = self.model.encoder
        axis = encoder.domain.axes[list(encoder.space).index(name)]
        shares = np.linspace(0, 1 - 1e-9, count)
        if isinstance(axis, acq.Categories):
            shares = (np.arange(len(axis.codes)) + 0.5) / len(axis.codes)
        levels = acq.Domain([axis]).spread(shares[:, None]).ravel().tolist()
        coordinates = np.array([*dict.fromkeys(levels)])
        return [encoder.value_of(name, u) for u in coordinates.tolist()], coordinates

    def segments(self, name: str, count: int) -> list[tuple[list[Any], Array]]:
        """The unbroken parts of a `line` that are allowed, each as its values and its points."""
        values, coordinates = self.line(name, count)
        points = self.through_incumbent({name: coordinates})
        edges = np.flatnonzero(np.diff(self.allows(points), prepend=False, append=False))
        return [(values[start:stop], points[start:stop]) for start, stop in edges.reshape(-1, 2)]

    def through_incumbent(self, coordinates: Mapping[str, Array]) -> Array:
        """The best point that has these parameters, with them replaced. (m, d)"""
        encoder = self.model.encoder
        rows = self.model.data.rows
        activation = encoder.domain.activation
        columns = [list(encoder.space).index(name) for name in coordinates]
        # A row that has the parameters comes first, then a feasible one, and then the best.
        keys = [self._merits, rows.violations() == 0]
        if activation:
            keys.append(activation.active(rows.x)[:, columns].sum(axis=1))
        best = np.lexsort(-np.array(keys))[0]
        centre = rows.x[best] if self.centre is None else self.centre
        count = len(next(iter(coordinates.values())))
        points = encoder.under_the_conditions(np.tile(centre, (count, 1)))
        points[:, columns] = np.transpose(list(coordinates.values()))
        equalities = self._equalities(set(coordinates))
        if equalities:
            region = equalities.region(encoder.domain, 1, points[:0])
            frozen = np.isin(np.arange(points.shape[1]), columns)
            # A part that the best recipe lacks stays out of it, where that is possible.
            points = region.repair(points, frozen | (points == encoder.domain.bounds[0]))
            points = region.repair(points, frozen)
        return points if activation is None else activation.canonical(points)

    def allows(self, points: Array) -> Mask:
        """Which points (m, d) meet the known constraints."""
        encoder = self.model.encoder
        names = {name for constraint in self.constraints for name in constraint.names}
        columns = {name: k for k, name in enumerate(encoder.space) if name in names}
        settings = ({n: encoder.value_of(n, x[k]) for n, k in columns.items()} for x in points)
        return np.array([all(c.allows(each) for c in self._known) for each in settings], bool)

    def predict(self, x: Array) -> PredictiveInterval:
        return self.model.predict(self.metric, x)

    def log_improvement(self, x: Array) -> Array:
        """LogEI over the incumbent, in the model's warped units."""
        model = self.model.metric(self._objective)
        feasible = self.model.data.rows.violations() == 0
        merits = model.fitted_merits()[: len(feasible)]
        best = merits.max(where=feasible, initial=merits.min())
        return acq.Pointwise(model.process, model.gain(acq.LogEI, best)).value(x)

    @cached_property
    def _known(self) -> list[Constraint]:
        """A constraint on a parameter that no complete trial has says nothing about the model."""
        space = self.model.encoder.space.keys()
        return [c for c in self.constraints if not c.sums and c.names <= space]

    def _equalities(self, moved: set[str]) -> KnownConstraints | None:
        equalities = [
            c
            for c in self._known
            if isinstance(c.formula, Comparison) and c.formula.sign == "==" and not c.has_logic
        ]
        is_upset = any(c.names & moved for c in equalities)
        return KnownConstraints.of(equalities, self.model.encoder, ()) if is_upset else None

    @property
    def _objective(self) -> str:
        """An outcome is shown through the point that is best in the first objective."""
        data = self.model.data
        return self.metric if data.metric(self.metric).goal else data.objectives[0].name

    @cached_property
    def _merits(self) -> Array:
        """Each row's expected score or, where there are only limits, its chance of meeting them."""
        x = self.model.data.rows.x
        if self.model.data.has_only_limits:
            return self.model.chance_feasible(x)
        return self.model.metric(self._objective).fitted_merits()[: len(x)]
