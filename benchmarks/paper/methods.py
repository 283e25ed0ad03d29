"""Ways to run a problem. Each returns the noise-free outputs (n, outputs) of its evaluations."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import qmc

import upswing
from benchmarks import peers
from benchmarks.paper.problems import Problem
from upswing import acquisition as acq
from upswing import gp
from upswing.distributions import FloatDistribution

Method = Callable[[Problem, int, int], np.ndarray]
"""Takes the problem, the number of evaluations and the seed."""


def study(q: int = 1, *, random: bool = False, **options: Any) -> Method:
    """A study as a user would run it, in batches of q, with these options of `GPSampler`."""

    def run(problem: Problem, budget: int, seed: int) -> np.ndarray:
        count, rng = problem.objectives, np.random.default_rng(seed)
        sampler = upswing.samplers.GPSampler(reference_point=problem.reference or None, **options)
        campaign = upswing.create_study(
            directions=["minimize"] * count,
            sampler=upswing.samplers.RandomSampler() if random else sampler,
            seed=seed,
            space={
                f"x{k}": FloatDistribution(low, high, step=problem.steps.get(k))
                for k, (low, high) in enumerate(problem.bounds)
            },
        )
        outputs = []
        while len(outputs) < budget:
            for trial in campaign.ask_batch(min(q, budget - len(outputs))):
                outputs.append(y := problem(np.array(list(trial.params.values()))))
                noise = problem.noise * rng.standard_normal()
                told = campaign.tell(trial, y[:count] + noise, constraints=y[count:])
                if "fallback" in told.system_attrs:
                    raise RuntimeError(f"Trial {told.number} fell back from the model.")
        return np.array(outputs)

    return run


@dataclass(frozen=True)
class Bare:
    """Upswing's model under the paper's optimiser, which never looks around the best point.

    It climbs from 16 starts, drawn by Boltzmann weights from the candidates. With no more
    candidates than that, the starts are simply random. Temperatures select the sampled estimator.
    """

    logarithmic: bool = True
    candidates: int = 16
    temperatures: acq.Temperatures | None = None
    q: int = 1

    def __call__(self, problem: Problem, budget: int, seed: int) -> np.ndarray:
        rng, d = np.random.default_rng(seed), len(problem.bounds)
        domain = acq.Domain([acq.Interval()] * d).repeated(self.q)
        effort = acq.Effort(self.candidates, starts=16 if self.q == 1 else 4, steps=100)
        fits: list[gp.Hyperparameters] = []

        def propose(x: np.ndarray, y: np.ndarray) -> np.ndarray:
            data = gp.Data(x, y)
            if not fits or self.q > 1 or len(y) % 4 == 0:
                fits.append(gp.fit(data, starts=fits[-1:]))
            model = data.surrogate(fits[-1]).process
            scales = np.tile(model.kernel.lengthscales, self.q)
            search = acq.Search(domain, rng, scales=scales, effort=effort)
            return search.maximize(self._acquisition(model, x, rng)).reshape(self.q, d)

        return _loop(problem, budget, seed, propose)

    def _acquisition(
        self, model: gp.GaussianProcess, x: np.ndarray, rng: np.random.Generator
    ) -> acq.Acquisition:
        if self.temperatures is None:
            worth = acq.Pointwise(model, acq.LogEI(model.targets.max()))
        else:
            outlook = acq.Outlook.draw(acq.Goal.of([model], x, rng), rng, samples=128, batch=self.q)
            worth = acq.BatchImprovement(outlook, self.temperatures)
        return worth if self.logarithmic else acq.exponentiated(worth)


def botorch(q: int) -> Method:
    """BoTorch's own model and joint qLogEI."""

    def run(problem: Problem, budget: int, seed: int) -> np.ndarray:
        import torch

        torch.manual_seed(seed)
        return _loop(problem, budget, seed, lambda x, y: peers.next_batch(x, y, q))

    return run


def botorch_saas(q: int, startup: int) -> Method:
    """BoTorch's fully Bayesian SAAS model and joint qLogEI, after so many Sobol points."""

    def run(problem: Problem, budget: int, seed: int) -> np.ndarray:
        import torch

        torch.manual_seed(seed)
        return _loop(problem, budget, seed, lambda x, y: saas_batch(saas_model(x, y), q), startup)

    return run


def saas_model(x: np.ndarray, y: np.ndarray) -> Any:
    """BoTorch's fully Bayesian SAAS model of the values y (n,), sampled with its defaults."""
    import torch
    from botorch.fit import fit_fully_bayesian_model_nuts
    from botorch.models.fully_bayesian import SaasFullyBayesianSingleTaskGP

    targets = torch.tensor((y - y.mean()) / y.std())[:, None]
    model = SaasFullyBayesianSingleTaskGP(torch.tensor(x), targets)
    fit_fully_bayesian_model_nuts(model, disable_progbar=True, seed=int(torch.randint(2**31, ())))
    return model


def saas_batch(model: Any, q: int) -> np.ndarray:
    """The batch (q, d) of joint qLogEI under that model."""
    from botorch.acquisition import qLogExpectedImprovement

    improvement = qLogExpectedImprovement(model, best_f=model.train_targets.max())
    return peers.optimised(improvement, q, model.train_inputs[0].shape[-1])


def optuna(sampler: str) -> Method:
    """One of Optuna's samplers with its defaults, one trial at a time, on one objective."""

    def run(problem: Problem, budget: int, seed: int) -> np.ndarray:
        import optuna

        def objective(trial: optuna.Trial) -> float:
            x = [trial.suggest_float(f"x{k}", *bounds) for k, bounds in enumerate(problem.bounds)]
            return problem(np.array(x))[0]

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        peer = optuna.create_study(sampler=getattr(optuna.samplers, sampler)(seed=seed))
        peer.optimize(objective, budget)
        return np.array([trial.values for trial in peer.trials])

    return run


def _loop(
    problem: Problem,
    budget: int,
    seed: int,
    propose: Callable[[Any, Any], np.ndarray],
    startup: int | None = None,
) -> np.ndarray:
    """Start from Sobol points, by default 2d. ``propose`` maximises, in the unit cube."""
    d = len(problem.bounds)
    startup = startup or 2 * d
    x = qmc.Sobol(d, rng=seed).random_base2((startup - 1).bit_length())[:startup]
    y = np.array([problem.at_unit(point) for point in x])
    while len(x) < budget:
        batch = propose(x, -y[:, 0])
        x, y = np.vstack([x, batch]), np.vstack([y, [problem.at_unit(point) for point in batch]])
    return y[:budget]
