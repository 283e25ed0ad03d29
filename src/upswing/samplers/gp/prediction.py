"""What the model expects of given settings, in the user's units."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import special

from upswing import gp
from upswing.distributions.base import naming
from upswing.history import History, Setting
from upswing.numerics import Array
from upswing.numerics.boxes import undominated
from upswing.numerics.threads import one_blas_thread
from upswing.samplers.estimates import Estimate, Prediction
from upswing.samplers.gp.models import Modeller
from upswing.samplers.gp.results import Results
from upswing.samplers.stage import Stage

_FEWEST = 3
_BLOCK = 2048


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
        # One hopeless value is a glitch. More are a part of the function, and must be predicted.
        if (oracle := _Oracle(history, branch, level, outliers=1)).belief is None:
            raise ValueError(f"Predictions need {_FEWEST} complete trials whose values differ.")
        found.update(zip(places, oracle.predict([rows[k] for k in places]), strict=True))
    return [found[k] for k in range(len(rows))]


def recommend(history: History, level: float) -> list[Prediction]:
    """The Pareto set, by estimate, of the feasible settings that are likely to be so again."""
    options: list[Prediction] = []
    for branch in sorted(filter(None, history.branches), key=sorted):
        options += _Oracle(history, branch, level, outliers=np.inf).tried()
    if not options:
        raise ValueError("No feasible trials are completed yet.")
    signs = [direction.sign for direction in history.directions]
    scores = np.array([[value.estimate for value in each.values] for each in options]) * signs
    chances = np.array([each.chance_feasible for each in options])
    front = undominated(scores[None], chances[None] >= min(0.5, chances.max()))[0]
    return [options[k] for k in np.argsort(-scores[:, 0]) if front[k]]


class _Oracle:
    """Models of one branch, fitted afresh. Nothing is logged, so asking changes no later trial."""

    def __init__(
        self, history: History, branch: frozenset[str], level: float, outliers: float
    ) -> None:
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, not {level}.")
        self._history, self._level = history, level
        space = {n: c.distribution for n, c in history.columns.items() if n in branch}
        self._stage = Stage(history, space, {})
        self._results = results = Results.measured(history, self._stage).without_hopeless(outliers)
        self.belief = None
        if len(results.x) >= _FEWEST and results.vary():
            with one_blas_thread:
                # Favouring the best trials would favour the lucky ones, and bias the estimates.
                self.belief = Modeller(self._stage, results.thinned(favoured=0), {}).beliefs()[0]

    def predict(self, rows: Sequence[Mapping[str, Any]]) -> list[Prediction]:
        settings = [self._settings(row) for row in rows]
        x = np.array([self._stage.encode(each) for each in settings])
        return self._at(x, [{name: s.value for name, s in each.items()} for each in settings])

    def tried(self) -> list[Prediction]:
        """The branch's feasible settings. With too few for a model, they stand as seen."""
        results, history = self._results, self._history
        trials = [history.trials[number] for number in results.numbers]
        wanted, violation = history.outcomes.slacks(0).keys(), results.violation()
        rows = {
            results.x[k].tobytes(): k
            for k, trial in enumerate(trials)
            if trial.params.keys() == self._stage.space.keys()
            and trial.constraints.keys() >= wanted
            and violation[k] == 0
            and all(d.spans(trial.params[n]) for n, d in history.space.items() if n in trial.params)
        }.values()
        if self.belief is not None and rows:
            return self._at(results.x[list(rows)], [dict(trials[k].params) for k in rows])
        return [
            Prediction(
                dict(trial.params),
                [Estimate(value, -np.inf, np.inf) for value in trial.values or ()],
                {key: Estimate(value, -np.inf, np.inf) for key, value in trial.constraints.items()},
                chance_feasible=1.0,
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
        values = [_Measurement.of(m, x).estimates(self._level, way.sign) for m, way in pairs]
        chance = np.array([all(c.allows(each) for c in known) for each in params], float)
        constraints = {}
        for key, model in self.belief.constraints.items():
            slack = _Measurement.of(model, x)
            constraints[key] = slack.estimates(self._level, sign=-1)
            chance *= slack.chance_above(model.level)
        return [
            Prediction(
                each,
                [column[k] for column in values],
                {key: column[k] for key, column in constraints.items()},
                float(chance[k]),
            )
            for k, each in enumerate(params)
        ]


@dataclass(frozen=True)
class _Measurement:
    """New warped values, noise included, as Student distributions.

    The hyperparameters were fitted to the same data, which makes a plain normal too sure of itself.
    As in regression, each costs a degree of freedom.
    """

    warp: gp.Warp
    centre: Array
    scale: Array
    freedom: float

    @classmethod
    def of(cls, model: gp.Surrogate, x: Array) -> Self:
        process = model.process
        mean, sd = np.hstack([process.predict(x[k : k + _BLOCK]) for k in range(0, len(x), _BLOCK)])
        count = len(process.targets)
        freedom = max(count - x.shape[1] - 5, count / 2)
        return cls(model.warp, mean, np.sqrt((sd**2 + process.noise) * count / freedom), freedom)

    def estimates(self, level: float, sign: int) -> list[Estimate]:
        reach = sign * special.stdtrit(self.freedom, 0.5 + level / 2)
        targets = self.centre[:, None] + np.outer(self.scale, [0, -reach, reach])
        with np.errstate(over="ignore"):
            return [Estimate(*row) for row in (sign * self.warp.inverse(targets)).tolist()]

    def chance_above(self, level: float) -> Array:
        return np.asarray(special.stdtr(self.freedom, (self.centre - level) / self.scale), float)


def _check_branch(history: History, names: frozenset[str]) -> None:
    if not history.branches:
        raise ValueError("No trials are completed yet.")
    if names not in history.branches or not names:
        nearest = min(history.branches, key=lambda branch: (len(branch ^ names), sorted(branch)))
        raise ValueError(
            f"No complete trial has just these parameters. Missing: {sorted(nearest - names)}; "
            f"unknown: {sorted(names - nearest, key=str)}."
        )
