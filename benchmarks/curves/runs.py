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
from benchmarks.suite.runs import RELEASE

_PRUNERS = {"hyperband": "HyperbandPruner", "unpruned": "NopPruner"}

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
    """In whole runs, or in trials."""
    spent: float = 0
    """In steps or seconds, like ``limit``."""
    trials: int = 0
    finished: int = 0
    best: float = math.inf
    """The least result so far. Under noise, the curve has that trial's true value."""
    curve: Curve = field(default_factory=list)

    @property
    def whole_run(self) -> float:
        return self.training.seconds if self.by == "seconds" else self.training.steps

    @property
    def limit(self) -> float:
        return self.budget * self.whole_run

    def train(self, params: Params, paid: int = 0) -> Iterator[tuple[float, float]]:
        """Yields the loss and the trial's cost so far. The first ``paid`` steps are not charged."""
        before = self.spent
        losses, seconds = self.training.train(params)
        self.trials += 1
        for step, loss in enumerate(losses):
            cost = float(seconds[step]) if self.by == "seconds" else max(step + 1 - paid, 0)
            self.spent = before + cost
            yield float(loss), cost

    def finish(self, params: Params, losses: list[float]) -> float:
        """The result of a trial that ran to its end. It counts only within the budget."""
        value = self.training.result(losses)
        if self.by == "trials" or self.spent <= self.limit:
            self.finished += 1
            if value < self.best:
                self.best = value
                spent = self.trials if self.by == "trials" else self.spent / self.whole_run
                truth = self.training.truth
                self.curve.append((round(spent, 4), truth(params) if truth else value))
        return value


def objective_of(meter: Meter, library: Any, gives_cost: bool = False) -> Callable[[Any], float]:
    """The ordinary objective, which is the same for Upswing and Optuna."""

    def objective(trial: Any) -> float:
        params = meter.training.suggest(trial)
        earlier = trial.resumed_from if meter.by == "checkpoints" else None
        paid = earlier.last_step + 1 if earlier else 0
        losses = []
        for step, (loss, cost) in enumerate(meter.train(params, paid)):
            losses.append(loss)
            if gives_cost:
                trial.set_cost(cost)
            if meter.training.steps > 1 and step >= paid:
                trial.report(loss, step)
                if trial.should_prune():
                    raise library.TrialPruned
        return meter.finish(params, losses)

    return objective


def run(
    optimiser: str, task: str, seed: int, data: Path, by: str = "steps", budget: int = 20
) -> dict[str, Any]:
    """Makes one run, and returns its record.

    The optimiser is "upswing", "upswing-unpruned", `RELEASE`, "optuna", "optuna-hyperband" or
    "asha-cqr". ``by`` is one of the task's units. The budget is in trials, or else in whole runs.
    """
    if by not in TASKS[task].units:
        raise ValueError(f"The budget of {task} cannot be counted in {by}.")
    warnings.simplefilter("ignore")
    meter = Meter(TASKS[task].training(seed, Path(data)), by, budget)
    facts = {}
    if optimiser == "asha-cqr":
        _asha_cqr(meter, seed)
    else:
        study = _optimize(optimiser, meter, seed)
        if by == "trials":
            facts = _harm(study, meter)
    counts = {"trials": meter.trials, "finished": meter.finished}
    counts["spent"] = round(meter.spent / meter.whole_run, 3)
    return {"task": task, "by": by, "seed": seed, **counts, **facts, "curve": meter.curve}


def _optimize(optimiser: str, meter: Meter, seed: int) -> Any:
    name, _, variant = optimiser.partition("-")
    library = importlib.import_module(name)
    if optimiser == RELEASE and library.__version__ != variant:
        raise SystemExit(f"Install Upswing {variant} to record it, not {library.__version__}.")
    library.logging.set_verbosity(logging.ERROR)
    sampler = library.samplers.GPSampler if name == "upswing" else library.samplers.TPESampler
    # Hyperband draws a trial's bracket from the study's name, which is otherwise random.
    options = {"sampler": sampler(seed=seed), "study_name": f"seed-{seed}"}
    if variant in _PRUNERS:
        options["pruner"] = getattr(library.pruners, _PRUNERS[variant])()
    study = library.create_study(**options)

    def stop_when_spent(study: Any, trial: Any) -> None:
        if meter.spent >= meter.limit:
            study.stop()

    if meter.by == "trials":
        study.enqueue_trial(meter.training.baseline(seed))
        study.optimize(objective_of(meter, library), n_trials=meter.budget)
    elif name == "upswing":
        study.optimize(objective_of(meter, library, gives_cost=True), max_cost=meter.limit)
    else:
        study.optimize(objective_of(meter, library), callbacks=[stop_when_spent])
    if name == "upswing" and any("fallback" in trial.system_attrs for trial in study.trials):
        raise RuntimeError(f"A trial of seed {seed} fell back from the model.")
    return study


def _harm(study: Any, meter: Meter) -> dict[str, Any]:
    """What the pruned trials would have come to: if one was the best, and if intervals held."""
    pruned = [trial for trial in study.trials if trial.state.name == "PRUNED"]
    ends = [meter.training.outcome(trial.params) for trial in pruned]
    notes = [trial.system_attrs["pruned"] for trial in pruned]
    pairs = zip(notes, ends, strict=True)
    held = [note["low"][0] <= end <= note["high"][0] for note, end in pairs if "low" in note]
    is_lost = min(ends, default=math.inf) < meter.best
    return {"best pruned": is_lost, "intervals": len(held), "held": sum(held)}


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
            meter.finish(trial.config, losses)


def saved(label: str, budget: int) -> dict[Key, dict[str, Any]]:
    return _file(label, budget).records()


def record_missing(
    label: str, budget: int, keys: list[Key], data: Path, jobs: int = 1, again: bool = False
) -> None:
    """Make the runs that are not saved, and save each as it ends.

    A label is an optimiser's name, and then perhaps a "+" and the name of a variant.
    """
    optimiser = label.partition("+")[0]
    makers = {
        (task, by, seed): partial(run, optimiser, task, seed, data, by, budget)
        for task, by, seed in keys
        if _takes_on(optimiser, task, by, budget)
    }
    _file(label, budget).record_missing(makers, again, jobs)


def _file(label: str, budget: int) -> records.Runs:
    return records.Runs(f"budget/{label}.{budget}", ("task", "by", "seed"))


def _takes_on(optimiser: str, task: str, by: str, budget: int) -> bool:
    kind = TASKS[task].kind
    if optimiser == "upswing-unpruned":
        return by == "trials" or (kind, by, budget) == ("misleading", "steps", 20)
    if optimiser == "asha-cqr" and kind in ("deepar", "lora"):
        return False  # It needs a fixed number of steps.
    return optimiser == "upswing" or by in ("steps", "seconds")
