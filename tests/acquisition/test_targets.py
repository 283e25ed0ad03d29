"""Improvement towards a target value, against quadrature, sampling and finite differences."""

import mpmath as mp
import numpy as np
import pytest

from upswing import acquisition as acq
from upswing import gp


def exact(rule, mean, sd, reach):
    """The log of the chance of coming within reach of 0, or of the expected gain."""
    edges = [(k * reach + abs(mean)) / sd for k in (-1, 0, 1)]
    if rule is acq.LogPI:
        return mp.log(mp.ncdf(-edges[0]) - mp.ncdf(-edges[2]))
    low, middle, high = (sd * (mp.npdf(z) - z * mp.ncdf(-z)) for z in edges)
    return mp.log(low - 2 * middle + high)


@pytest.mark.parametrize("rule", [acq.LogEI, acq.LogPI])
@pytest.mark.parametrize("reach", [1e-8, 1e-4, 0.004, 0.02, 1, 50])
@pytest.mark.parametrize("mean", [-300, -3, 0.2, 40])
def test_the_rule_and_its_slopes_match_mpmath_far_into_the_tails(rule, reach, mean):
    got = acq.NearTarget(rule, 7.0, -reach)(np.array([7.0 + mean]), np.array([0.8]))
    with mp.workdps(60):
        point = mp.mpf(mean), mp.mpf(0.8)
        orders = [(0, 0), (1, 0), (0, 1)]
        wanted = [mp.diff(lambda m, s: exact(rule, m, s, mp.mpf(reach)), point, o) for o in orders]
    assert np.ravel(got) == pytest.approx(np.array(wanted, float), rel=1e-4, abs=1e-4)


@pytest.fixture
def goal():
    rng = np.random.default_rng(0)
    x, kernel = rng.random((7, 2)), gp.Matern(np.full(2, 0.4), 1.0, np.zeros(2, bool))
    models = [gp.GaussianProcess.given(x, rng.normal(size=7), kernel, 1e-8) for _ in range(2)]
    return acq.Goal.of(models, x, rng, reference=np.array([-2.0, -2.0]), targets={1: 0.3})


def test_hypervolume_improvement_with_a_target_matches_brute_force(goal):
    rng, point = np.random.default_rng(1), np.array([[0.9, 0.1]])
    draws = np.array([rng.normal(*m.predict(point), 40_000) for m in goal.objectives]).T
    seen = np.array([m.targets for m in goal.objectives]).T
    for values in (draws, seen):
        values[:, 1] = -np.abs(values[:, 1] - 0.3)
    probes = rng.uniform([-2, -2], [5, 0], (40_000, 2))
    is_new = ~(probes[:, None] <= seen).all(axis=2).any(axis=1)
    wanted = 14 * np.mean((probes <= draws).all(axis=1) & is_new)
    analytic = acq.Improvement(acq.Outlook.draw(goal, rng))
    sampled = acq.BatchImprovement(acq.Outlook.draw(goal, rng, samples=1024, batch=1))
    assert np.exp([analytic.value(point), sampled.value(point)]) == pytest.approx(wanted, rel=0.12)


@pytest.mark.parametrize("batch", [0, 2])
def test_gradients_with_a_target_match_finite_differences(goal, batch):
    rng = np.random.default_rng(2)
    outlook = acq.Outlook.draw(goal, rng, rng.random((1, 2)), batch=batch)
    function = acq.BatchImprovement(outlook) if batch else acq.Improvement(outlook)
    x = rng.random((1, 2 * max(batch, 1)))
    steps = 1e-6 * np.eye(x.shape[1])
    wanted = (function.value(x + steps) - function.value(x - steps)) / 2e-6
    assert function.value_and_grad(x)[1][0] == pytest.approx(wanted, rel=1e-3, abs=1e-4)
