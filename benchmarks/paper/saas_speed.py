"""The CPU time of a batch of 4 from fully Bayesian SAAS, beside BoTorch's, on the same data.

The data are the first 52 trials of our own run on Hartmann-6 in 100 dimensions, which is about the
middle of the experiment ``embedded``. Imports are not timed, and nor is Numba's compiling.
"""

import logging
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import upswing
from benchmarks import records
from benchmarks.paper.methods import saas_batch, saas_model
from benchmarks.paper.problems import hartmann
from upswing.distributions import FloatDistribution


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    began = time.process_time()
    return function(*arguments), time.process_time() - began


def main() -> None:
    import botorch.models.fully_bayesian  # noqa: F401
    import numpyro.infer  # noqa: F401

    upswing.logging.set_verbosity(logging.WARNING)
    torch.manual_seed(0)
    problem, space = hartmann(100), {f"x{k}": FloatDistribution(0, 1) for k in range(100)}
    sampler = upswing.samplers.GPSampler(saas="nuts")
    study, fresh = (upswing.create_study(sampler=sampler, space=space, seed=0) for _ in range(2))
    for _ in range(13):
        for trial in study.ask_batch(4):
            study.tell(trial, problem(np.array(list(trial.params.values())))[0])
    fresh.add_trials(trials := study.trials)
    studies = {"continuing its chain": study, "with a new chain": fresh}
    ours = {label: timed(each.ask_batch, 4)[1] for label, each in studies.items()}
    x = np.array([list(trial.params.values()) for trial in trials])
    model, sampling = timed(saas_model, x, -np.array([trial.value for trial in trials]))
    theirs = sampling + timed(saas_batch, model, 4)[1]
    seconds = {"BoTorch, with its defaults": theirs} | {f"Upswing, {k}": v for k, v in ours.items()}
    rows = ({"A batch of 4": k, "CPU s": v, "Ratio": theirs / v} for k, v in seconds.items())
    records.keep("saas-speed", rows)


if __name__ == "__main__":
    main()
