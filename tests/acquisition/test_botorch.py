"""Values and gradients beside BoTorch 0.18.1's, which record_botorch.py stored."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from oracles import peer_case

from upswing import acquisition as acq

RECORD = json.loads(Path(__file__).with_name("botorch.json").read_text())
CASE = peer_case()


def outlook(models, gates=(), **options):
    rng = np.random.default_rng(0)
    reference = CASE.reference[: len(models)] if len(models) > 1 else None
    goal = acq.Goal.of(models, CASE.x, rng, [acq.Gate(model, 0.0) for model in gates], reference)
    return acq.Outlook.draw(goal, rng, **options)


POINTWISE = {
    "LogEI": lambda: acq.Improvement(outlook(CASE.exact[:1])),
    "LogCEI": lambda: acq.Improvement(outlook(CASE.exact[:1], CASE.exact[1:2])),
    "EHVI-2": lambda: acq.exponentiated(acq.Improvement(outlook(CASE.exact[:2]))),
    "EHVI-3": lambda: acq.exponentiated(acq.Improvement(outlook(CASE.exact))),
    "GIBBON": lambda: acq.gibbon(CASE.noisy[0], CASE.maxima),
    "JES": lambda: acq.jes(CASE.noisy[0], CASE.optima, CASE.maxima, CASE.noisy[0].noise),
}


@pytest.mark.parametrize("name", POINTWISE)
def test_closed_forms_agree(name):
    value, gradient = POINTWISE[name]().value_and_grad(CASE.points)
    np.testing.assert_allclose(value, RECORD[name]["value"], rtol=1e-6, atol=1e-9)
    np.testing.assert_allclose(gradient, RECORD[name]["gradient"], rtol=1e-5, atol=1e-8)


def test_q_log_ei_agrees_given_the_same_samples():
    same = replace(outlook(CASE.exact[:1], batch=3), batch_samples=CASE.normals[None])
    value, gradient = acq.BatchImprovement(same).value_and_grad(CASE.batch.reshape(1, -1))
    np.testing.assert_allclose(value, RECORD["qLogEI"]["value"], rtol=1e-6)
    np.testing.assert_allclose(gradient, RECORD["qLogEI"]["gradient"], rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize(
    ("name", "models", "gates"),
    [
        ("qLogCEI", CASE.exact[:1], CASE.exact[1:2]),
        ("qLogNEI", CASE.noisy[:1], ()),
        ("qLogEHVI", CASE.exact, ()),
        ("qLogNEHVI", CASE.noisy, ()),
    ],
)
def test_sampled_estimators_agree_within_their_sampling_error(name, models, gates):
    function = acq.BatchImprovement(outlook(models, gates, batch=3, samples=2**13))
    assert function.value(CASE.batch.reshape(1, -1)) == pytest.approx(
        RECORD[name]["value"], abs=0.03
    )
