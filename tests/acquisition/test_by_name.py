"""qLogEI, qLogNEI, qLogEHVI and qLogNEHVI, beside BoTorch's stored values and brute force."""

import json
from pathlib import Path

import numpy as np
import pytest
from oracles import finite_differences, peer_case, posterior

from upswing import acquisition as acq

RECORD = json.loads(Path(__file__).with_name("botorch.json").read_text())
CASE = peer_case()
MEANS = np.transpose([model.fitted() for model in CASE.exact])
BATCH = CASE.batch.reshape(1, -1)
FUNCTIONS = {
    "qLogCEI": lambda **options: acq.qLogEI(
        CASE.exact[0],
        MEANS[MEANS[:, 1] >= 0, 0].max(),
        constraints=[acq.Gate(CASE.exact[1], 0.0)],
        **options,
    ),
    "qLogNEI": lambda **options: acq.qLogNEI(CASE.noisy[0], CASE.x, **options),
    "qLogEHVI": lambda **options: acq.qLogEHVI(CASE.exact, CASE.reference, MEANS, **options),
    "qLogNEHVI": lambda **options: acq.qLogNEHVI(CASE.noisy, CASE.reference[:2], CASE.x, **options),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_it_agrees_with_botorch_within_the_sampling_error(name):
    value = FUNCTIONS[name](q=3, samples=2**12).value(BATCH)
    assert value == pytest.approx(RECORD[name]["value"], abs=0.04)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_its_gradient_matches_finite_differences(name):
    function = FUNCTIONS[name](q=3, samples=16, pending=CASE.points[:1])
    expected = finite_differences(function.value, BATCH, 1e-7)
    np.testing.assert_allclose(function.value_and_grad(BATCH)[1], expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("best_f", [-0.5, 0.6])
@pytest.mark.parametrize("pending", [0, 2])
def test_q_log_ei_is_the_gain_over_best_f_and_the_pending_points(best_f, pending, rng):
    model, waiting = CASE.noisy[0], CASE.points[:pending]
    draws = rng.multivariate_normal(*posterior(model, np.vstack([CASE.batch, waiting])), 200_000)
    gains = np.maximum(draws[:, :3].max(axis=1) - draws[:, 3:].max(axis=1, initial=best_f), 0)
    value = acq.qLogEI(model, best_f, 3, pending=waiting, samples=2**12).value(BATCH)
    assert value == pytest.approx(np.log(gains.mean()), abs=0.03)


def test_the_seed_decides_the_samples():
    first, again, other = (FUNCTIONS["qLogNEI"](q=3, rng=seed).value(BATCH) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(("reference", "q"), [([0, 0], 1), ([0, 0, 0], 0)])
def test_a_bad_size_is_refused(reference, q):
    with pytest.raises(ValueError, match="q must be at least 1, and ref_point"):
        acq.qLogEHVI(CASE.exact, reference, MEANS, q)
