"""Running an optimiser on a problem, and the record of the peers' runs."""

import importlib
import json
import logging
import math
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import upswing
from benchmarks.suite import Problem
from benchmarks.suite.tables import Objective

RESULTS = Path(__file__).parents[1] / "results"
SAMPLERS = {
    "gp": "GPSampler",
    "tpe": "TPESampler",
    "random": "RandomSampler",
    "cma": "CmaEsSampler",
}

Curve = list[tuple[int, float]]
"""The trials that set a new best, as (number, value). Under noise, the value is the true one."""
Curves = dict[tuple[str, int], Curve]
"""By problem and seed."""


def curve_of(trials: Iterable[Any]) -> Curve:
    curve, best = [], math.inf
    for trial in trials:
        if trial.value is not None and trial.value < best:
            best = trial.value
            curve.append((trial.number, trial.user_attrs.get("truth", best)))
    return curve


def recorded(peer: str, problems: list[Problem], seeds: int, data: Path) -> Curves:
    """The peer's recorded runs, after making those that are missing from the record."""
    path = RESULTS / f"{peer}.jsonl"
    records = map(json.loads, path.read_text().splitlines()) if path.exists() else ()
    curves = {(record["problem"], record["seed"]): record["curve"] for record in records}
    for seed in range(seeds):
        for problem in problems:
            if (problem.name, seed) not in curves:
                curve = curves[problem.name, seed] = curve_of(trials_of(peer, problem, seed, data))
                record = {"problem": problem.name, "seed": seed, "curve": curve}
                with path.open("a") as file:
                    print(json.dumps(record), file=file)
    return curves


def trials_of(optimiser: str, problem: Problem, seed: int, data: Path) -> list[Any]:
    """One run of ``"upswing"``, ``"ax"`` or the like of ``"optuna-tpe"``, with only a seed set."""
    upswing.logging.set_verbosity(logging.ERROR)
    warnings.simplefilter("ignore")
    if optimiser == "ax":
        return _ax(problem.objective(seed, data), problem.budget, seed)
    study = _study(optimiser, seed)
    study.optimize(problem.objective(seed, data), n_trials=problem.budget)
    if any("fallback" in trial.system_attrs for trial in study.get_trials(deepcopy=False)):
        raise RuntimeError(f"A trial of {problem.name}, seed {seed}, fell back from the model.")
    return study.get_trials(deepcopy=False)


def _study(optimiser: str, seed: int) -> Any:
    name, _, sampler = optimiser.partition("-")
    library = importlib.import_module(name)
    library.logging.set_verbosity(logging.ERROR)
    return library.create_study(
        sampler=getattr(library.samplers, SAMPLERS[sampler or "gp"])(seed=seed)
    )


def _ax(objective: Objective, budget: int, seed: int) -> list[Any]:
    """Ax needs its space up front, so one trial that does not count finds it out."""
    from ax import Client

    logging.disable(logging.WARNING)
    probe = upswing.create_study()
    probe.optimize(objective, n_trials=1)
    space = probe.trials[0].distributions
    client, trials = Client(random_seed=seed), []
    client.configure_experiment([_ax_parameter(name, d) for name, d in _aliased(space).items()])
    client.configure_optimization(objective="-loss")
    for number in range(budget):
        [(index, chosen)] = client.get_next_trials(1).items()
        params = {name: chosen[alias] for name, alias in zip(space, _aliased(space), strict=True)}
        trials.append(trial := upswing.trial.FixedTrial(params, number))
        trial.values = [objective(trial)]
        client.complete_trial(index, {"loss": float(trial.value)})
    return trials


def _aliased(space: dict[str, Any]) -> dict[str, Any]:
    """Ax takes only identifiers as names."""
    return {f"p{k}": distribution for k, distribution in enumerate(space.values())}


def _ax_parameter(name: str, distribution: Any) -> Any:
    from ax import ChoiceParameterConfig, RangeParameterConfig

    if isinstance(distribution, upswing.distributions.CategoricalDistribution):
        return ChoiceParameterConfig(name, list(distribution.choices), "str", is_ordered=False)
    return RangeParameterConfig(
        name,
        (distribution.low, distribution.high),
        "float" if distribution.step is None else "int",
        scaling="log" if distribution.log else "linear",
    )
