"""CPU time per trial, fit included, beside Optuna's GPSampler and BoTorch.

    python -m benchmarks.speed [--only early|later]

Early on, each library runs studies of 30 trials with its defaults.

Later, each library gets the same n trials of the same function, makes one untimed suggestion to
warm up, and is then timed for 20 trials in a row. The trials of the Levy function are random. Those
of the rippled bowl are like a study that has found its basin: a fifth lie near the optimum.
"""

import argparse
import logging
import time
import warnings
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import peers, records
from benchmarks.markdown import Row
from benchmarks.paper import problems
from benchmarks.suite.synthetic import Bbob

SIZES = ((50, 6), (200, 16), (500, 20))
EARLY = {
    "3 floats": Bbob(8, 3),
    "6 floats": Bbob(14, 6),
    "16 floats": Bbob(14, 16),
    "2 floats, 2 integers and 2 choices": Bbob(14, 6, "mixed"),
}

Step = Callable[[], object]
Function = Callable[[np.ndarray], float]


def levy(unit: np.ndarray) -> float:
    """The Levy function, with the unit cube standing for [-10, 10]^d."""
    return float(problems.levy(len(unit)).function(20 * unit - 10))


def rippled_bowl(unit: np.ndarray) -> float:
    """The log of a bowl with ripples, which narrows to a funnel at its optimum."""
    offset = unit - _bowl_optimum(len(unit))
    return float(np.log(1e-3 + (offset**2 + 0.02 * (1 - np.cos(25 * offset))).sum()))


def _bowl_optimum(d: int) -> np.ndarray:
    return np.linspace(0.25, 0.75, d)


def starting_points(function: Function, n: int, d: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    x = rng.random((n, d))
    if function is rippled_bowl:
        x[-(n // 5) :] = rng.normal(_bowl_optimum(d), 0.03, (n // 5, d))
    return x


def study_step(library: Any, x: np.ndarray, function: Function) -> Step:
    """Upswing and Optuna run the very same script."""
    library.logging.set_verbosity(logging.ERROR)
    space = {f"x{i}": library.distributions.FloatDistribution(0, 1) for i in range(x.shape[1])}
    study = library.create_study(sampler=library.samplers.GPSampler(seed=0))
    for row in x:
        params = dict(zip(space, row.tolist(), strict=True))
        value = function(row)
        study.add_trial(library.create_trial(params=params, distributions=space, value=value))

    def objective(trial: Any) -> float:
        return function(np.array([trial.suggest_float(name, 0, 1) for name in space]))

    return partial(study.optimize, objective, n_trials=1)


def upswing_step(x: np.ndarray, function: Function = levy) -> Step:
    import upswing

    return study_step(upswing, x, function)


def optuna_step(x: np.ndarray, function: Function) -> Step:
    import optuna

    return study_step(optuna, x, function)


def botorch_step(x: np.ndarray, function: Function) -> Step:
    """BoTorch's usual loop: a new SingleTaskGP, then LogEI from 10 restarts of 512 samples."""
    import torch

    torch.manual_seed(0)
    points, values = list(x), [-function(row) for row in x]

    def step() -> None:
        points.append(peers.next_batch(np.array(points), np.array(values), q=1)[0])
        values.append(-function(points[-1]))

    return step


FUNCTIONS = {"levy": levy, "bowl": rippled_bowl}
PEERS = {"optuna": ("Optuna's GP", optuna_step), "botorch": ("BoTorch", botorch_step)}


def milliseconds(step: Step, repeats: int) -> np.ndarray:
    """The CPU time of each call after the first."""
    step()
    stamps = [time.process_time()]
    for _ in range(repeats):
        step()
        stamps.append(time.process_time())
    return 1e3 * np.diff(stamps)


def measure(label: str, n: int, d: int, rivals: list[str], trials: int) -> Row:
    function = FUNCTIONS[label]
    x = starting_points(function, n, d)
    ours = milliseconds(upswing_step(x, function), trials)
    row: Row = {"Function; n; d": f"{label.title()}; {n}; {d}"}
    row |= {"Upswing, ms": ours.mean(), "Its slowest": ours.max()}
    for title, step in (PEERS[rival] for rival in rivals):
        theirs = milliseconds(step(x, function), trials).mean()
        row |= {f"{title}, ms": theirs, f"Ratio to {title}": theirs / ours.mean()}
    return row


def first_trials(library: Any, problem: Bbob, seed: int) -> np.ndarray:
    """The CPU milliseconds of each of a default study's first 30 trials."""
    library.logging.set_verbosity(logging.ERROR)
    study = library.create_study(sampler=library.samplers.GPSampler(seed=seed))
    stamps = [time.process_time()]
    study.optimize(
        problem.objective(seed, Path()),
        n_trials=30,
        callbacks=[lambda study, trial: stamps.append(time.process_time())],
    )
    return 1e3 * np.diff(stamps)


def measure_early(space: str, seeds: int = 3) -> Row:
    """Optuna has a model from its 11th trial, so the ratio is over the trials from there on."""
    import optuna

    import upswing

    first_trials(upswing, EARLY[space], seeds)  # It compiles and imports what it needs.
    first_trials(optuna, EARLY[space], seeds)
    ours = np.array([first_trials(upswing, EARLY[space], seed) for seed in range(seeds)])
    theirs = np.array([first_trials(optuna, EARLY[space], seed) for seed in range(seeds)])
    return {
        "Space": space,
        "Upswing, trials 4 to 10, ms": ours[:, 3:10].mean(),
        "Trials 11 to 30, ms": ours[:, 10:].mean(),
        "Optuna's GP, trials 11 to 30, ms": theirs[:, 10:].mean(),
        "Ratio": theirs[:, 10:].mean() / ours[:, 10:].mean(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=["early", "later"])
    parser.add_argument("--botorch", action="store_true", help="time it too, which is slow")
    parser.add_argument("--functions", nargs="+", default=list(FUNCTIONS), choices=FUNCTIONS)
    parser.add_argument("--trials", type=int, default=20)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if options.only != "later":
        records.keep("speed-early", map(measure_early, EARLY))
    if options.only != "early":
        cases = product(options.functions, SIZES)
        rivals = ["optuna", "botorch"] if options.botorch else ["optuna"]
        records.keep("speed", (measure(f, *size, rivals, options.trials) for f, size in cases))


if __name__ == "__main__":
    main()
