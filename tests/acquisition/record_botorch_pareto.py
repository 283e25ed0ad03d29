"""Writes botorch_pareto.json, which test_pareto_entropy.py compares with. It needs the bench extra.

PYTHONPATH=.:tests python tests/acquisition/record_botorch_pareto.py
"""

import json
from pathlib import Path

import numpy as np
import torch
from botorch.acquisition.multi_objective.joint_entropy_search import (
    qLowerBoundMultiObjectiveJointEntropySearch,
)
from botorch.acquisition.multi_objective.utils import compute_sample_box_decomposition
from botorch.models import ModelListGP
from oracles import toy_model

from benchmarks.peers import twin

torch.set_default_dtype(torch.float64)
lines = []
for count in (2, 3):
    rng = np.random.default_rng(count)
    x = rng.random((10, 3))
    model = ModelListGP(*(twin(toy_model(rng, x=x, noise=0.05)) for _ in range(count)))
    # No point of a sphere's positive part dominates another.
    fronts = np.abs(rng.standard_normal((3, 5, count)))
    fronts *= 1.2 / np.linalg.norm(fronts, axis=2, keepdims=True)
    sets, fronts, points = map(torch.tensor, (rng.random((3, 5, 3)), fronts, rng.random((6, 3))))
    boxes = compute_sample_box_decomposition(fronts)
    function = qLowerBoundMultiObjectiveJointEntropySearch(model, sets, fronts, boxes)
    value = function(points.requires_grad_()[:, None])
    (gradient,) = torch.autograd.grad(value.sum(), points)
    row = {"sets": sets, "fronts": fronts, "points": points, "value": value, "gradient": gradient}
    lines.append(f'"{count}": {json.dumps({name: each.tolist() for name, each in row.items()})}')
Path(__file__).with_name("botorch_pareto.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
