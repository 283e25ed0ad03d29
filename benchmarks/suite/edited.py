"""Studies that are edited while they run, and objectives that misbehave."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ioh
import numpy as np

from benchmarks.suite.tables import Objective


class BugError(Exception):
    """A fault in the objective's own code, which the study catches."""


class Instance:
    """One seed of a problem: a BBOB function, its optimum in the unit cube, and a ranking."""

    def __init__(self, problem: "Edited", seed: int) -> None:
        self.seed, self.edit, self.dimension = seed, problem.edit, problem.dimension
        self.rng = np.random.default_rng([problem.bbob, seed])
        self.optimum = self.rng.uniform(0.15, 0.85, self.dimension)
        self.ranks = self.rng.permutation(self.dimension + 1)
        """A rank for each choice of a parameter, from 0 for the best."""
        self._function = ioh.get_problem(problem.bbob, instance=seed + 1, dimension=self.dimension)
        self._median = np.median([self._regret(x) for x in self.rng.random((101, self.dimension))])

    def _regret(self, x: Any) -> float:
        best = self._function.optimum
        return self._function(best.x + 10 * (np.asarray(x) - self.optimum)) - best.y

    def loss(self, x: Any) -> float:
        """It is 0 at the optimum and 1 at the median point, and has no long tail."""
        return math.log2(1 + self._regret(x) / self._median)

    def floats(self, trial: Any, start: int = 0) -> list[float]:
        return [trial.suggest_float(f"x{i}", 0, 1) for i in range(start, self.dimension)]

    def is_edited(self, trial: Any) -> bool:
        return trial.number >= self.edit


def _choice(trial: Any, name: str, choices: list[str]) -> str:
    """Optuna refuses other choices under the same name, so there each list has its own name."""
    if type(trial).__module__.startswith("optuna"):
        name = f"{name} of {', '.join(choices)}"
    return trial.suggest_categorical(name, choices)


def narrowed_range(trial: Any, case: Instance) -> float:
    """The edit cuts the optimum out of one range."""
    low, high, best = 0.0, 1.0, case.optimum[0]
    if case.is_edited(trial):
        low, high = (best + 0.25, high) if best < 0.5 else (low, best - 0.25)
    return case.loss([trial.suggest_float("x0", low, high), *case.floats(trial, 1)])


def retired_choice(trial: Any, case: Instance) -> float:
    """The edit takes away the best choice. Each choice moves the optimum a little."""
    ranks = {f"c{k}": rank for k, rank in enumerate(case.ranks) if rank >= case.is_edited(trial)}
    rank = ranks[_choice(trial, "method", list(ranks))]
    return 0.2 * rank + case.loss(np.add(case.floats(trial), 0.1 * math.sin(2 * rank)))


def added_parameter(trial: Any, case: Instance) -> float:
    """A poorly chosen constant becomes a parameter."""
    first = trial.suggest_float("x0", 0, 1) if case.is_edited(trial) else _poor_value(case)
    return case.loss([first, *case.floats(trial, 1)])


def removed_parameter(trial: Any, case: Instance) -> float:
    """A parameter becomes a constant, away from its best value."""
    first = _poor_value(case) if case.is_edited(trial) else trial.suggest_float("x0", 0, 1)
    return case.loss([first, *case.floats(trial, 1)])


def _poor_value(case: Instance) -> float:
    return case.optimum[0] + math.copysign(0.3, 0.5 - case.optimum[0])


def fixed_bug(trial: Any, case: Instance) -> float:
    """The best choice raises an error until the edit."""
    ranks = {f"c{k}": rank for k, rank in enumerate(case.ranks)}
    rank, x = ranks[trial.suggest_categorical("method", list(ranks))], case.floats(trial)
    if rank == 0 and not case.is_edited(trial):
        raise BugError
    return 0.2 * rank + case.loss(x)


def dependent_range(trial: Any, case: Instance) -> float:
    """One range starts at the first parameter or, for odd seeds, ends there."""
    first = trial.suggest_float("x0", 0, 1)
    second = trial.suggest_float("x1", *((0, first) if case.seed % 2 else (first, 1)))
    # The pair is swapped if need be, so that the optimum can be reached.
    swap = (case.optimum[0] > case.optimum[1]) != case.seed % 2
    return case.loss([*((second, first) if swap else (first, second)), *case.floats(trial, 2)])


def dependent_choices(trial: Any, case: Instance) -> float:
    """Each family has its own list of models."""
    count = len(case.ranks)
    floors = np.random.default_rng([case.seed, count]).permutation(3 * count).reshape(3, count)
    family = trial.suggest_categorical("family", ["a", "b", "c"])
    model = _choice(trial, "model", [f"{family}{k}" for k in range(count)])
    return floors["abc".index(family), int(model[1:])] / floors.size + case.loss(case.floats(trial))


def flat_branch(trial: Any, case: Instance) -> float:
    """One branch ignores its parameter, and beats nine in ten points of the other."""
    if trial.suggest_categorical("method", ["baseline", "model"]) == "model":
        return case.loss(case.floats(trial))
    trial.suggest_float("idle", 0, 1)
    points = np.random.default_rng(case.seed).random((31, case.dimension))
    return sorted(map(case.loss, points))[3]


def wide_range(trial: Any, case: Instance) -> float:
    """A linear range over several decades, best near its low end or, for odd seeds, its high."""
    decades = case.dimension + 2
    width = 10.0**decades
    value = trial.suggest_float("x0", 1, width)
    distance = width + 1 - value if case.seed % 2 else value
    # The optimum lies two to three decades short of the far end.
    first = case.optimum[0] + (math.log10(distance / width) + 2 + case.optimum[0]) / decades
    return case.loss([first, *case.floats(trial, 1)])


def divergence(trial: Any, case: Instance) -> float:
    """At random, one trial in 2 + dimension ends at about ten times the usual loss."""
    loss, (luck, size) = 0.3 + case.loss(case.floats(trial)), case.rng.random(2)
    return 8 + 10 * size if luck < 1 / (2 + case.dimension) else loss


def fine_grid(trial: Any, case: Instance) -> float:
    """Decimal steps, which floats do not hold exactly."""
    steps = [(0.05, 0.1, 0.02)[i % 3] for i in range(case.dimension)]
    return case.loss([trial.suggest_float(f"x{i}", 3, 4, step=s) - 3 for i, s in enumerate(steps)])


@dataclass(frozen=True)
class Edited:
    """One of the troubles above, on a BBOB function. Only trials after the edit are scored."""

    trouble: Callable[[Any, Instance], float]
    bbob: int
    dimension: int
    budget: int
    edit: int = 0
    """The number of trials before the edit, if there is one."""
    kind = "edited"

    @property
    def name(self) -> str:
        return f"{self.trouble.__name__}_f{self.bbob:02}_d{self.dimension}"

    def objective(self, seed: int, data: Path) -> Objective:
        case = Instance(self, seed)
        return lambda trial: float(self.trouble(trial, case))
