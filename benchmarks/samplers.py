"""The samplers that Optuna also has, beside its own: time, and the share of runs won.

python -m benchmarks.samplers speed fronts search --data FOLDER
"""

import argparse
import logging
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import moocore
import numpy as np
import optuna

import upswing
from benchmarks import records
from benchmarks.markdown import Row, mean_and_error
from benchmarks.paper import problems
from benchmarks.search import SEEDS, duels
from benchmarks.suite import SUITES
from benchmarks.suite.runs import SAMPLERS, Series


def speed(data: Path) -> Iterator[Row]:
    """TPE in ten dimensions: the CPU time of 40 trials in a row, after n random ones."""
    import rustuna

    def objective(trial: Any) -> float:
        return sum((trial.suggest_float(f"x{k}", 0, 1) - 0.3) ** 2 for k in range(10))

    for count in (200, 2000):
        times = []
        for library in (upswing, optuna, rustuna):
            sampler = library.samplers.TPESampler(seed=0, n_startup_trials=count - 1)
            study = library.create_study(sampler=sampler)
            study.optimize(objective, n_trials=count)
            began = time.process_time()
            study.optimize(objective, n_trials=40)
            times.append((time.process_time() - began) * 1e3 / 40)
        ours, theirs, rust = times
        row = {"Trials so far": count, "Upswing, ms": ours, "Optuna, ms": theirs}
        yield row | {"Ratio": theirs / ours, "Rustuna, ms": rust}


def fronts(data: Path) -> Iterator[Row]:
    """By the hypervolume, on the paper's four problems with several objectives."""
    for sampler, budget in (("TPESampler", 100), ("NSGAIISampler", 400)):
        wins = [
            _volume(upswing, sampler, problem, budget, seed)
            > _volume(optuna, sampler, problem, budget, seed)
            for problem in problems.SEVERAL_OBJECTIVES
            for seed in range(12)
        ]
        won = mean_and_error(wins)
        yield {"Sampler": f"`{sampler}`", "Trials": budget, "Runs": len(wins), "Won": won}


def search(data: Path) -> Iterator[Row]:
    """On the confirming suite; CMA-ES on its synthetic problems with no branches."""
    short = [
        problem
        for problem in SUITES["confirming"]
        if problem.kind not in ("long", "edited", "fronts")
    ]
    flat = [problem for problem in short if hasattr(problem, "function")]
    for name, chosen in (("tpe", short), ("cma", flat)):
        runs = [(problem, seed) for seed in range(SEEDS) for problem in chosen]
        ours = Series(f"upswing-{name}")
        theirs = Series(f"optuna-{name}")
        ours.record_missing(runs, data, again=True)
        theirs.record_missing(runs, data)
        won = duels(chosen, theirs, ours).won
        yield {"Sampler": f"`{SAMPLERS[name]}`", "Problems": len(chosen), "Won": won}


def _volume(library: Any, sampler: str, problem: problems.Problem, budget: int, seed: int) -> float:
    def objective(trial: Any) -> list[float]:
        x = [trial.suggest_float(f"x{k}", *ends) for k, ends in enumerate(problem.bounds)]
        return problem(np.array(x)).tolist()

    chosen = getattr(library.samplers, sampler)(seed=seed)
    study = library.create_study(directions=["minimize"] * problem.objectives, sampler=chosen)
    study.optimize(objective, n_trials=budget)
    return moocore.hypervolume([t.values for t in study.get_trials(False)], ref=problem.reference)


def main() -> None:
    parts = {part.__name__: part for part in (speed, fronts, search)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--data", type=Path, help="the folder of tables, for `search`")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for library in (upswing, optuna):
        library.logging.set_verbosity(logging.ERROR)
    for name in options.parts:
        records.keep(f"samplers-{name}", parts[name](options.data))


if __name__ == "__main__":
    main()
