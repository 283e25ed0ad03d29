"""Running an optimiser on a problem, and the record of such runs."""

import importlib
import inspect
import logging
import math
import warnings
from dataclasses import dataclass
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

RELEASE = "upswing-0.2.0"
"""The last release, as a peer."""
BASELINES = {"good": 20, "random": 1}
"""A baseline is the best, by true values, of so many random settings."""

Curve = list[tuple[int, float]]
"""The trials that set a new best, as (number, value). Under noise, the value is the true one.
With several objectives, it is minus the hypervolume so far."""


@dataclass(frozen=True)
class Series:
    """The runs of one optimiser, by problem and seed, which are kept in one file."""

    optimiser: str
    """Such as "upswing", "ax", "hebo", "optuna-tpe" or `RELEASE`."""
    variant: str | None = None
    """A name for code that is being tried out."""
    baseline: str | None = None
    """The key in `BASELINES` of the setting that each run starts from."""

    def saved(self) -> dict[tuple[str, int], dict[str, Any]]:
        """Each record has a "curve". If the run was stopped early, "trials" says after how many.

        With a baseline, "beaten" is the number of the first trial with a better true value.
        """
        return self._file.records()

    def record_missing(
        self,
        runs: list[tuple[Problem, int]],
        data: Path,
        trials: int | None = None,
        jobs: int = 1,
        again: bool = False,
    ) -> None:
        """Make the runs that are not saved, or that are too short, and save each as it ends.

        With `trials`, they stop after so many scored trials.
        """
        makers = {
            (problem.name, seed): partial(self._record, problem, seed, data, trials)
            for problem, seed in runs
            if takes_on(self.optimiser, problem)
        }
        too_short = {key for key, run in self.saved().items() if not lasts(run, trials)}
        self._file.drop(too_short & makers.keys())
        self._file.record_missing(makers, again, jobs)

    @property
    def _file(self) -> records.Runs:
        folder = f"{self.baseline}-baseline/" if self.baseline else ""
        suffix = f".{self.variant}" if self.variant else ""
        return records.Runs(folder + self.optimiser + suffix, ("problem", "seed"))

    def _record(self, problem: Problem, seed: int, data: Path, limit: int | None) -> dict[str, Any]:
        warnings.simplefilter("ignore")
        baseline = baseline_of(problem, seed, data, self.baseline) if self.baseline else None
        count = length(problem, limit)
        trials = _trials(self.optimiser, problem, seed, data, count, baseline)
        record = {"problem": problem.name, "seed": seed, "curve": curve_of(problem, trials)}
        if count < problem.budget:
            record["trials"] = limit
        if baseline:
            better = (trial.number for trial in trials if _truth(trial) < _truth(trials[0]))
            record["beaten"] = next(better, None)
        return record


def length(problem: Problem, trials: int | None) -> int:
    """How long a run is once it has so many scored trials, or else its whole budget."""
    if trials is None:
        return problem.budget
    return min(problem.budget, _edit(problem) + trials)


def lasts(run: dict[str, Any], trials: int | None) -> bool:
    """Whether a saved run has so many scored trials, or else its whole budget."""
    return run.get("trials", math.inf) >= (trials or math.inf)


def baseline_of(problem: Problem, seed: int, data: Path, quality: str) -> dict[str, Any]:
    """The setting that every optimiser starts from, on this problem and seed."""
    # With the run's own seed, Optuna's samplers would draw these settings again.
    study = _study("optuna-random", 1_000_000 + seed, 1)
    study.optimize(problem.objective(seed, data), n_trials=BASELINES[quality])
    return min(study.get_trials(deepcopy=False), key=_truth).params


def _truth(trial: Any) -> float:
    if not trial.values:
        return math.inf
    return trial.user_attrs.get("truth", trial.values[0])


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


def _trials(
    optimiser: str, problem: Problem, seed: int, data: Path, count: int, baseline: dict | None
) -> list[Any]:
    """One run, with only a seed set."""
    objective = problem.objective(seed, data)
    if optimiser in ("ax", "hebo"):
        if baseline:
            raise ValueError(f"The benchmark cannot give {optimiser} a baseline.")
        space = _space(problem.objective(seed, data))
        return (_ax if optimiser == "ax" else _hebo)(objective, space, count, seed)
    objectives = problem.problem.objectives if isinstance(problem, Front) else 1
    study = _study(optimiser, seed, objectives, baseline)
    for stage in filter(None, (_edit(problem), count - _edit(problem))):
        study.optimize(objective, n_trials=stage, catch=(BugError,))
    trials = study.get_trials(deepcopy=False)
    if any("fallback" in trial.system_attrs for trial in trials):
        raise RuntimeError(f"A trial of {problem.name}, seed {seed}, fell back from the model.")
    if baseline and trials[0].params != baseline:
        raise RuntimeError(f"{problem.name}, seed {seed}, did not start from its baseline.")
    return trials


def _study(optimiser: str, seed: int, objectives: int, baseline: dict | None = None) -> Any:
    name, _, sampler = optimiser.partition("-")
    library = importlib.import_module(name)
    if optimiser == RELEASE:
        if library.__version__ != sampler:
            raise SystemExit(f"Install Upswing {sampler} to record it, not {library.__version__}.")
        sampler = "gp"
    library.logging.set_verbosity(logging.ERROR)
    create = partial(
        library.create_study,
        directions=["minimize"] * objectives,
        sampler=getattr(library.samplers, SAMPLERS[sampler or "gp"])(seed=seed),
    )
    if not baseline:
        return create()
    if "baseline" in inspect.signature(library.create_study).parameters:
        return create(baseline=baseline)
    study = create()
    study.enqueue_trial(baseline)
    return study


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


def _hebo(objective: Objective, space: dict[str, Any], budget: int, seed: int) -> list[Any]:
    import torch
    from hebo.design_space.design_space import DesignSpace
    from hebo.optimizers.hebo import HEBO

    np.random.seed(seed)  # noqa: NPY002 (HEBO draws from the global generator.)
    torch.manual_seed(seed)
    kinds = {(0, 0): "num", (0, 1): "pow", (1, 0): "int", (1, 1): "pow_int"}
    design = [
        {"name": name, "type": kinds[d.step is not None, d.log], "lb": d.low, "ub": d.high}
        for name, d in space.items()
    ]
    hebo = HEBO(DesignSpace().parse(design), scramble_seed=seed)
    trials = []
    for number in range(budget):
        chosen = hebo.suggest()
        trials.append(_evaluated(objective, chosen.to_dict("records")[0], number))
        hebo.observe(chosen, np.array([trials[-1].values]))
    return trials


def _ax(objective: Objective, space: dict[str, Any], budget: int, seed: int) -> list[Any]:
    from ax import Client

    logging.disable(logging.WARNING)
    client = Client(random_seed=seed)
    trials = []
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
