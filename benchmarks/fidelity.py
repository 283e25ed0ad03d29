"""What a fidelity buys: XGBoost on a share of the data, against always using all of it.

    python -m benchmarks.fidelity --data FOLDER [--suite tuning]

A trial costs its share, and the budget is eight whole runs. The score is the best trial on all the
data that ended within it. The misleading fidelity is made up: the smaller the share, the more its
result is that of the opposite setting, in which each parameter is mirrored in its range.
"""

import argparse
import json
import logging
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import upswing
from benchmarks import records
from benchmarks.duels import Duels
from benchmarks.markdown import Row, table
from benchmarks.suite.learners import Booster

BUDGET = 8
SEEDS = 8
LOWEST = 0.03
TUNING_TASKS = 8
"""The first tasks are those of the search benchmark's tuning part."""


def run(task: int, seed: int, data: Path, fidelity: str | None) -> tuple[list, float]:
    """The new bests as (cost so far, value), and the share of the cost that went below the top."""
    error = Booster(task).error(data)

    def objective(trial: Any) -> float:
        setting = Booster.setting(trial)
        share = trial.suggest_fidelity("share", LOWEST, 1.0) if fidelity else 1.0
        trial.set_cost(share)
        if fidelity != "misleading":
            return error(setting, share)
        return _misleading(error, trial, setting, share)

    study = upswing.create_study(seed=seed)
    study.optimize(objective, max_cost=BUDGET)
    curve = []
    spent = 0.0
    below = 0.0
    for trial in study.trials:
        spent += trial.cost
        if trial.cost < 1:
            below += trial.cost
        elif not curve or trial.value < curve[-1][1]:
            curve.append((round(spent, 9), trial.value))
    return curve, below / spent


def _misleading(error: Callable, trial: Any, setting: list[float], share: float) -> float:
    ranges = [each for name, each in trial.distributions.items() if name != "share"]
    opposite = [
        each.low * each.high / value if each.log else each.low + each.high - value
        for each, value in zip(ranges, setting, strict=True)
    ]
    weight = math.log(share) / math.log(LOWEST)
    return (1 - weight) * error(setting, share) + weight * error(opposite, share)


def measure(tasks: list[int], seeds: int, data: Path) -> list[Row]:
    keys = [(task, seed) for task in tasks for seed in range(seeds)]
    at_the_top = [run(*key, data, None)[0] for key in keys]
    rows = []
    for fidelity in ("real", "misleading"):
        curves, below = zip(*(run(*key, data, fidelity) for key in keys), strict=True)
        pairs = zip(keys, curves, at_the_top, strict=True)
        duels = Duels.of((str(key[0]), ours, theirs, BUDGET) for key, ours, theirs in pairs)
        rows.append(
            {
                "Fidelity": fidelity.title(),
                "Tasks (runs)": f"{len(tasks)} ({len(duels)})",
                "Won against staying at the top": duels.won,
                "Share of the cost below the top": f"{np.mean(below):.2f}",
            }
        )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True, help="the folder of tables")
    parser.add_argument("--suite", choices=("confirming", "tuning"), default="confirming")
    parser.add_argument("--seeds", type=int, default=SEEDS)
    options = parser.parse_args()
    upswing.logging.set_verbosity(logging.ERROR)
    codes = json.loads((options.data / "tuning" / "xgboost_codes.json").read_text())
    tasks = list(map(int, codes["task_id"]))
    if options.suite == "tuning":
        print(table(measure(tasks[:TUNING_TASKS], options.seeds, options.data)))
    else:
        records.keep("fidelity", measure(tasks[TUNING_TASKS:], options.seeds, options.data))


if __name__ == "__main__":
    main()
