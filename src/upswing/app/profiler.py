"""The profiler: what a study's model expects at a setting, and around it, within the rules."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from upswing.acquisition import Region
from upswing.analysis.slices import Slices
from upswing.campaign.fidelity import top_of
from upswing.exceptions import CampaignError
from upswing.history import TrialState
from upswing.numerics import Array
from upswing.report.contents import Contents, Json, cell
from upswing.search_space.known_constraints import KnownConstraints
from upswing.study import Snapshot
from upswing.visualization import charts
from upswing.visualization.quantity import Quantity

_POINTS = 25
_STOPS = 40
"""At how many places on its way a slider is tried, if it cannot go as far as it was drawn."""


@dataclass(frozen=True)
class _Through(Slices):
    """Slices through any point. Whatever is not moved or held makes room, as far as it must."""

    held: list[int] = field(kw_only=True)

    def through_incumbent(self, coordinates: Mapping[str, Array]) -> Array:
        encoder = self.model.encoder
        columns = [list(encoder.space).index(name) for name in coordinates]
        moves = np.transpose(list(coordinates.values()))
        points = np.tile(np.asarray(self.centre), (len(moves), 1))
        points[:, columns] = moves
        points = encoder.domain.snap(points)
        region = self.region
        if region is None:
            return points
        frozen = np.isin(np.arange(points.shape[1]), [*columns, *self.held])
        # A part that the recipe lacks stays out of it, where that is possible.
        for kept in (
            frozen | (points == encoder.domain.bounds[0]),
            np.tile(frozen, (len(points), 1)),
        ):
            broken = ~region.holds(points)
            if broken.any():
                points[broken] = region.repair(points[broken], kept[broken])
        return points

    def allows(self, points: Array) -> Any:
        return np.ones(len(points), bool) if self.region is None else self.region.holds(points)

    @cached_property
    def region(self) -> Region | None:
        encoder = self.model.encoder
        known = KnownConstraints.of(self._known, encoder, ())
        return known.region(encoder.domain, 1, encoder.x[:0]) if known else None


class Profiler:
    """A setting of a study. Its choices go by the texts that the page has for them.

    Args:
        study: The study.
        at: The setting. What it lacks is as in the recommended one.
        held: The parameters that must not make room for another. Choices never do.
    """

    def __init__(self, study: Snapshot, at: Mapping[str, Any], held: list[str]) -> None:
        model = study.model()
        if model is None:
            raise CampaignError("A model needs three experiments whose results differ.")
        self._study = study
        self._model = model
        self._encoder = model.encoder
        self._contents = Contents(study, is_local=True)
        choices = [name for name, axis in self._contents.axes.items() if axis.choices]
        self._held = self._encoder.columns([*held, *choices, *study.problem.unchosen])
        is_whole = frozenset(at) in study.history.branches
        setting = {} if is_whole else self._start()
        setting |= {name: self._value(name, value) for name, value in at.items()}
        self._point = self._encoder.domain.snap(self._encoder.encode([setting]))[0]

    def move(self, name: str, value: Any) -> bool:
        """Move one parameter as far towards a value as the rules allow. False if they stop it."""
        value = self._value(name, value)
        [column] = self._encoder.columns([name])
        wanted = self._encoder.encode([self._setting(self._point) | {name: value}])[0, column]
        slices = self._slices(self._model.metrics[0].name)
        ways = [np.array([wanted])]
        if not self._contents.axes[name].choices:
            ways.append(np.linspace(wanted, self._point[column], _STOPS))
        for way in ways:
            points = slices.through_incumbent({name: way})
            allowed = points[slices.allows(points)]
            if len(allowed):
                self._point = allowed[0]
                return way is ways[0]
        return False

    def expected(self) -> Json:
        """The setting, each result's estimate and interval there, and the chance feasible."""
        setting = self._setting(self._point)
        [prediction] = self._study.predict([setting])
        estimates = [prediction.metrics.get(metric.name) for metric in self._contents.results]
        return {
            "at": {name: self._contents.setting(name, value) for name, value in setting.items()},
            "values": [each and list(map(cell, each)) for each in estimates],
            "chance": prediction.chance_feasible if self._study.problem.limited else None,
        }

    def sliders(self) -> list[Json]:
        """For each parameter, its values and how each result would go as it is moved."""
        slices = self._slices(self._model.metrics[0].name)
        modelled = [metric.name for metric in self._model.metrics]
        active = self._setting(self._point)
        sliders = []
        for name, distribution in self._encoder.space.items():
            if name in top_of(self._study.problem) or name not in active or distribution.single():
                continue
            values, coordinates = slices.line(name, _POINTS)
            points = slices.through_incumbent({name: coordinates})
            curves = [
                np.transpose(self._model.predict(m.name, points)) if m.name in modelled else None
                for m in self._contents.results
            ]
            slider = {
                key: getattr(distribution, key, None) for key in ("low", "high", "step", "log")
            }
            slider |= {
                "name": name,
                "values": [self._contents.setting(name, value) for value in values],
                "allowed": slices.allows(points).tolist(),
                "curves": [None if each is None else each.tolist() for each in curves],
            }
            sliders.append(slider)
        return sliders

    def contour(self, result: str, x: str, y: str) -> Json:
        """One result over two parameters, with the others as they are here."""
        if result not in [metric.name for metric in self._model.metrics]:
            raise CampaignError(f"There is no model of {result!r} yet.")
        if x == y or not self._encoder.space.keys() >= {x, y}:
            raise CampaignError("A contour needs two different settings.")
        quantity = Quantity.of_metric(self._study, self._study.problem.metric(result)).thinned(1000)
        axes = self._contents.axes
        return charts.contour(quantity, self._slices(result), axes[x], axes[y]).plain()

    def _slices(self, metric: str) -> _Through:
        known = self._study.history.known_constraints
        return _Through(self._model, metric, known, self._point, held=self._held)

    def _start(self) -> dict[str, Any]:
        """The recommended setting or, while none is feasible, the latest."""
        with suppress(ValueError):
            return dict(self._study.recommendations(given=self._study.latest_conditions)[0].params)
        return dict(self._study.get_trials(False, [TrialState.COMPLETE])[-1].params)

    def _value(self, name: str, shown: Any) -> Any:
        if name not in self._encoder.space:
            raise CampaignError(f"There is no setting {name!r}.")
        axis = self._contents.axes[name]
        return dict(zip(axis.labels, axis.choices.values(), strict=True)).get(shown, shown)

    def _setting(self, point: Array) -> dict[str, Any]:
        decoded = {**self._encoder.pinned, **self._encoder.decode(point)}
        return {name: decoded[name].value for name in self._encoder.space if name in decoded}
