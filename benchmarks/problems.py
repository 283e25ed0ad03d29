"""The problems of the search benchmark. All are minimised, and run in Upswing or Optuna."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import ioh
import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesRegressor

Objective = Callable[[Any], float]

MOST_LEVELS = 12
"""A numeric column with no more distinct values than this is searched level by level."""


@dataclass(frozen=True)
class Bbob:
    """A BBOB function. Each seed gets its own instance, and so its own optimum."""

    function: int
    dimension: int = 6
    budget: int = 100
    kind = "BBOB"

    @property
    def name(self) -> str:
        return f"bbob_f{self.function:02}_d{self.dimension}"

    def objective(self, seed: int, data: Path) -> Objective:
        problem = ioh.get_problem(self.function, instance=seed + 1, dimension=self.dimension)

        def regret(trial: Any) -> float:
            x = [trial.suggest_float(f"x{i}", -5, 5) for i in range(self.dimension)]
            return float(problem(x) - problem.optimum.y)

        return regret


@dataclass(frozen=True)
class Table:
    """Published measurements: looked up if they fill a grid, else through a forest of trees."""

    name: str
    columns: slice
    target: str
    log: tuple[str, ...] = ()
    maximize: bool = True
    budget: int = 60
    kind = "tables"

    def __hash__(self) -> int:
        return hash(self.name)

    def objective(self, seed: int, data: Path) -> Objective:
        return _table_objective(self, data)


@dataclass(frozen=True)
class _Column:
    name: str
    levels: np.ndarray
    log: bool

    @property
    def is_category(self) -> bool:
        return self.levels.dtype.kind not in "if"

    def suggest(self, trial: Any) -> Any:
        if self.is_category:
            return trial.suggest_categorical(self.name, self.levels.tolist())
        if len(self.levels) <= MOST_LEVELS:
            return self.levels[trial.suggest_int(self.name, 0, len(self.levels) - 1)]
        suggest = trial.suggest_int if self.levels.dtype.kind == "i" else trial.suggest_float
        return suggest(self.name, self.levels[0].item(), self.levels[-1].item(), log=self.log)

    def features(self, value: Any) -> np.ndarray:
        if self.is_category:
            return self.levels == value
        return np.array([np.log(value) if self.log else value])


@cache
def _table_objective(table: Table, data: Path) -> Objective:
    frame = pd.read_csv(data / f"{table.name}.csv")
    names = list(frame.columns[table.columns])
    columns = [_Column(name, np.unique(frame[name]), name in table.log) for name in names]
    losses = frame.groupby(names)[table.target].mean() * (-1 if table.maximize else 1)
    if len(losses) == np.prod([float(len(column.levels)) for column in columns]):
        loss_of = losses.to_dict()
        return lambda trial: loss_of[tuple(column.suggest(trial) for column in columns)]

    def features(row: Any) -> np.ndarray:
        parts = [column.features(value) for column, value in zip(columns, row, strict=True)]
        return np.concatenate(parts).astype(np.float32)

    forest = ExtraTreesRegressor(64, random_state=0)
    forest.fit([features(row) for row in losses.index], losses.to_numpy())

    def loss(trial: Any) -> float:
        x = features([column.suggest(trial) for column in columns])[None]
        return float(np.mean([tree.tree_.predict(x) for tree in forest.estimators_]))

    return loss


def _lcbench(task: str) -> Table:
    log = ("batch_size", "max_units", "learning_rate")
    return Table(f"hpo_lcbench_{task}", slice(7), "val_accuracy", log)


Problem = Bbob | Table

SUITES: dict[str, list[Problem]] = {
    # The defaults are chosen on this part.
    "tuning": [
        *(Bbob(f, d) for f, d in zip(range(1, 24, 2), (10, 3, 6, 6, 3, 6) * 2, strict=True)),
        _lcbench("higgs"),
        _lcbench("helena"),
        _lcbench("car"),
        Table("hpo_openml_random_forest_task9976", slice(6), "predictive_accuracy"),
        Table("hpo_nmt_sw_en", slice(6), "dev_bleu", budget=40),
        Table("lab_agnp", slice(5), "loss", maximize=False),
        Table("lab_crossed_barrel", slice(4), "toughness"),
        Table("lab_olympus_suzuki_i", slice(4), "yield", budget=40),
    ],
    # This part is run only to report.
    "confirming": [
        *(Bbob(f) for f in range(2, 25, 2)),
        _lcbench("fashion_mnist"),
        Table("hpo_openml_adaboost_task9952", slice(5), "predictive_accuracy", ("learning_rate",)),
        Table("hpo_nasbench201", slice(6), "cifar100_val"),
        Table("lab_edbo_direct_arylation", slice(1, 6), "yield"),
    ],
}
