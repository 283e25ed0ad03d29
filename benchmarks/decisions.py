"""Whether what Upswing says to someone who has to decide is true.

python -m benchmarks.decisions compare advice weights plates --data FOLDER
"""

import argparse
import logging
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist, squareform

import upswing
from benchmarks import records
from benchmarks.markdown import Row, mean_and_error
from benchmarks.paper import problems
from benchmarks.suite import SUITES
from benchmarks.suite.runs import baseline_of
from benchmarks.suite.synthetic import Bbob
from benchmarks.suite.tables import Objective
from upswing.distributions import FloatDistribution, NumericDistribution
from upswing.history import scores_of
from upswing.importance import get_param_importances
from upswing.samplers import GPSampler
from upswing.surrogate.desirability import Desirability

Case = tuple[Objective, dict[str, Any]]
"""An objective whose trials have the user attribute "truth", and a baseline."""


def _made_up(shape: str, seed: int) -> Case:
    """A bowl in 2, 4 or 6 dimensions, with normal noise from 2% to 100% of its spread."""
    rng = np.random.default_rng([seed, 2])
    d = (2, 4, 6)[seed % 3]
    centre = rng.uniform(0.2, 0.8, d)
    sd = (0.02, 0.1, 0.3, 1.0)[seed % 4] * d / 6

    def objective(trial: Any) -> float:
        x = np.array([trial.suggest_float(f"x{k}", 0, 1) for k in range(d)])
        truth = 0.0 if shape == "flat" else float(((x - centre) ** 2).sum())
        trial.set_user_attr("truth", truth)
        return truth + sd * rng.normal()

    baseline = centre if shape == "at the top" else rng.random(d)
    return objective, {f"x{k}": value for k, value in enumerate(baseline.tolist())}


def _shuffled(problem: Any, seed: int, data: Path) -> Case:
    """A table's noise at one setting, whatever setting is asked for."""
    objective, baseline = _recorded(problem, seed, data)

    def flat(trial: Any) -> float:
        objective(trial)
        fixed = upswing.trial.FixedTrial(baseline)
        value = objective(fixed)
        trial.set_user_attr("truth", fixed.user_attrs["truth"])
        return value

    return flat, baseline


def _recorded(problem: Any, seed: int, data: Path) -> Case:
    baseline = baseline_of(problem, seed, data, ("good", "random")[seed % 2])
    return problem.objective(seed, data), baseline


def compare(data: Path) -> Iterator[Row]:
    """Studies of 20 trials from a baseline, before and after 12 trials of `confirm`."""
    tables = [p for p in SUITES["confirming"] if p.kind == "fcnet"]
    agents = [p for p in SUITES["confirming"] if p.kind == "rl"]
    kinds: dict[str, list[Case]] = {
        "Nothing is better: made-up noise": [_made_up("flat", s) for s in range(48)],
        "Nothing is better: the baseline is a bowl's optimum": [
            _made_up("at the top", s) for s in range(36)
        ],
        "Nothing is better: the seeds of one setting": [
            _shuffled(p, s, data) for p in [*tables, *agents[:4]] for s in range(6)
        ],
        "A bowl with made-up noise": [_made_up("bowl", s) for s in range(60)],
        "FCNet's tables": [_recorded(p, s, data) for p in tables for s in range(24)],
        "Reinforcement learning": [_recorded(p, s, data) for p in agents for s in range(4)],
    }
    for title, cases in kinds.items():
        found = np.array([_judged(*case, seed) for seed, case in enumerate(cases)])
        row: Row = {"Studies": f"{title} ({len(cases)})"}
        for k, stage in enumerate(("", ", after `confirm`")):
            claims, covers = np.nanmean(found[:, k], axis=0)
            row |= {f"Claims a gain{stage}": f"{claims:.2f}", f"Covers{stage}": f"{covers:.2f}"}
        yield row


def _judged(objective: Objective, baseline: dict, seed: int) -> list[tuple[float, float]]:
    """Where the baseline is recommended, there is no interval to judge."""
    study = upswing.create_study(baseline=baseline, seed=seed)
    stages = []
    for run, count in ((study.optimize, 20), (study.confirm, 12)):
        run(objective, count)
        try:
            found = study.compare()
        except ValueError:  # All results are equal.
            stages.append((0.0, math.nan))
            continue
        truths = [t.user_attrs["truth"] for t in study.trials if t.params == found.params]
        truth = truths[0] - study.trials[0].user_attrs["truth"]
        covers = math.nan if found.params == baseline else found.low <= truth <= found.high
        stages.append((found.chance_better >= 0.95, covers))
    return stages


class _Narrowed:
    """A trial that hands out one parameter from another range."""

    def __init__(self, trial: Any, name: str, ends: list[float]) -> None:
        self._trial = trial
        self._name = name
        self._ends = ends

    def __getattr__(self, attribute: str) -> Any:
        method = getattr(self._trial, attribute)
        if attribute not in ("suggest_float", "suggest_int"):
            return method

        def suggest(name: str, low: float, high: float, **options: Any) -> Any:
            return method(name, *(self._ends if name == self._name else (low, high)), **options)

        return suggest


def advice(data: Path) -> Iterator[Row]:
    """After 30 trials, with a range that ends a fifth of its width short of the optimum.

    The optimum is that of a run of 100 trials on the whole ranges, and the cut is in the number
    that matters most there. The other ranges have the optimum inside their middle 80%.
    """
    kinds = ("lcbench", "xgboost", "deepar", "adaboost", "olympus", "tables")
    parts = {
        "Real tasks": [p for p in SUITES["confirming"] if p.kind in kinds],
        "BBOB, with one optimum": [Bbob(f, d) for f in range(2, 15, 2) for d in (2, 4)],
        "BBOB, with many": [Bbob(f, d) for f in range(16, 25, 2) for d in (2, 4)],
    }
    for title, part in parts.items():
        cut, others = [], []
        for problem in part:
            for named_cut, named_others in _cut_runs(problem.objective(0, data)):
                cut.append(named_cut)
                others += named_others
        yield {
            "Problems": f"{title} ({len(part)})",
            "Cut ranges that are named": f"{np.mean(cut):.2f} of {len(cut)}",
            "Other ranges that are": f"{np.mean(others):.2f} of {len(others)}",
        }


def _cut_runs(objective: Objective) -> Iterator[tuple[bool, list[bool]]]:
    whole = upswing.create_study(seed=100)
    whole.optimize(objective, n_trials=100)
    best = whole.best_trial
    ranges = {n: d for n, d in best.distributions.items() if isinstance(d, NumericDistribution)}
    places = {n: float(d.to_unit(np.array(best.params[n]))) for n, d in ranges.items()}
    name = next((n for n in get_param_importances(whole) if n in ranges), None)
    if name is None:
        return
    place = places[name]
    shares = (0, place - 0.2) if place > 0.5 else (place + 0.2, 1)
    ends = [ranges[name].value_at(share) for share in shares]
    for seed in range(2):
        study = upswing.create_study(seed=seed)
        study.optimize(lambda trial: objective(_Narrowed(trial, name, ends)), n_trials=30)
        given = [each for each in study.advice() if each.kind in ("widen", "log")]
        outward = [a.name for a in given if (a.high > ends[1] if place > 0.5 else a.low < ends[0])]
        widened = [each.name for each in given if each.kind == "widen"]
        yield name in outward, [n in widened for n in ranges if n != name and 0.1 < places[n] < 0.9]


def _formulation(x: np.ndarray) -> list[float]:
    """A yield to raise, a viscosity that spans decades and has a target, and a cost to lower."""
    peak = np.array([0.7, 0.3, 0.6, 0.4])
    viscosity = 10 ** (2 + 1.5 * x[1] + x[2] * (1 - 0.5 * x[0]) + 0.5 * x[3])
    return [95 * math.exp(-2 * ((x - peak) ** 2).sum()), viscosity, 2 + x @ [5, 2, 3, 1]]


def weights(data: Path) -> Iterator[Row]:
    """The top row after 30 trials, with random weights and without any.

    Both are judged by one desirability with those weights, whose scale comes from both studies.
    """
    cases = {
        each.name: (each, each.bounds, ["minimize"] * each.objectives)
        for each in problems.SEVERAL_OBJECTIVES
    }
    goals = ["maximize", upswing.Target(4000), "minimize"]
    cases["A formulation with a target"] = (_formulation, [(0, 1)] * 4, goals)
    for name, case in cases.items():
        leads = np.array([_lead_of_weights(*case, seed) for seed in range(12)])
        won = np.where(np.abs(leads) < 1e-9, 0.5, leads > 0)
        yield {
            "Problem": name,
            "Objectives": len(case[2]),
            "Won against its top row": mean_and_error(won[:, 0]),
            "Against the best of its front": mean_and_error(won[:, 1]),
            "Ties": f"{np.mean(won[:, 0] == 0.5):.2f}",
        }


def _lead_of_weights(function: Callable, bounds: Any, goals: list, seed: int) -> np.ndarray:
    space = {f"x{k}": FloatDistribution(*ends) for k, ends in enumerate(bounds)}
    drawn = np.random.default_rng(seed).choice([1, 2, 4], len(goals), replace=False).tolist()

    def values(params: dict[str, float]) -> list[float]:
        return list(function(np.array(list(params.values()))))

    def declared(each: list) -> upswing.Problem:
        pairs = enumerate(zip(goals, each, strict=True))
        return upswing.Problem(space, [upswing.Metric(f"y{k}", g, weight=w) for k, (g, w) in pairs])

    both = upswing.create_study(problem=declared(drawn))
    fronts = []
    for each in (drawn, [None] * len(drawn)):
        study = upswing.create_study(problem=declared(each), seed=seed)
        study.optimize(lambda trial: values(trial.params), n_trials=30)
        both.add_trials(study.trials)
        front = [values(found.params) for found in study.recommend()]
        fronts.append(scores_of(both.problem.objectives, front))
    ours, theirs = map(Desirability.of(both.snapshot().history).log, fronts)
    return ours[0] - np.array([theirs[0], theirs.max()])


def plates(data: Path) -> Iterator[Row]:
    """Three plates of a noisy response with one peak, beside the same with no spacing."""
    for size, d, noise in ((96, 3, 0.2), (96, 5, 2.0), (24, 4, 0.2)):
        spaced, plain = (
            np.array([_three_plates(size, d, noise, seed, spacing) for seed in range(6)])
            for spacing in (None, 0.0)
        )
        yield {
            "Wells; parameters; noise": f"{size}; {d}; {noise}%",
            "Wells with a twin": f"{spaced[:, 0].mean():.2f}",
            "With no spacing": f"{plain[:, 0].mean():.2f}",
            "Median regret, %": np.median(spaced[:, 1]),
            "With no spacing, %": np.median(plain[:, 1]),
        }


def _three_plates(
    size: int, d: int, noise: float, seed: int, spacing: float | None
) -> tuple[float, float]:
    rng = np.random.default_rng(seed)
    centre = rng.uniform(0.15, 0.85, d)
    centre[: d * (seed % 2) // 2] = 1.2
    steepness = rng.uniform(0.3, 3, d)

    def loss(x: Any) -> float:
        return -100 * math.exp(-steepness @ (np.array(list(x)) - centre) ** 2)

    space = {f"x{k}": FloatDistribution(0, 1) for k in range(d)}
    study = upswing.create_study(space=space, sampler=GPSampler(seed=seed, spacing=spacing))
    for _ in range(3):
        batch = study.ask_batch(size)
        for trial in batch:
            study.tell(trial, loss(trial.params.values()) + noise * rng.normal())
    gaps = squareform(pdist([list(trial.params.values()) for trial in batch], "chebyshev"))
    twins = ((gaps + np.eye(size)).min(axis=1) < 0.01).mean()
    return twins, loss(study.recommend().params.values()) - loss(centre.clip(0, 1))


PARTS: dict[str, Callable[[Path], Iterator[Row]]] = {
    each.__name__: each for each in (compare, advice, weights, plates)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument("--data", type=Path, required=True, help="the folder of tables")
    options = parser.parse_args()
    upswing.logging.set_verbosity(logging.ERROR)
    for part in options.parts:
        records.keep(f"decisions-{part}", PARTS[part](options.data))


if __name__ == "__main__":
    main()
