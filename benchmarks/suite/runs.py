"""Running an optimiser on a problem, and the record of such runs."""

import importlib
import logging
import math
import warnings
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import moocore
import numpy as np

from benchmarks import records
from benchmarks.suite import Problem, takes_on
from benchmarks.suite.edited import BugError, Edited
from benchmarks.suite.synthetic import Front
from benchmarks.suite.tables import Objective

SAMPLERS = {
    "gp": "GPSampler",
    "tpe": "TPESampler",
    "random": "RandomSampler",
    "cma": "CmaEsSampler",
}

Curve = list[tuple[int, float]]
"""The trials that set a new best, as (number, value). Under noise, the value is the true one.
With several objectives, it is minus the hypervolume so far."""
Curves = dict[tuple[str, int], Curve]
"""By problem and seed."""


def saved(label: str) -> Curves:
    """The runs in ``results/LABEL.jsonl``."""
    return _file(label).curves()


def record_missing(
    label: str, runs: list[tuple[Problem, int]], data: Path, jobs: int = 1, again: bool = False
) -> None:
    """Make the runs of these problems and seeds that are not saved, and save each as it ends.

    A label is an optimiser's name, and then perhaps a dot and the name of a variant.
    """
    optimiser = label.partition(".")[0]
    makers = {
        (problem.name, seed): partial(_record, optimiser, problem, seed, data)
        for problem, seed in runs
        if takes_on(optimiser, problem)
    }
    _file(label).record_missing(makers, again, jobs)


def _file(label: str) -> records.Runs:
    return records.Runs(label, ("problem", "seed"))


def _record(optimiser: str, problem: Problem, seed: int, data: Path) -> dict[str, Any]:
    curve = curve_of(problem, trials_of(optimiser, problem, seed, data))
    return {"problem": problem.name, "seed": seed, "curve": curve}


def curve_of(problem: Problem, trials: list[Any]) -> Curve:
    losses = [trial.values[0] if trial.values else math.inf for trial in trials]
    if isinstance(problem, Front):
        values, reference = [trial.values for trial in trials], problem.problem.reference
        losses = [-moocore.hypervolume(values[: n + 1], ref=reference) for n in range(len(values))]
    curve, best = [], math.inf
    for trial, loss in zip(trials, losses, strict=True):
        if trial.number >= _edit(problem) and loss < best:
            best = loss
            curve.append((trial.number, trial.user_attrs.get("truth", best)))
    return curve


def _edit(problem: Problem) -> int:
    return problem.edit if isinstance(problem, Edited) else 0


def trials_of(optimiser: str, problem: Problem, seed: int, data: Path) -> list[Any]:
    """One run of "upswing", "ax", "hebo" or the like of "optuna-tpe", with only a seed set."""
    warnings.simplefilter("ignore")
    objective = problem.objective(seed, data)
    if optimiser in ("ax", "hebo"):
        return (_ax if optimiser == "ax" else _hebo)(objective, problem.budget, seed)
    study = _study(optimiser, seed, problem.problem.objectives if isinstance(problem, Front) else 1)
    for count in filter(None, (_edit(problem), problem.budget - _edit(problem))):
        study.optimize(objective, n_trials=count, catch=(BugError,))
    if any("fallback" in trial.system_attrs for trial in study.get_trials(deepcopy=False)):
        raise RuntimeError(f"A trial of {problem.name}, seed {seed}, fell back from the model.")
    return study.get_trials(deepcopy=False)


def _study(optimiser: str, seed: int, objectives: int) -> Any:
    name, _, sampler = optimiser.partition("-")
    library = importlib.import_module(name)
    library.logging.set_verbosity(logging.ERROR)
    return library.create_study(
        directions=["minimize"] * objectives,
        sampler=getattr(library.samplers, SAMPLERS[sampler or "gp"])(seed=seed),
    )


def _space(objective: Objective) -> dict[str, Any]:
    """Ax and HEBO need the space up front, so one trial that does not count finds it out."""
    probe = _study("optuna-random", 0, 1)
    probe.optimize(objective, n_trials=1)
    return probe.trials[0].distributions


def _evaluated(objective: Objective, params: dict[str, Any], number: int) -> Any:
    """HEBO needs NumPy 1, where Upswing does not run, so the trial is one of Optuna's."""
    from optuna.trial import FixedTrial

    trial = FixedTrial(params, number)
    values = [float(objective(trial))]
    return SimpleNamespace(number=number, values=values, user_attrs=trial.user_attrs)


def _hebo(objective: Objective, budget: int, seed: int) -> list[Any]:
    import torch
    from hebo.design_space.design_space import DesignSpace
    from hebo.optimizers.hebo import HEBO

    np.random.seed(seed)  # noqa: NPY002 (HEBO draws from the global generator.)
    torch.manual_seed(seed)
    kinds = {(0, 0): "num", (0, 1): "pow", (1, 0): "int", (1, 1): "pow_int"}
    space = [
        {"name": name, "type": kinds[d.step is not None, d.log], "lb": d.low, "ub": d.high}
        for name, d in _space(objective).items()
    ]
    hebo, trials = HEBO(DesignSpace().parse(space), scramble_seed=seed), []
    for number in range(budget):
        chosen = hebo.suggest()
        trials.append(_evaluated(objective, chosen.to_dict("records")[0], number))
        hebo.observe(chosen, np.array([trials[-1].values]))
    return trials


def _ax(objective: Objective, budget: int, seed: int) -> list[Any]:
    from ax import Client

    logging.disable(logging.WARNING)
    space, client, trials = _space(objective), Client(random_seed=seed), []
    client.configure_experiment([_ax_parameter(name, d) for name, d in _aliased(space).items()])
    client.configure_optimization(objective="-loss")
    for number in range(budget):
        [(index, chosen)] = client.get_next_trials(1).items()
        params = {name: chosen[alias] for name, alias in zip(space, _aliased(space), strict=True)}
        trials.append(_evaluated(objective, params, number))
        client.complete_trial(index, {"loss": trials[-1].values[0]})
    return trials


def _aliased(space: dict[str, Any]) -> dict[str, Any]:
    """Ax takes only identifiers as names."""
    return {f"p{k}": distribution for k, distribution in enumerate(space.values())}


def _ax_parameter(name: str, distribution: Any) -> Any:
    from ax import ChoiceParameterConfig, RangeParameterConfig

    if hasattr(distribution, "choices"):
        return ChoiceParameterConfig(name, list(distribution.choices), "str", is_ordered=False)
    return RangeParameterConfig(
        name,
        (distribution.low, distribution.high),
        "float" if distribution.step is None else "int",
        scaling="log" if distribution.log else "linear",
    )
