"""BBOB functions, plain or with a trouble of real objectives, a tree of bowls, and fronts."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ioh
import numpy as np

from benchmarks.paper import problems
from benchmarks.suite.tables import Objective


@dataclass(frozen=True)
class Bbob:
    """Each seed gets its own instance, and so its own optimum. The kinds other than BBOB are:

    - bound: half of the ranges end at the optimum.
    - useless: there are twice as many parameters again, with no effect.
    - mixed: a third of the parameters are integers, and a third are shuffled choices.
    - noise: each value is multiplied by log-normal noise of 30%.
    - plateaus: values are rounded up to a power of the square root of 2.
    - crashes: trials fail beyond a plane that passes near the optimum.
    """

    function: int
    dimension: int = 6
    kind: str = "BBOB"
    budget: int = 100

    @property
    def name(self) -> str:
        return f"{self.kind.lower()}_f{self.function:02}_d{self.dimension}"

    def objective(self, seed: int, data: Path) -> Objective:
        problem = ioh.get_problem(self.function, instance=seed + 1, dimension=self.dimension)
        best, rng = np.array(problem.optimum.x), np.random.default_rng(seed)
        levels = rng.permutation(np.arange(-4, 5, 2)).tolist()
        outward = np.sign(best[:2]) / math.sqrt(2)

        def coordinate(trial: Any, i: int) -> float:
            if self.kind == "mixed" and i % 3 == 1:
                return trial.suggest_int(f"x{i}", -10, 10) / 2
            if self.kind == "mixed" and i % 3 == 2:
                return trial.suggest_categorical(f"x{i}", levels)
            if self.kind == "bound" and i % 2:
                return trial.suggest_float(f"x{i}", *sorted([best[i], math.copysign(5, -best[i])]))
            return trial.suggest_float(f"x{i}", -5, 5)

        def loss(trial: Any) -> float:
            count = self.dimension * (3 if self.kind == "useless" else 1)
            x = np.array([coordinate(trial, i) for i in range(count)], float)[: self.dimension]
            regret = float(problem(x) - problem.optimum.y)
            if self.kind == "noise":
                trial.set_user_attr("truth", regret)
                return regret * rng.lognormal(0, 0.3)
            if self.kind == "plateaus":
                return 2 ** (math.ceil(2 * math.log2(regret + 1e-9)) / 2)
            crashed = self.kind == "crashes" and (x - best)[:2] @ outward > 0.2
            return math.nan if crashed else regret

        return loss


@dataclass(frozen=True)
class Tree:
    """Binary choices lead to leaves of different depth, each a bowl, over shared parameters."""

    depth: int
    own: int
    shared: int
    budget: int = 80
    kind = "conditional"

    @property
    def name(self) -> str:
        return f"tree_{2**self.depth}_leaves"

    def objective(self, seed: int, data: Path) -> Objective:
        rng, leaves = np.random.default_rng(seed), 2**self.depth
        floors = rng.permutation(leaves) * 0.4 / leaves
        centres = rng.uniform(0.1, 0.9, (leaves + 1, max(self.own, self.shared)))

        def bowl(trial: Any, prefix: str, count: int, centre: np.ndarray) -> float:
            x = [trial.suggest_float(f"{prefix}{i}", 0, 1) for i in range(count)]
            return float(((x - centre[:count]) ** 2).sum())

        def loss(trial: Any) -> float:
            path = ""
            for _ in range(self.depth):
                path += trial.suggest_categorical(f"turn{path}", ["0", "1"])
            leaf = int(path, 2)
            own = 2 * bowl(trial, f"leaf{path}_", self.own, centres[leaf])
            return floors[leaf] + own + bowl(trial, "shared", self.shared, centres[-1])

        return loss


@dataclass(frozen=True)
class Front:
    """Several objectives, scored by hypervolume. No optimiser is told the reference point."""

    problem: problems.Problem
    budget = 40
    kind = "fronts"

    @property
    def name(self) -> str:
        return "front_" + self.problem.name.lower().replace(" ", "_").replace("-", "_")

    def objective(self, seed: int, data: Path) -> Callable[[Any], list[float]]:
        def losses(trial: Any) -> list[float]:
            x = [trial.suggest_float(f"x{k}", *ends) for k, ends in enumerate(self.problem.bounds)]
            return self.problem(np.array(x)).tolist()

        return losses
