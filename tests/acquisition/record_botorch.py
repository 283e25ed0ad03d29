"""Writes botorch.json, which test_botorch.py compares with. It needs the bench extra.

PYTHONPATH=.:tests python tests/acquisition/record_botorch.py
"""

import json
from pathlib import Path

import numpy as np
import torch
from botorch import acquisition as single
from botorch.acquisition import analytic, joint_entropy_search, max_value_entropy_search
from botorch.acquisition.multi_objective import logei as several
from botorch.acquisition.objective import GenericMCObjective
from botorch.models import ModelListGP
from botorch.sampling import SobolQMCNormalSampler
from botorch.utils.multi_objective.box_decompositions import FastNondominatedPartitioning
from oracles import peer_case

from benchmarks.peers import twin

torch.set_default_dtype(torch.float64)
torch.manual_seed(0)
case = peer_case()
exact, noisy = [twin(m) for m in case.exact], [twin(m) for m in case.noisy]
x, points, batch = map(torch.tensor, (case.x, case.points[:, None], case.batch[None]))
means = torch.tensor(np.transpose([model.fitted() for model in case.exact]))
best, best_feasible = means[:, 0].max(), means[means[:, 1] >= 0, 0].max()
reference = torch.tensor(case.reference)
boxes = FastNondominatedPartitioning(reference, means)


def many():
    return SobolQMCNormalSampler(torch.Size([2**14]), seed=0)


def gibbon():
    function = max_value_entropy_search.qLowerBoundMaxValueEntropy(noisy[0], x)
    function.posterior_max_values = torch.tensor(case.maxima[:, None])
    return function


def given_normals():
    sampler = SobolQMCNormalSampler(torch.Size([len(case.normals)]))
    sampler.base_samples = torch.tensor(case.normals[:, None])
    return sampler


constrained = {
    "objective": GenericMCObjective(lambda y, X=None: y[..., 0]),
    "constraints": [lambda y: -y[..., 1]],
}
FUNCTIONS = {
    "LogEI": (analytic.LogExpectedImprovement(exact[0], best), points),
    "LogCEI": (
        analytic.LogConstrainedExpectedImprovement(
            ModelListGP(*exact[:2]), best_feasible, 0, {1: (0.0, None)}
        ),
        points,
    ),
    **{
        f"EHVI-{m}": (
            single.multi_objective.ExpectedHypervolumeImprovement(
                ModelListGP(*exact[:m]),
                reference[:m].tolist(),
                FastNondominatedPartitioning(reference[:m], means[:, :m]),
            ),
            points,
        )
        for m in (2, 3)
    },
    "GIBBON": (gibbon(), points),
    "JES": (
        joint_entropy_search.qJointEntropySearch(
            noisy[0],
            torch.tensor(case.optima),
            torch.tensor(case.maxima[:, None]),
            condition_noiseless=False,
        ),
        points,
    ),
    "qLogEI": (single.qLogExpectedImprovement(exact[0], best, given_normals()), batch),
    "qLogCEI": (
        single.qLogExpectedImprovement(
            ModelListGP(*exact[:2]), best_feasible, many(), **constrained
        ),
        batch,
    ),
    "qLogNEI": (single.qLogNoisyExpectedImprovement(noisy[0], x, many()), batch),
    "qLogEHVI": (
        several.qLogExpectedHypervolumeImprovement(ModelListGP(*exact), reference, boxes, many()),
        batch,
    ),
    "qLogNEHVI": (
        several.qLogNoisyExpectedHypervolumeImprovement(
            ModelListGP(*noisy[:2]), reference[:2], x, SobolQMCNormalSampler(torch.Size([4096]))
        ),
        batch,
    ),
}

record = {}
for name, (function, at) in FUNCTIONS.items():
    at = at.clone().requires_grad_()
    value = function(at)
    (gradient,) = torch.autograd.grad(value.sum(), at)
    record[name] = {"value": value.tolist(), "gradient": gradient.flatten(1).tolist()}
lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(row)}" for name, row in record.items())
Path(__file__).with_name("botorch.json").write_text(f"{{\n{lines}\n}}\n")
