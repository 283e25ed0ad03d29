"""Known standard errors, beside dense matrices and finite differences."""

import numpy as np
import pytest
from oracles import finite_differences, matern
from scipy import stats

from upswing import gp

UNWARPED = np.array([1, 1, 0, 0, 1, 1, 1, 1])
"""Takes the input warping out of a vector of hyperparameters."""


@pytest.fixture(params=[None, -2.0], ids=["objective", "constraint"])
def data(request, rng):
    x, errors = rng.random((25, 2)), rng.choice([0, 0.05, 0.4], 25)
    y = -np.exp(2 * x[:, 0]) + x[:, 1] + errors * rng.normal(size=25)
    return gp.Data(x, y, threshold=request.param, standard_errors=errors)


def dense(data, hyperparameters):
    """The surrogate, the covariance of its targets, and the slope of its warp at each value."""
    surrogate = data.surrogate(hyperparameters)
    slopes = finite_differences(lambda y: surrogate.warp(y[:, 0]), data.y[:, None], 1e-8)[:, 0]
    noises = hyperparameters.noise + (data.standard_errors * slopes) ** 2
    return surrogate, matern(surrogate.process.kernel, data.x, data.x) + np.diag(noises), slopes


def test_the_posterior_is_the_textbook_one_with_each_error_carried_through_the_warp(data, rng):
    surrogate, covariance, _ = dense(
        data, gp.Hyperparameters.from_vector(rng.normal(-1, 0.5, 8) * UNWARPED)
    )
    model, points = surrogate.process, np.vstack([data.x, rng.random((5, 2))])
    cross = matern(model.kernel, points, data.x)
    gain = np.linalg.solve(covariance, cross.T).T
    mean = model.prior_mean + gain @ (surrogate.warp(data.y) - model.prior_mean)
    sd = np.sqrt(model.kernel.variance - (gain * cross).sum(axis=1))
    np.testing.assert_allclose(model.predict(points), [mean, sd], atol=1e-6)
    np.testing.assert_allclose(model.fitted(), mean[:25], atol=1e-6)


def test_the_evidence_is_the_density_of_the_raw_values(data, rng):
    def gap(logs):
        surrogate, covariance, slopes = dense(data, named := gp.Hyperparameters.from_vector(logs))
        residuals = surrogate.process.targets - surrogate.process.prior_mean
        density = stats.multivariate_normal.logpdf(residuals, cov=covariance) + np.log(slopes).sum()
        return data.evidence(named)[0] - density

    assert np.ptp([gap(logs) for logs in rng.normal(-1, 0.5, (3, 8)) * UNWARPED]) < 1e-4


@pytest.mark.parametrize("largest", [0.4, 1e200])
def test_the_gradient_of_the_evidence_matches_finite_differences(data, largest, rng):
    data.standard_errors[3] = largest

    def evidence(logs):
        return data.evidence(gp.Hyperparameters.from_vector(logs))

    logs = rng.normal(-1, 0.5, 8)
    expected = finite_differences(lambda v: evidence(v)[0], logs)
    np.testing.assert_allclose(evidence(logs)[1], expected, rtol=1e-5, atol=1e-6)


def test_the_fit_learns_only_the_noise_that_is_not_known(rng):
    x, errors = rng.random((80, 1)), np.full(80, 0.3)
    y = np.sin(6 * x[:, 0]) + errors * rng.normal(size=80)
    told, learnt = gp.fit(gp.Data(x, y, standard_errors=errors)), gp.fit(gp.Data(x, y))
    assert told.noise < learnt.noise / 10


@pytest.mark.parametrize("errors", [[1.0], [1.0, -1.0], [1.0, np.nan]])
def test_bad_errors_are_refused(errors):
    with pytest.raises(ValueError, match="standard_errors must be"):
        gp.Data(np.eye(2), np.ones(2), standard_errors=np.array(errors))
