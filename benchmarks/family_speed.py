"""CPU time of the LogEI family's larger members, beside BoTorch and Optuna.

    python -m benchmarks.family_speed

Upswing and BoTorch maximise the same acquisition on the same model, from building it to the final
point. BoTorch's function, on fresh samples, then judges both answers. Upswing and Optuna run the
same study, fits included.
"""

import logging
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import optuna
import torch
from botorch import acquisition as single
from botorch.acquisition.multi_objective.logei import qLogNoisyExpectedHypervolumeImprovement
from botorch.models import ModelListGP
from botorch.sampling import SobolQMCNormalSampler

import upswing
from benchmarks import peers, records
from benchmarks.markdown import Row
from benchmarks.speed import levy, milliseconds
from upswing import acquisition as acq
from upswing import gp
from upswing.samplers.gp.turn import ALONG_A_FRONT

SEEDS = 3


def sphere(x: np.ndarray, objectives: int) -> np.ndarray:
    """DTLZ2: the front is a part of the unit sphere."""
    angles = x[: objectives - 1] * np.pi / 2
    direction = np.append(np.sin(angles), 1) * np.cumprod(np.append(1, np.cos(angles)))
    return (1 + ((x[objectives - 1 :] - 0.5) ** 2).sum()) * direction


@dataclass(frozen=True)
class Case:
    name: str
    function: Callable[[np.ndarray], Any]
    n: int
    d: int
    q: int
    noise: float = 0.0
    """As a share of the values' standard deviation."""


CASES = [
    Case("Joint qLogEI", levy, 100, 16, 8),
    Case("qLogNEI", levy, 100, 16, 4, 0.3),
    Case("qLogNEHVI, 2 objectives", partial(sphere, objectives=2), 60, 6, 1, 0.15),
    Case("qLogNEHVI, 3 objectives", partial(sphere, objectives=3), 60, 6, 1, 0.15),
]


class Duel:
    """One data set and its models, which both libraries search."""

    def __init__(self, case: Case, seed: int) -> None:
        self.case, self.rng = case, np.random.default_rng(seed)
        torch.manual_seed(seed)
        self.x = self.rng.random((case.n, case.d))
        y = -np.array([np.atleast_1d(case.function(row)) for row in self.x])
        y += case.noise * y.std(axis=0) * self.rng.standard_normal(y.shape)
        noise = (case.noise**2, 1.0) if case.noise else (1e-6, 1e-6)
        self.models = []
        for data in (gp.Data(self.x, column) for column in y.T):
            prior = gp.Prior.default(data.x, data.categorical, noise)
            self.models.append(data.surrogate(gp.fit(data, prior)).process)
        self.reference = np.array([np.quantile(model.targets, 0.1) for model in self.models])
        self.twins = [peers.twin(model) for model in self.models]

    def upswing(self) -> np.ndarray:
        """The steps that `GPSampler` takes."""
        rng, first, q = self.rng, self.models[0], self.case.q
        reference = self.reference if len(self.models) > 1 else None
        goal = acq.Goal.of(self.models, self.x, rng, reference=reference)
        around = goal.baseline[np.argsort(-goal.means[:, 0])[: 5 if reference is None else None]]
        domain = acq.Domain([acq.Interval()] * self.case.d)
        effort = acq.Effort() if reference is None else ALONG_A_FRONT
        search = acq.Search(domain, rng, around, first.kernel.lengthscales, effort=effort)

        def pick(member: acq.Search, chosen: np.ndarray) -> np.ndarray:
            return member.maximize(acq.Improvement(acq.Outlook.draw(goal, rng, chosen)))

        batch = acq.greedily(search, q, pick)
        if q == 1:
            return batch
        whole = acq.BatchImprovement(acq.Outlook.draw(goal, rng, samples=2048, batch=q))
        return acq.jointly(search, whole, batch, pick)

    def botorch(self) -> np.ndarray:
        return peers.optimised(self._function(None), self.case.q, self.case.d)

    def judge(self, batches: list[np.ndarray]) -> np.ndarray:
        samples = 2**14 if len(self.models) == 1 else 2**10
        function = self._function(SobolQMCNormalSampler(torch.Size([samples])))
        with torch.no_grad():
            return function(torch.tensor(np.array(batches))).numpy()

    def _function(self, sampler: Any) -> Any:
        x = torch.tensor(self.x)
        if len(self.models) > 1:
            model, reference = ModelListGP(*self.twins), self.reference.tolist()
            return qLogNoisyExpectedHypervolumeImprovement(
                model, reference, x, sampler, prune_baseline=True
            )
        if self.case.noise:
            return single.qLogNoisyExpectedImprovement(self.twins[0], x, sampler)
        return single.qLogExpectedImprovement(self.twins[0], self.models[0].targets.max(), sampler)


def beside_botorch() -> Iterator[Row]:
    for case in CASES:
        Duel(case, SEEDS).upswing()  # Compiles.
        times, leads = [], []
        for duel in (Duel(case, seed) for seed in range(SEEDS)):
            stamps, batches = [time.process_time()], []
            for search in (duel.upswing, duel.botorch):
                batches.append(search())
                stamps.append(time.process_time())
            times.append(1e3 * np.diff(stamps))
            leads.append(f"{-np.diff(duel.judge(batches))[0]:+.3f}")
        ours, theirs = np.mean(times, axis=0)
        yield {
            "Case": case.name,
            "n; d; q": f"{case.n}; {case.d}; {case.q}",
            "Upswing, ms": ours,
            "BoTorch, ms": theirs,
            "Ratio": theirs / ours,
            "Log value above BoTorch's": ", ".join(leads),
        }


def _point(trial: Any) -> np.ndarray:
    return np.array([trial.suggest_float(f"x{k}", 0, 1) for k in range(6)])


def _constrained(trial: Any) -> float:
    x = _point(trial)
    trial.set_constraint("ball", float(((x - 0.3) ** 2).sum() - 0.35))
    trial.set_constraint("wave", float(np.sin(6 * x[0]) * x[1] - 0.2))
    return levy(x)


def beside_optuna() -> Iterator[Row]:
    studies = {
        "Two constraints": (_constrained, 1),
        "Two objectives": (lambda trial: sphere(_point(trial), 2).tolist(), 2),
    }
    for name, (objective, count) in studies.items():
        means = []
        for library in (upswing, optuna):
            library.logging.set_verbosity(logging.ERROR)
            sampler = library.samplers.RandomSampler(seed=0)
            study = library.create_study(directions=["minimize"] * count, sampler=sampler)
            study.optimize(objective, n_trials=50)
            study.sampler = library.samplers.GPSampler(seed=0)
            means.append(milliseconds(partial(study.optimize, objective, n_trials=1), 40).mean())
        ours, theirs = means
        yield {"Study": name, "Upswing, ms": ours, "Optuna, ms": theirs, "Ratio": theirs / ours}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_default_dtype(torch.float64)
    records.keep("family-botorch", beside_botorch())
    records.keep("family-optuna", beside_optuna())
