"""What three related studies of 40 trials are worth to a new study.

    python -m benchmarks.related --data FOLDER [--suite tuning]
    python -m benchmarks.related botorch --data FOLDER
    python -m benchmarks.related speed --data FOLDER

A source is a default study of another task of the same family and part, drawn by the seed. A
negated source minimised its task's negative. An unrelated one had each parameter scrambled.
"""

import argparse
import itertools
import logging
import resource
import time
import warnings
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

import upswing
from benchmarks import peers, speed
from benchmarks.search import share_won
from benchmarks.suite.families import FAMILIES, Task
from upswing.distributions import FloatDistribution, IntDistribution

SOURCES, SOURCE_TRIALS, TRIALS = 3, 40, 30
DUELS = [
    ("related", "cold", 10, 0.90),
    ("related", "queued", 10, 0.70),
    ("related", "cold", 30, 0.65),
    ("negated", "cold", 30, 0.45),
    ("unrelated", "cold", 30, 0.45),
]
"""A method, its rival, the number of trials, and the share of runs that it should win."""


@dataclass(frozen=True)
class Scrambled:
    """A trial that hands out other values than it records: rotated in their ranges, or shuffled."""

    trial: Any
    seed: int

    def suggest_float(self, name: str, *ends: float, log: bool = False) -> float:
        return self._rotated(name, FloatDistribution(*ends, log=log))

    def suggest_int(self, name: str, *ends: int, log: bool = False) -> int:
        return self._rotated(name, IntDistribution(*ends, log=log))

    def suggest_categorical(self, name: str, choices: list[Any]) -> Any:
        index = choices.index(self.trial.suggest_categorical(name, choices))
        return choices[self._rng(name).permutation(len(choices))[index]]

    def _rotated(self, name: str, distribution: Any) -> Any:
        share = distribution.to_unit(np.array(self.trial.suggest(name, distribution), float))
        return distribution.value_at((share + self._rng(name).random()) % 1)

    def _rng(self, name: str) -> np.random.Generator:
        return np.random.default_rng([self.seed, *name.encode()])


@cache
def source(task: Task, kind: str, seed: int, data: Path) -> Any:
    objective, study = task.objective(seed, data), upswing.create_study(seed=1000 + seed)
    scrambling = [seed, *task.name.encode()]
    variants = {
        "related": objective,
        "negated": lambda trial: -objective(trial),
        "unrelated": lambda trial: objective(Scrambled(trial, sum(scrambling))),
    }
    study.optimize(variants[kind], SOURCE_TRIALS)
    return study.snapshot()


def sources(task: Task, family: list[Task], kind: str, seed: int, data: Path) -> list[Any]:
    others = [each for each in family if each != task]
    chosen = np.random.default_rng(seed).permutation(len(others))[:SOURCES]
    return [source(others[k], kind, seed, data) for k in chosen]


def run(method: str, task: Task, family: list[Task], seed: int, data: Path) -> np.ndarray:
    """The best loss after each trial."""
    objective, past = (
        task.objective(seed, data),
        partial(sources, task, family, seed=seed, data=data),
    )
    related = None if method in ("cold", "queued") else past(method)
    study = upswing.create_study(seed=seed, related=related)
    for each in past("related") if method == "queued" else ():
        study.enqueue_trial(_within(each.pareto_front()[0].params, task, seed, data))
    study.optimize(objective, 10 if method == "queued" else TRIALS)
    return np.minimum.accumulate([trial.value for trial in study.trials])


def _space(task: Task, seed: int, data: Path) -> dict[str, Any]:
    return source(task, "related", seed, data).trials[0].distributions


def _within(params: dict[str, Any], task: Task, seed: int, data: Path) -> dict[str, Any]:
    """The nearest values in the task's own ranges. A choice that it lacks is left open."""
    return {
        name: min(max(params[name], d.low), d.high) if hasattr(d, "low") else params[name]
        for name, d in _space(task, seed, data).items()
        if hasattr(d, "low") or d.contains(params[name])
    }


def won(ours: float, theirs: float) -> float:
    return 0.5 if np.isclose(ours, theirs, rtol=1e-9) else float(ours < theirs)


def search(families: dict[str, list[Task]], seeds: int, data: Path) -> None:
    methods, total = {name for duel in DUELS for name in duel[:2]}, {}
    heads = (f"{ours} against {theirs}, {trials}" for ours, theirs, trials, _ in DUELS)
    print(f"| Family | {' | '.join(heads)} | Trials to match a cold 30 |\n{'|---' * 7}|")
    for name, family in families.items():
        rows = {}
        for task, seed in itertools.product(family, range(seeds)):
            best = {method: run(method, task, family, seed, data) for method in methods}
            wins = [won(best[ours][n - 1], best[theirs][n - 1]) for ours, theirs, n, _ in DUELS]
            needed = 1 + np.count_nonzero(best["related"] > best["cold"][-1])
            rows.setdefault(task.name, []).append([*wins, needed])
        _print_row(name, rows)
        total |= rows
    _print_row("All", total)
    print(f"| Target | {' | '.join(f'{duel[3]:.2f}' for duel in DUELS)} | {TRIALS // 2} |")


def _print_row(name: str, rows: dict[str, list[list[float]]]) -> None:
    runs = {task: np.array(each) for task, each in rows.items()}
    shares = (share_won({t: each[:, [k]] for t, each in runs.items()}) for k in range(len(DUELS)))
    needed = np.median(np.vstack(list(runs.values()))[:, -1])
    print(f"| {name} | {' | '.join(shares)} | {needed:g} |", flush=True)


def against_botorch(family: list[Task], seeds: int, data: Path) -> None:
    """Ten trials on the reactions, beside a multi-task GP of one-hot choices with LogEI."""
    rows = []
    for task, seed in itertools.product(family, range(seeds)):
        past, stamps = sources(task, family, "related", seed, data), [time.process_time()]
        ours = run("related", task, family, seed, data)[9]
        stamps.append(time.process_time())
        theirs = _multi_task(task, past, seed, data)
        stamps.append(time.process_time())
        rows.append([won(ours, theirs), -ours, -theirs, *np.diff(stamps) / [TRIALS, 10]])
        print(task.name, seed, *(f"{figure:.4g}" for figure in rows[-1]), flush=True)
    print(
        "Won {:.2f}; best yield {:.1f} against {:.1f}; {:.3f} s a trial against {:.2f}".format(
            *np.mean(rows, axis=0)
        )
    )


def _multi_task(task: Task, past: list[Any], seed: int, data: Path) -> float:
    space, objective = _space(task, seed, data), task.objective(seed, data)
    levels = [(name, choice) for name, d in space.items() for choice in d.choices]
    settings = itertools.product(*(d.choices for d in space.values()))
    pool = [dict(zip(space, values, strict=True)) for values in settings]

    def encoded(params: dict[str, Any], index: int) -> list[float]:
        return [*(float(params[name] == choice) for name, choice in levels), index]

    x = [encoded(t.params, k + 1) for k, each in enumerate(past) for t in each.trials]
    y, index = [-t.value for each in past for t in each.trials], None
    for _ in range(10):
        if index is None:  # The model needs one result of its own task: the sources' best setting.
            index = int(
                np.argmax([encoded(p, 0)[:-1] for p in pool] @ np.array(x[np.argmax(y)][:-1]))
            )
        else:
            candidates = np.array([encoded(params, 0)[:-1] for params in pool])
            index = peers.best_for_task_zero(np.array(x), np.array(y), candidates)
        x.append(encoded(params := pool.pop(index), 0))
        y.append(-objective(upswing.trial.FixedTrial(params)))
    return -max(y[-10:])


def timing(data: Path) -> None:
    """CPU time per trial with 20 sources of 200 trials, beside Optuna's GPSampler with none."""
    tasks = [task for part in FAMILIES.values() for task in part["lcbench"]]
    related = []
    for seed, task in zip(range(1, 21), itertools.cycle(tasks[1:])):
        related.append(upswing.create_study(sampler=upswing.samplers.RandomSampler(seed)))
        related[-1].optimize(task.objective(seed, data), 200)
    objective = tasks[0].objective(0, data)
    upswing.create_study().optimize(objective, 12)
    study, began = upswing.create_study(seed=0, related=related), time.process_time()
    study.optimize(objective, 1)
    print(f"The first trial, with the fits of all sources: {time.process_time() - began:.1f} s")
    ours = speed.milliseconds(partial(study.optimize, objective, 1), 58)
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")
    import optuna

    optuna.logging.set_verbosity(logging.ERROR)
    (peer := optuna.create_study(sampler=optuna.samplers.GPSampler(seed=0))).optimize(objective, 10)
    theirs = speed.milliseconds(partial(peer.optimize, objective, 1), 49)
    print(f"Trials 2 to 10: {ours[:9].mean():.1f} ms")
    print(f"Trials 11 to 59: {ours[9:].mean():.1f} ms, and Optuna {theirs.mean():.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("mode", nargs="?", choices=("search", "botorch", "speed"), default="search")
    parser.add_argument("--data", type=Path, required=True, help="the folder of tables")
    parser.add_argument("--suite", choices=FAMILIES, default="confirming")
    parser.add_argument("--seeds", type=int, default=6)
    options = parser.parse_args()
    upswing.logging.set_verbosity(logging.ERROR)
    warnings.simplefilter("ignore")
    if options.mode == "search":
        search(FAMILIES[options.suite], options.seeds, options.data)
    elif options.mode == "botorch":
        against_botorch(FAMILIES[options.suite]["reactions"], options.seeds, options.data)
    else:
        timing(options.data)


if __name__ == "__main__":
    main()
