"""The samplers that Optuna also has, beside its own: time, and the share of runs won.

python -m benchmarks.samplers speed fronts search --data FOLDER
"""

import argparse
import logging
import time
import warnings
from pathlib import Path
from typing import Any

import moocore
import numpy as np
import optuna

import upswing
from benchmarks import search as scoring
from benchmarks.paper import problems
from benchmarks.suite import SUITES
from benchmarks.suite.runs import RESULTS, recorded


def speed(data: Path) -> None:
    """TPE in ten dimensions: the CPU time of 40 trials in a row, after n random ones."""
    import rustuna

    def objective(trial: Any) -> float:
        return sum((trial.suggest_float(f"x{k}", 0, 1) - 0.3) ** 2 for k in range(10))

    print("| Trials | Upswing, ms | Optuna, ms | Ratio | Rustuna, ms |\n|---|---|---|---|---|")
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
        print(f"| {count} | {ours:.2f} | {theirs:.1f} | {theirs / ours:.1f} | {rust:.2f} |")


def fronts(data: Path) -> None:
    """By the hypervolume, on the paper's four problems with several objectives."""
    for sampler, budget in (("TPESampler", 100), ("NSGAIISampler", 400)):
        wins = [
            _volume(upswing, sampler, problem, budget, seed)
            > _volume(optuna, sampler, problem, budget, seed)
            for problem in problems.SEVERAL_OBJECTIVES
            for seed in range(12)
        ]
        print(f"{sampler}: won {np.mean(wins):.2f} ± {np.std(wins, ddof=1) / len(wins) ** 0.5:.2f}")


def search(data: Path) -> None:
    """On the confirming suite; CMA-ES on its synthetic problems with no branches."""
    short = [
        problem
        for problem in SUITES["confirming"]
        if problem.kind not in ("long", "edited", "fronts")
    ]
    flat = [problem for problem in short if hasattr(problem, "function")]
    for name, chosen in (("tpe", short), ("cma", flat)):
        (RESULTS / f"upswing-{name}.jsonl").unlink(missing_ok=True)
        ours, theirs = (recorded(f"{who}-{name}", chosen, 8, data) for who in ("upswing", "optuna"))
        print(f"{name}: won {scoring.cells(scoring.duels(chosen, ours, theirs)).split(' |')[0]}")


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
        parts[name](options.data)


if __name__ == "__main__":
    main()
