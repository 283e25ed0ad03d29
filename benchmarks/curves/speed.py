"""CPU time of a suggestion and of ``should_prune``, in a study of 200 trials with curves."""

import logging
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.curves import TASKS
from benchmarks.curves.tasks import Training
from benchmarks.markdown import Row

TASK = "lcbench_126025"
EARLIER, TIMED = 200, 20


def timed_trials(library: Any, study: Any, training: Training, count: int) -> tuple[list, list]:
    """The CPU milliseconds of each trial outside its training loop, and of each ``should_prune``.

    The first includes the end of the trial, so it does not matter where a model is fitted.
    """
    trials, calls, loop = [], [], 0.0

    def objective(trial: Any) -> float:
        nonlocal loop
        params = training.suggest(trial)
        entered = time.process_time()
        try:
            for step, loss in enumerate(training.train(params)[0]):
                trial.report(loss, step)
                asked = time.process_time()
                stop = trial.should_prune()
                calls.append(1e3 * (time.process_time() - asked))
                if stop:
                    raise library.TrialPruned
            return loss
        finally:
            loop = time.process_time() - entered

    for _ in range(count):
        began = time.process_time()
        study.optimize(objective, n_trials=1)
        trials.append(1e3 * (time.process_time() - began - loop))
    return trials, calls


def measure(data: Path) -> list[Row]:
    """Upswing makes 200 trials, and Optuna's GP is given the same settings, all run to the end.

    Each then makes one trial to warm up, and is timed for the next 20.
    """
    import optuna

    import upswing

    warnings.simplefilter("ignore")
    for library in (upswing, optuna):
        library.logging.set_verbosity(logging.ERROR)
    training = TASKS[TASK].training(0, data)
    ours = upswing.create_study(sampler=upswing.samplers.GPSampler(seed=0))
    timed_trials(upswing, ours, training, EARLIER)
    theirs = optuna.create_study(sampler=optuna.samplers.GPSampler(seed=0))
    for trial in ours.trials:
        theirs.enqueue_trial(trial.params)
    theirs.optimize(lambda trial: training.train(training.suggest(trial))[0][-1], EARLIER)
    for library, study in ((upswing, ours), (optuna, theirs)):
        timed_trials(library, study, training, 1)
    trials, calls = timed_trials(upswing, ours, training, TIMED)
    peer = np.mean(timed_trials(optuna, theirs, training, TIMED)[0])
    return [
        {
            "Trials so far": EARLIER,
            "A suggestion, ms": np.mean(trials),
            "Optuna's GP, ms": peer,
            "Ratio": peer / np.mean(trials),
            "`should_prune`, ms": np.mean(calls),
            "Its slowest": max(calls),
        }
    ]
