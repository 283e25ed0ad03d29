"""The two experiments that are not plain runs on a test function."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.interpolate import RBFInterpolator

import upswing
from benchmarks.paper.methods import Method
from benchmarks.paper.problems import Problem, ackley
from upswing import acquisition as acq
from upswing import gp
from upswing.distributions import FloatDistribution

MOST_FLOW, MOST_TOTAL_FLOW = 1000, 2000


def vanishing_share(d: int, rule: type[acq.Rule], seed: int) -> list[tuple[int, float]]:
    """By size of the data, the share of random points where the gradient is below 1e-10.

    As in the paper, a fifth of the data lie near the optimum of Ackley, as if a search had run.
    """
    rng, problem, curve = np.random.default_rng(seed), ackley(d), []
    for n in range(10, 81, 10):
        x = np.vstack([rng.random((n - n // 5, d)), rng.normal(1 / 3, 0.025, (n // 5, d))])
        data = gp.Data(x, -np.array([problem.at_unit(point)[0] for point in x]))
        model = data.surrogate(gp.fit(data)).process
        worth = acq.Pointwise(model, rule(model.targets.max()))
        slopes = np.linalg.norm(worth.value_and_grad(rng.random((2000, d)))[1], axis=1)
        curve.append((n, float(np.mean(slopes < 1e-10))))
    return curve


@cache
def nanoparticles(data: Path) -> Problem:
    """A smoothed RBF fit to the mean loss of each recipe. The last parameter is the flow."""
    frame = pd.read_csv(data / "lab_agnp.csv")
    losses = frame.groupby(list(frame.columns[:5]))["loss"].mean()
    x = np.array(losses.index.tolist())
    low, high = x.min(axis=0), np.append(x.max(axis=0)[:4], MOST_FLOW)
    fit = RBFInterpolator((x - low) / (high - low), losses, kernel="linear", smoothing=0.05)
    bounds = list(zip(low, high, strict=True))
    return Problem("Nanoparticles", lambda p: fit([(p - low) / (high - low)])[0], bounds, None)


def flow_limited(random_flows: bool, acquisition: str | None = "logei") -> Method:
    """Five random trials, then batches of three whose flows add up to 2,000 at most.

    With ``random_flows``, the paper's heuristic draws the flows and leaves the rest to the model.
    With no acquisition, all is random.
    """

    def run(problem: Problem, budget: int, seed: int) -> np.ndarray:
        names = ["silver", "polymer", "citrate", "seed", "flow"]
        space = {n: FloatDistribution(*b) for n, b in zip(names, problem.bounds, strict=True)}
        limits = {"space": space, "parameter_constraints": [f"sum(flow) <= {MOST_TOTAL_FLOW}"]}
        chance = upswing.create_study(sampler=upswing.samplers.RandomSampler(seed), **limits)
        sampler = chance.sampler
        if acquisition:
            sampler = upswing.samplers.GPSampler(acquisition=acquisition, n_startup_trials=5)
        study, outputs = upswing.create_study(sampler=sampler, seed=seed, **limits), []
        while len(outputs) < budget:
            if not outputs or random_flows:
                for drawn in chance.ask_batch(3) if outputs else [chance.ask() for _ in range(5)]:
                    study.enqueue_trial({"flow": drawn.params["flow"]} if outputs else drawn.params)
            batch = study.ask_batch(3 if outputs else 5)
            if outputs and sum(trial.params["flow"] for trial in batch) > MOST_TOTAL_FLOW:
                raise RuntimeError("A batch broke the limit on the total flow.")
            for trial in batch:
                outputs.append(problem(np.array(list(trial.params.values()))))
                study.tell(trial, outputs[-1])
        return np.array(outputs[:budget])

    return run
