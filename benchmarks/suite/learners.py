"""Families of recorded tuning tasks: networks, reinforcement learning and XGBoost.

Where a table has the results of several training seeds, a trial gets one of them, and its user
attribute "truth" is their mean.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from benchmarks.suite.tables import Column, Objective, surrogate

_AXES = {
    # An axis has choices, or else ordered levels.
    "fcnet": {
        "activation_1": ["relu", "tanh"],
        "activation_2": ["relu", "tanh"],
        "batch_size": None,
        "dropout_1": None,
        "dropout_2": None,
        "learning_rate": None,
        "schedule": ["cosine", "constant"],
        "width_1": None,
        "width_2": None,
    },
    "mlp": dict.fromkeys(["penalty", "batch_size", "depth", "learning_rate", "width"]),
}


@dataclass(frozen=True)
class Network:
    """A small network, trained with four seeds at every point of a grid."""

    kind: str
    """Either "fcnet", whose table holds errors, or "mlp", whose table holds scores."""
    task: str
    budget = 50

    @property
    def name(self) -> str:
        return f"{self.kind}_{self.task}"

    def objective(self, seed: int, data: Path) -> Objective:
        grid = _grid_losses(self, data)
        rng = np.random.default_rng(seed)

        def loss(trial: Any) -> float:
            losses = grid
            for name, choices in _AXES[self.kind].items():
                if choices:
                    losses = losses[choices.index(trial.suggest_categorical(name, choices))]
                else:
                    losses = losses[trial.suggest_int(name, 0, len(losses) - 1)]
            trial.set_user_attr("truth", float(losses.mean()))
            return float(rng.choice(losses))

        return loss


@cache
def _grid_losses(network: Network, data: Path) -> np.ndarray:
    with np.load(data / "tuning" / f"{network.kind}.npz") as tables:
        values = tables[network.task].astype(float)
    return values if network.kind == "fcnet" else -values


@dataclass(frozen=True)
class Agent:
    """The final return of a reinforcement learner, from ARLBench's 256 settings with ten seeds.

    A forest interpolates the mean. The noise is that of one seed at a neighbouring setting, which
    one of the trees names.
    """

    task: str
    budget = 40
    kind = "rl"

    @property
    def name(self) -> str:
        return f"rl_{self.task}"

    def objective(self, seed: int, data: Path) -> Objective:
        forest = agent_forest(self.task, data)
        losses = forest.losses
        means = losses.mean(axis=1)
        rng = np.random.default_rng(seed)

        def loss(trial: Any) -> float:
            rows = forest.neighbours([column.suggest(trial) for column in forest.columns])
            truth = float(means[rows].mean())
            trial.set_user_attr("truth", truth)
            neighbour = rng.choice(rows)
            return truth + float(rng.choice(losses[neighbour]) - means[neighbour])

        return loss


@dataclass(frozen=True)
class AgentForest:
    """Finds the recorded settings of a reinforcement learner that are like a given one."""

    columns: list[Column]
    trees: list[tuple]
    """Each tree, with a row for each of its leaves."""
    losses: np.ndarray
    """At the end of training. (rows, seeds)"""

    def neighbours(self, values: list[Any]) -> list[int]:
        """The row that each tree names."""
        parts = [column.features(v) for column, v in zip(self.columns, values, strict=True)]
        x = np.concatenate(parts).astype(np.float32)[None]
        return [row_of_leaf[tree.apply(x)[0]] for tree, row_of_leaf in self.trees]


@cache
def agent_forest(task: str, data: Path) -> AgentForest:
    with np.load(data / "curves" / "arlbench.npz") as tables:
        names = tables[f"{task}/names"].tolist()
        settings = tables[f"{task}/settings"].astype(float)
        returns = tables[f"{task}/returns"][:, :, -1].astype(float)
    # A diverged run has no return, or one like -1e20 that would swamp its neighbours.
    floor = np.nanquantile(returns, 0.1)
    losses = -np.fmax(returns, floor)
    columns = [
        Column(name, np.unique(values), log=name == "learning_rate")
        for name, values in zip(names, settings.T, strict=True)
    ]
    x = np.hstack([c.features(values).T for c, values in zip(columns, settings.T, strict=True)])
    forest = ExtraTreesRegressor(32, random_state=0).fit(x, losses.mean(axis=1))
    trees = [
        (each.tree_, {leaf: row for row, leaf in enumerate(each.apply(x))})
        for each in forest.estimators_
    ]
    return AgentForest(columns, trees, losses)


@dataclass(frozen=True)
class Booster:
    """XGBoost's trees on all the data of an OpenML task, through YAHPO Gym's surrogate."""

    task: int
    budget = 50
    kind = "xgboost-surrogate"

    @property
    def name(self) -> str:
        return f"xgboost_task{self.task}"

    def objective(self, seed: int, data: Path) -> Objective:
        error = self.error(data)
        return lambda trial: error(self.setting(trial), 1.0)

    @staticmethod
    def setting(trial: Any) -> list[float]:
        return [
            trial.suggest_int("rounds", 7, 2981, log=True),
            trial.suggest_float("eta", 0.001, 1, log=True),
            trial.suggest_float("gamma", 5e-5, 7, log=True),
            trial.suggest_float("lambda", 0.001, 1000, log=True),
            trial.suggest_float("alpha", 0.001, 1000, log=True),
            trial.suggest_float("subsample", 0.1, 1),
            trial.suggest_int("max_depth", 1, 15),
            trial.suggest_float("min_child_weight", 2.72, 148, log=True),
            trial.suggest_float("colsample_bytree", 0.01, 1),
            trial.suggest_float("colsample_bylevel", 0.01, 1),
        ]

    def error(self, data: Path) -> Callable[[list[float], float], float]:
        """Minus the accuracy, as a function of a `setting` and the share of the data."""
        codes = json.loads((data / "tuning" / "xgboost_codes.json").read_text())
        task = codes["task_id"][str(self.task)]
        fixed = [task, codes["booster"]["gbtree"], codes["imputer"]["impute.mean"]]
        network = surrogate(data / "tuning" / "xgboost.onnx")

        def error(setting: list[float], share: float) -> float:
            # The two rates of dart come before the share, and the number of folds after it.
            x = np.array([[*setting, 0, 0, share, 10]], np.float32)
            [outputs] = network.run(None, {"x_cat": np.array([fixed], np.int32), "x_cont": x})
            return -float(outputs[0, 0])

        return error
