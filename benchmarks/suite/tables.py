"""Problems made from published tables of measurements."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd
from sklearn.ensemble import ExtraTreesRegressor

Objective = Callable[[Any], float]

MOST_LEVELS = 12
"""A numeric column with no more distinct values than this is searched level by level."""


@dataclass(frozen=True)
class Table:
    """Published measurements: looked up if they fill a grid, else through a forest of trees."""

    file: str
    columns: slice
    target: str
    log: tuple[str, ...] = ()
    maximize: bool = True
    budget: int = 60
    kind: str = "tables"
    suffix: str = ""
    """Tells apart the problems that one file gives."""
    task: tuple[str, tuple[str | int, ...]] | None = None
    """A column and its values, which pick one task's rows from a family of tasks."""
    geometric: bool = False
    """Whether the forest averages logs, so that a diverged run does not swamp its neighbours."""

    @property
    def name(self) -> str:
        return Path(self.file).name + self.suffix

    def __hash__(self) -> int:
        return hash(self.name)

    def objective(self, seed: int, data: Path) -> Objective:
        return _table_objective(self, data)


@dataclass(frozen=True)
class Column:
    """A parameter of a table, with the distinct values that it has there."""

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
    frame = pd.read_csv(data / f"{table.file}.csv")
    if table.task:
        frame = frame[frame[table.task[0]].isin(table.task[1])]
    names = list(frame.columns[table.columns])
    columns = [Column(name, np.unique(frame[name]), name in table.log) for name in names]
    losses = frame.groupby(names)[table.target].mean() * (-1 if table.maximize else 1)
    if len(losses) == np.prod([float(len(column.levels)) for column in columns]):
        loss_of = losses.to_dict()
        return lambda trial: loss_of[tuple(column.suggest(trial) for column in columns)]

    def features(row: Any) -> np.ndarray:
        parts = [column.features(value) for column, value in zip(columns, row, strict=True)]
        return np.concatenate(parts).astype(np.float32)

    forest = ExtraTreesRegressor(64, random_state=0)
    targets = np.log(losses) if table.geometric else losses
    forest.fit([features(row) for row in losses.index], targets.to_numpy())

    def loss(trial: Any) -> float:
        x = features([column.suggest(trial) for column in columns])[None]
        mean = np.mean([tree.tree_.predict(x) for tree in forest.estimators_])
        return float(np.exp(mean) if table.geometric else mean)

    return loss


def lcbench(task: str) -> Table:
    log = ("batch_size", "max_units", "learning_rate")
    return Table(f"hpo_lcbench_{task}", slice(7), "val_accuracy", log)


@dataclass(frozen=True)
class Yahpo:
    """An OpenML task of LCBench, through YAHPO Gym's surrogate: accuracy at the last epoch."""

    task: int
    budget = 60
    kind = "lcbench"

    @property
    def name(self) -> str:
        return f"lcbench_{self.task}"

    def objective(self, seed: int, data: Path) -> Objective:
        tasks = json.loads((data / "curves" / "lcbench_tasks.json").read_text())
        task = np.array([[tasks.index(str(self.task))]], np.int32)
        network = surrogate(data / "curves" / "lcbench.onnx")

        def loss(trial: Any) -> float:
            last_epoch = 52
            x = [
                last_epoch,
                trial.suggest_int("batch_size", 16, 512, log=True),
                trial.suggest_float("learning_rate", 1e-4, 0.1, log=True),
                trial.suggest_float("momentum", 0.1, 0.99),
                trial.suggest_float("weight_decay", 1e-5, 0.1),
                trial.suggest_int("num_layers", 1, 5),
                trial.suggest_int("max_units", 64, 1024, log=True),
                trial.suggest_float("max_dropout", 0, 1),
            ]
            [outputs] = network.run(None, {"x_cat": task, "x_cont": np.array([x], np.float32)})
            return -float(outputs[0, 1])

        return loss


@cache
def surrogate(path: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)


@dataclass(frozen=True)
class Branches:
    """A choice of table, and then its parameters. A loss is a rank within its own table."""

    name: str
    tables: tuple[Table, ...]
    budget: int = 80
    kind = "conditional"

    def objective(self, seed: int, data: Path) -> Objective:
        handicaps = np.random.default_rng(seed).permutation(len(self.tables)) * 0.03

        def loss(trial: Any) -> float:
            k = trial.suggest_categorical("table", list(range(len(self.tables))))
            table, values = self.tables[k], _sorted_losses(self.tables[k], data)
            value = table.objective(seed, data)(_Prefixed(trial, f"{k}."))
            return float(np.interp(value, values, np.linspace(0, 1, len(values))) + handicaps[k])

        return loss


@dataclass(frozen=True)
class _Prefixed:
    trial: Any
    prefix: str

    def __getattr__(self, method: str) -> Any:
        suggest = getattr(self.trial, method)
        return lambda name, *args, **options: suggest(self.prefix + name, *args, **options)


@cache
def _sorted_losses(table: Table, data: Path) -> np.ndarray:
    values = pd.read_csv(data / f"{table.file}.csv")[table.target]
    return np.sort(values * (-1 if table.maximize else 1))
