"""Running an optimiser until its budget is spent, and the record of such runs."""

import importlib
import logging
import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import records
from benchmarks.curves import TASKS
from benchmarks.curves.tasks import Params, Training

Curve = list[tuple[float, float]]
"""The finished trials that set a new best, as (budget spent in whole runs, value)."""
Key = tuple[str, str, int]
"""A task's name, the unit of its budget, and a seed."""


@dataclass
class Meter:
    """Trains, and keeps count of what is spent and of what it has bought."""

    training: Training
    by: str
    budget: float
    """In whole runs."""
    spent: float = 0
    """In steps or seconds, like ``limit``."""
    trials: int = 0
    finished: int = 0
    curve: Curve = field(default_factory=list)

    @property
    def whole_run(self) -> float:
        return self.training.steps if self.by == "steps" else self.training.seconds

    @property
    def limit(self) -> float:
        return self.budget * self.whole_run

    def train(self, params: Params) -> Iterator[tuple[float, float]]:
        """Yields the loss and the trial's cost so far. Only the steps taken are charged."""
        before, (losses, seconds) = self.spent, self.training.train(params)
        self.trials += 1
        for step, loss in enumerate(losses):
            cost = step + 1 if self.by == "steps" else float(seconds[step])
            self.spent = before + cost
            yield float(loss), cost

    def finish(self, losses: list[float]) -> float:
        """The result of a trial that ran to its end. It counts only within the budget."""
        value = self.training.result(losses)
        if self.spent <= self.limit:
            self.finished += 1
            if value < (self.curve[-1][1] if self.curve else math.inf):
                self.curve.append((round(self.spent / self.whole_run, 4), value))
        return value


def objective_of(meter: Meter, library: Any, gives_cost: bool = False) -> Callable[[Any], float]:
    """The ordinary objective, which is the same for Upswing and Optuna."""

    def objective(trial: Any) -> float:
        losses = []
        for step, (loss, cost) in enumerate(meter.train(meter.training.suggest(trial))):
            losses.append(loss)
            if gives_cost:
                trial.set_cost(cost)
            if meter.training.steps > 1:
                trial.report(loss, step)
                if trial.should_prune():
                    raise library.TrialPruned
        return meter.finish(losses)

    return objective


def run(
    optimiser: str,
    task: str,
    seed: int,
    data: Path,
    by: str = "steps",
    budget: float = 20,
    **study_options: Any,
) -> dict[str, Any]:
    """Makes one run, and returns its record.

    The optimiser is "upswing", "upswing-unpruned", "optuna", "optuna-hyperband" or "asha-cqr".
    ``by`` is "steps" or "seconds", and the budget is in whole runs. ``study_options``, such as a
    sampler or a pruner, replace those that ``create_study`` would get.
    """
    if by not in TASKS[task].units:
        raise ValueError(f"The budget of {task} cannot be counted in {by}.")
    warnings.simplefilter("ignore")
    meter = Meter(TASKS[task].training(seed, Path(data)), by, budget)
    if optimiser == "asha-cqr":
        _asha_cqr(meter, seed)
    else:
        _optimize(optimiser, meter, seed, study_options)
    counts = {"trials": meter.trials, "finished": meter.finished}
    return {"task": task, "by": by, "seed": seed, **counts, "curve": meter.curve}


def _optimize(optimiser: str, meter: Meter, seed: int, study_options: dict[str, Any]) -> None:
    name, _, variant = optimiser.partition("-")
    library = importlib.import_module(name)
    library.logging.set_verbosity(logging.ERROR)
    sampler = library.samplers.GPSampler if name == "upswing" else library.samplers.TPESampler
    # Hyperband draws a trial's bracket from the study's name, which is otherwise random.
    options = {"sampler": sampler(seed=seed), "study_name": f"seed-{seed}"}
    if variant:
        pruner = {"hyperband": "HyperbandPruner", "unpruned": "NopPruner"}[variant]
        options["pruner"] = getattr(library.pruners, pruner)()
    study = library.create_study(**options | study_options)

    def stop_when_spent(study: Any, trial: Any) -> None:
        if meter.spent >= meter.limit:
            study.stop()

    gives_cost = name == "upswing" and meter.by == "seconds"
    ending = {"max_cost": meter.limit} if gives_cost else {"callbacks": [stop_when_spent]}
    study.optimize(objective_of(meter, library, gives_cost), **ending)
    if name == "upswing" and any("fallback" in trial.system_attrs for trial in study.trials):
        raise RuntimeError(f"A trial of seed {seed} fell back from the model.")


def _asha_cqr(meter: Meter, seed: int) -> None:
    """Syne Tune's scheduler, called as its ``Tuner`` would with one worker."""
    from syne_tune import config_space
    from syne_tune.backend.trial_status import Trial
    from syne_tune.optimizer.baselines import ASHACQR
    from syne_tune.optimizer.scheduler import SchedulerDecision

    np.random.seed(seed)  # noqa: NPY002 (Syne Tune also draws from the global generator.)
    kinds = {(0, 0): "uniform", (0, 1): "loguniform", (1, 0): "randint", (1, 1): "lograndint"}
    space = {
        name: getattr(config_space, kinds[domain.is_integer, domain.log])(domain.low, domain.high)
        for name, domain in meter.training.space.items()
    }
    steps = meter.training.steps
    scheduler = ASHACQR(space, metric="loss", time_attr="step", max_t=steps, random_seed=seed)
    while meter.spent < meter.limit:
        trial, losses = Trial(meter.trials, scheduler.suggest().config, datetime.now()), []
        scheduler.on_trial_add(trial)
        for loss, _ in meter.train(trial.config):
            if math.isnan(loss):
                scheduler.on_trial_error(trial)
                break
            losses.append(loss)
            decision = scheduler.on_trial_result(trial, {"loss": loss, "step": len(losses)})
            if decision == SchedulerDecision.STOP:
                scheduler.on_trial_remove(trial)
                break
        if len(losses) == steps:
            meter.finish(losses)


def saved(label: str, budget: int) -> dict[Key, Curve]:
    return _file(label, budget).curves()


def record_missing(
    label: str, budget: int, keys: list[Key], data: Path, jobs: int = 1, again: bool = False
) -> None:
    """Make the runs that are not saved, and save each as it ends.

    A label is an optimiser's name, and then perhaps a dot and the name of a variant.
    """
    optimiser = label.partition(".")[0]
    makers = {
        (task, by, seed): partial(run, optimiser, task, seed, data, by, budget)
        for task, by, seed in keys
        if _takes_on(optimiser, task)
    }
    _file(label, budget).record_missing(makers, again, jobs)


def _file(label: str, budget: int) -> records.Runs:
    return records.Runs(f"budget/{label}.{budget}", ("task", "by", "seed"))


def _takes_on(optimiser: str, task: str) -> bool:
    match optimiser:
        case "upswing-unpruned":
            return TASKS[task].kind == "misleading"
        case "asha-cqr":
            return TASKS[task].kind not in ("deepar", "lora")  # It needs a fixed number of steps.
    return True
