from dataclasses import replace

import mpmath
import numpy as np
import pytest
from oracles import finite_differences
from scipy import stats

from upswing import gp
from upswing.acquisition import EI, PI, UCB, LogEI, LogPI
from upswing.acquisition.utility import UtilityImprovement

Z = np.concatenate(
    [np.linspace(-12, 40, 521), -np.logspace(0.5, 12, 300), np.nextafter(-4.0, [-5, 0])]
)


def exact(formula):
    """The formula of z, phi and Phi on all of Z, with digits to spare for the cancellation."""
    with mpmath.workdps(120):
        rows = [formula(z, mpmath.npdf(z), mpmath.ncdf(z)) for z in map(mpmath.mpf, Z)]
        return np.array(rows, dtype=float).T


def test_log_ei_and_its_slopes_hold_twelve_digits_from_40_to_minus_1e12():
    def formula(z, density, cdf):
        h = density + z * cdf
        return mpmath.log(h), cdf / h, density / h

    value, by_mean, by_sd = LogEI(0.0)(Z, np.ones_like(Z))
    true_value, true_by_mean, true_by_sd = exact(formula)
    assert np.all(np.abs(value - true_value) <= 1e-12 * np.maximum(1, np.abs(true_value)))
    np.testing.assert_allclose(by_mean, true_by_mean, rtol=1e-12)
    np.testing.assert_allclose(by_sd, true_by_sd, rtol=1e-12, atol=1e-300)


def test_log_pi_and_its_slope_hold_twelve_digits():
    def formula(z, density, cdf):
        return mpmath.log(cdf) if z < 0 else mpmath.log1p(-mpmath.ncdf(-z)), density / cdf

    value, by_mean, _ = LogPI(0.0)(Z, np.ones_like(Z))
    np.testing.assert_allclose([value, by_mean], exact(formula), rtol=1e-12, atol=1e-300)


@pytest.mark.parametrize("rule", [LogEI(0.4), LogPI(0.4), EI(0.4), PI(0.4), UCB(1.5, -2.0)])
def test_slopes_match_finite_differences(rule, rng):
    moments = np.column_stack([rng.normal(0, 2, 50), rng.uniform(0.3, 2, 50)])
    expected = finite_differences(lambda m: rule(*m.T)[0], moments)
    np.testing.assert_allclose(np.transpose(rule(*moments.T)[1:]), expected, rtol=1e-5, atol=1e-8)


def test_plain_rules_are_the_integrals_that_define_them():
    belief, moments = stats.norm(0.2, 0.7), (np.array([0.2]), np.array([0.7]))
    assert EI(0.5)(*moments)[0] == pytest.approx(belief.expect(lambda y: y - 0.5, lb=0.5))
    assert PI(0.5)(*moments)[0] == pytest.approx(belief.sf(0.5))
    assert UCB(2.0)(*moments)[0] == pytest.approx(belief.ppf(stats.norm.cdf(2.0)))


def test_plain_ei_goes_flat_where_log_ei_still_has_a_slope():
    far = np.array([-50.0]), np.array([1.0])
    assert EI(0.0)(*far)[1] == 0
    assert LogEI(0.0)(*far)[1] > 50


def test_the_improvement_of_a_utility_has_its_closed_form_and_its_gradient(rng):
    x = rng.random((8, 2))
    kernel = gp.Matern(np.full(2, 0.4), 1.0, np.zeros(2, bool))
    models = [gp.GaussianProcess.given(x, rng.normal(size=8), kernel, 1e-4) for _ in range(2)]
    linear = UtilityImprovement.over(models, [lambda f: 2 * f, lambda f: -f], x[:1], rng)
    linear = replace(linear, base_samples=rng.normal(size=(2, 40_000)))
    points = rng.random((20, 2))
    (mean, sd), (other_mean, other_sd) = (model.predict(points) for model in models)
    exact = EI(linear.best)(2 * mean - other_mean, np.hypot(2 * sd, other_sd))[0]
    assert np.exp(linear.value(points)) == pytest.approx(exact, rel=0.03, abs=0.01)
    curved = UtilityImprovement.over(models, [np.tanh, np.sin], x[:1], rng)
    steps = 1e-6 * np.eye(2)
    slopes = [(curved.value(points + h) - curved.value(points - h)) / 2e-6 for h in steps]
    assert curved.value_and_grad(points)[1] == pytest.approx(np.transpose(slopes), rel=1e-3)
