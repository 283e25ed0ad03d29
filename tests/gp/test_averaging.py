"""The averaged model: its kernel, its chains, and processes that hold several draws."""

import numpy as np
import pytest
from oracles import finite_differences
from scipy import stats

from upswing import acquisition as acq
from upswing import gp
from upswing.gp.additive_prior import AdditivePrior
from upswing.gp.censoring import censored
from upswing.gp.chains import Chains, run_chains
from upswing.gp.kernel import KernelDraws

CATEGORICAL = np.array([False, False, True])
POSITIONS = np.array([[0.0, 0.3], [0.9, 0.1], [0.2, -0.7]])


def points(rng, count):
    return np.column_stack([rng.random((count, 2)), rng.integers(3, size=count)])


def case(rng, count=9, draws=4):
    x = points(rng, count)
    embedding = gp.Embedding({2: gp.Positions(POSITIONS)}, 3)
    data = gp.Data(x, np.sin(4 * x[:, 0]) + x[:, 1] * x[:, 2], CATEGORICAL, embedding=embedding)
    prior = AdditivePrior(data, centres=np.array([[0.5, 0.5, np.nan], [0.2, np.nan, 1]]))
    return data, prior, Chains(rng.standard_normal((draws, prior.size)), 1.0)


def covariance(kernel, s, a, b):
    """One draw of the additive kernel, for one pair of points."""
    apart = np.linalg.norm(POSITIONS[int(a[2])] - POSITIONS[int(b[2])])
    gaps = np.array([*np.abs(a - b)[:2], a[2] != b[2], apart])
    t, u = np.linalg.norm(kernel.joint_rates[s] * gaps), kernel.main_rates[s] * gaps
    joint = kernel.joint_variance[s] * (1 + t + t * t / 3) * np.exp(-t)
    return joint + kernel.main_variances[s] @ ((1 + u) * np.exp(-u))


def test_each_draw_is_the_textbook_posterior(rng):
    data, prior, chains = case(rng)
    process, new = chains.surrogate(data, prior).process, points(rng, 5)
    means, sds = process.predict(new)
    for s in range(4):
        x = np.vstack([data.x, new])
        k = np.array([[covariance(process.kernel, s, a, b) for b in x] for a in x])
        expected = process.prior_mean[s] + process.trend.value(x)[s]
        gain = np.linalg.solve(k[:9, :9] + process.noise[s] * np.eye(9), k[:9, 9:]).T
        assert means[s] == pytest.approx(expected[9:] + gain @ (process.targets[s] - expected[:9]))
        assert sds[s] ** 2 == pytest.approx(np.diag(k[9:, 9:] - gain @ k[:9, 9:]))


def test_the_chains_agree_with_importance_sampling(rng):
    data, prior, start = case(rng, count=7, draws=1500)
    offset = (np.e, 1e-3)
    chains = run_chains(data, prior, start, 120, offset, rng)
    targets = chains.surrogate(data, prior).process.targets[0]
    positions = rng.standard_normal((6000, prior.size))
    kernel, noise, constant, trend = prior.draws(positions)
    matrices = kernel(data.x, data.x.T) + noise[:, :, None] * np.eye(7)
    means = constant + trend.value(data.x)
    weights = [
        stats.multivariate_normal(m, k).pdf(targets) for m, k in zip(means, matrices, strict=True)
    ]
    expected = np.average(positions, axis=0, weights=weights)
    assert np.abs(expected).max() > 0.3  # The data move some of them away from the prior.
    np.testing.assert_allclose(chains.positions.mean(axis=0), expected, atol=0.15)


@pytest.mark.parametrize("kind", ["analytic", "fantasies", "batch"])
def test_gradients_over_several_draws_match_finite_differences(rng, kind):
    data, prior, chains = case(rng)
    model = chains.surrogate(data, prior).process
    goal = acq.Goal.of([model], data.x, rng, [acq.Gate(model, -1.0, 1.5)])
    size = 2 if kind == "batch" else 1
    outlook = acq.Outlook.draw(goal, rng, points(rng, 2), batch=2 * (size - 1))
    function = {
        "analytic": acq.Pointwise(model, acq.LogEI(model.fitted().max(axis=1, keepdims=True))),
        "fantasies": acq.Improvement(outlook),
        "batch": acq.BatchImprovement(outlook, acq.Temperatures(0.1, 0.1, 0.1)),
    }[kind]
    x = points(rng, size).ravel()
    free = np.tile(~CATEGORICAL, size)

    def value(numbers):
        moved = x.copy()
        moved[free] = numbers
        return function.value(moved[None])[0]

    gradient = function.value_and_grad(x[None])[1][0]
    assert gradient[free] == pytest.approx(finite_differences(value, x[free]), rel=1e-4, abs=1e-6)


def test_the_gain_over_several_draws_is_the_mean_of_their_gains(rng):
    x, new, pending = rng.random((8, 2)), rng.random((6, 2)), rng.random((2, 2))
    y = np.sin(5 * x[:, 0])
    kernels = [gp.Matern(np.full(2, scale), 1.0, np.zeros(2, bool)) for scale in (0.15, 0.6)]

    def gain(kernel, noise):
        goal = acq.Goal.of([gp.GaussianProcess.given(x, y, kernel, noise)], x, rng)
        return np.exp(
            acq.Improvement(acq.Outlook.draw(goal, rng, pending, samples=8192)).value(new)
        )

    apart = (gain(kernels[0], 0.01) + gain(kernels[1], 0.2)) / 2
    together = gain(KernelDraws(kernels), np.array([[0.01], [0.2]]))
    np.testing.assert_allclose(together, apart, rtol=0.05, atol=1e-3)


def test_censoring_agrees_with_rejection_sampling(rng):
    x = np.linspace(0, 1, 7)[:, None]
    y, bounds = np.array([-0.5, -0.5, 0, 0.4, 0.8, 0.8, 0.8]), np.array([-1, 0, 0, 0, 1, 1, 1])
    kernel = gp.Matern(np.array([0.5]), 1.0, np.zeros(1, bool))
    mean, sd = censored(gp.GaussianProcess.given(x, y, kernel, 0.01), x, bounds, y).predict(x)
    exact = gp.GaussianProcess.given(x[bounds == 0], y[bounds == 0], kernel, 0.01)
    values = rng.multivariate_normal(*exact.predict_jointly(x), 200_000)
    measured = values + rng.normal(0, 0.1, values.shape)
    kept = values[(bounds * (measured - y) >= 0).all(axis=1)]
    np.testing.assert_allclose(mean, kept.mean(axis=0), atol=0.03)
    np.testing.assert_allclose(sd, kept.std(axis=0), atol=0.04)
