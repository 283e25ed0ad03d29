"""What the model expects of given settings, in the user's units."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from upswing import gp
from upswing.distributions.base import naming
from upswing.history import History, Setting
from upswing.numerics import Array
from upswing.numerics.boxes import undominated
from upswing.numerics.threads import one_blas_thread
from upswing.samplers.gp.models import Modeller
from upswing.samplers.gp.results import Results
from upswing.samplers.stage import Stage

_FEWEST = 3
_BLOCK = 2048


class Estimate(NamedTuple):
    """The median of what a new measurement would give, and an interval for that measurement."""

    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class Prediction:
    params: dict[str, Any]
    values: list[Estimate]
    """One for each objective."""
    constraints: dict[str, Estimate]
    chance_feasible: float
    """That a new measurement would meet every constraint."""

    @property
    def value(self) -> Estimate:
        """The only objective's."""
        if len(self.values) > 1:
            raise RuntimeError("This study has several objectives; use values.")
        return self.values[0]


def predict(
    history: History, params: Iterable[Mapping[str, Any]], level: float
) -> list[Prediction]:
    rows = list(params)
    if not all(isinstance(row, Mapping) for row in rows):
        raise TypeError("predict takes a list of dicts, one for each setting.")
    by_branch: dict[frozenset[str], list[int]] = {}
    for k, row in enumerate(rows):
        by_branch.setdefault(frozenset(row), []).append(k)
    found: dict[int, Prediction] = {}
    for branch, places in by_branch.items():
        _check_branch(history, branch)
        if (oracle := _Oracle(history, branch, level)).belief is None:
            raise ValueError(f"Predictions need {_FEWEST} complete trials whose values differ.")
        found.update(zip(places, oracle.predict([rows[k] for k in places]), strict=True))
    return [found[k] for k in range(len(rows))]


def recommend(history: History, level: float) -> list[Prediction]:
    """The Pareto set, by estimate, of the tried settings that are likely to be feasible."""
    options: list[Prediction] = []
    for branch in sorted(filter(None, history.branches), key=sorted):
        options += _Oracle(history, branch, level).tried()
    if not options:
        raise ValueError("No feasible trials are completed yet.")
    signs = [direction.sign for direction in history.directions]
    scores = np.array([[value.estimate for value in each.values] for each in options]) * signs
    chances = np.array([each.chance_feasible for each in options])
    if not (chances >= 0.5).any():
        raise ValueError("No tried setting is likely to be feasible.")
    front = undominated(scores[None], chances[None] >= 0.5)[0]
    return [options[k] for k in np.argsort(-scores[:, 0]) if front[k]]


class _Oracle:
    """Models of one branch, fitted afresh. Nothing is logged, so asking changes no later trial."""

    def __init__(self, history: History, branch: frozenset[str], level: float) -> None:
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, not {level}.")
        self._history, self._z = history, special.ndtri(0.5 + level / 2)
        space = {n: c.distribution for n, c in history.columns.items() if n in branch}
        self._stage = Stage(history, space, {})
        self._results = results = Results.of(history, self._stage)
        self.belief = None
        if len(results.x) >= _FEWEST and results.vary():
            with one_blas_thread():
                self.belief = Modeller(self._stage, {}).belief(results)

    def predict(self, rows: Sequence[Mapping[str, Any]]) -> list[Prediction]:
        settings = [self._settings(row) for row in rows]
        x = np.array([self._stage.encode(each) for each in settings])
        return self._at(x, [{name: s.value for name, s in each.items()} for each in settings])

    def tried(self) -> list[Prediction]:
        """The branch's distinct settings. With too few for a model, their results stand as seen."""
        results, history = self._results, self._history
        trials = [history.trials[number] for number in results.numbers]
        wanted = history.outcomes.slacks(0).keys()
        rows = {
            results.x[k].tobytes(): k
            for k, trial in enumerate(trials)
            if trial.params.keys() == self._stage.space.keys()
            and trial.constraints.keys() >= wanted
            and results.allowed[k]
        }.values()
        if self.belief is not None and rows:
            return self._at(results.x[list(rows)], [dict(trials[k].params) for k in rows])
        return [
            Prediction(
                dict(trial.params),
                [Estimate(value, -np.inf, np.inf) for value in trial.values or ()],
                {key: Estimate(value, -np.inf, np.inf) for key, value in trial.constraints.items()},
                float(all(value <= 0 for value in trial.constraints.values())),
            )
            for trial in (trials[k] for k in rows)
        ]

    def _settings(self, row: Mapping[str, Any]) -> dict[str, Setting]:
        settings = {}
        for name, distribution in self._stage.space.items():
            with naming(name):
                settings[name] = Setting(distribution.cast(row[name]), distribution)
        return settings

    def _at(self, x: Array, params: Sequence[dict[str, Any]]) -> list[Prediction]:
        assert self.belief is not None
        directions, known = self._history.directions, self._history.known_constraints
        pairs = zip(self.belief.objectives, directions, strict=True)
        values = [self._estimates(model, *_measurement(model, x), way.sign) for model, way in pairs]
        chance = np.array([all(c.allows(each) for c in known) for each in params], float)
        constraints = {}
        for (key, model), gate in zip(
            self.belief.constraints.items(), self.belief.gates, strict=True
        ):
            mean, sd = _measurement(model, x)
            constraints[key] = self._estimates(model, mean, sd, sign=-1)
            chance *= special.ndtr((mean - gate.level) / sd)
        return [
            Prediction(
                each,
                [column[k] for column in values],
                {key: column[k] for key, column in constraints.items()},
                float(chance[k]),
            )
            for k, each in enumerate(params)
        ]

    def _estimates(self, model: gp.Surrogate, mean: Array, sd: Array, sign: int) -> list[Estimate]:
        targets = mean[:, None] + sd[:, None] * [0, -sign * self._z, sign * self._z]
        return [Estimate(*row) for row in (sign * model.warp.inverse(targets)).tolist()]


def _measurement(model: gp.Surrogate, x: Array) -> tuple[Array, Array]:
    """The mean and standard deviation of a new warped value, noise included."""
    mean, sd = np.hstack(
        [model.process.predict(x[k : k + _BLOCK]) for k in range(0, len(x), _BLOCK)]
    )
    return mean, np.sqrt(sd**2 + model.process.noise)


def _check_branch(history: History, names: frozenset[str]) -> None:
    if not history.branches:
        raise ValueError("No trials are completed yet.")
    if names not in history.branches or not names:
        nearest = min(history.branches, key=lambda branch: (len(branch ^ names), sorted(branch)))
        raise ValueError(
            f"No complete trial has just these parameters. Missing: {sorted(nearest - names)}; "
            f"unknown: {sorted(names - nearest, key=str)}."
        )
