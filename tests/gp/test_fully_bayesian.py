"""Hyperparameters drawn from their posterior under the SAAS prior."""

import itertools
import signal
import sys
from dataclasses import replace

import numpy as np
import pytest
from oracles import finite_differences
from scipy import stats

from upswing import gp
from upswing.gp.fully_bayesian import SaasPosterior


@pytest.fixture
def data(rng):
    x = rng.random((8, 2))
    return gp.Data(x, np.sin(5 * x[:, 0]) + 0.1 * rng.standard_normal(8))


def briefly(data, seed=0):
    return gp.sample_saas(data, np.random.default_rng(seed), draws=2, thinning=2, warmup=10)


@pytest.mark.parametrize("warped", [False, True])
def test_the_gradient_matches_finite_differences(data, rng, warped):
    embedding = gp.Embedding({2: gp.Positions(rng.random((3, 2)))}, 3)
    x, is_choice = np.column_stack([data.x, np.arange(8) % 3]), np.arange(3) == 2
    data = gp.Data(x, data.y, is_choice, embedding=embedding)
    prior = gp.Prior.default(x, is_choice, stretchable=~is_choice & warped, embedding=embedding)
    posterior = SaasPosterior(data, prior)
    position = rng.normal(posterior.position(prior.noisy_guess), 0.3)
    expected = finite_differences(lambda p: posterior.log_density(p)[0], position)
    np.testing.assert_allclose(posterior.log_density(position)[1], expected, rtol=1e-5, atol=1e-6)


def test_a_chain_can_start_from_any_draw(data):
    posterior = SaasPosterior(data, gp.Prior.default(data.x, data.categorical))
    draw = briefly(data)[-1]
    again = posterior.hyperparameters(posterior.position(draw))
    np.testing.assert_allclose(again.vector(), draw.vector())


def test_the_draws_agree_with_quadrature(data, rng):
    """Two lengthscales and the noise are free, in a model written out from its definition."""
    prior = gp.Prior.default(data.x, data.categorical, noise=(1e-4, 1.0))
    fixed = prior.noisy_guess._replace(log_odds_rough=-30.0, log_variance=0.0)
    low, high = (
        fixed._replace(log_lengthscales=np.full(2, end), log_noise=np.log(noise)).vector()
        for end, noise in ((-5.0, 1e-4), (5.0, 1.0))
    )
    prior = replace(prior, bounds=np.column_stack([low, high]))
    draws = gp.sample_saas(data, rng, prior, draws=500, thinning=1)
    drawn = np.array([[*each.log_lengthscales, each.log_noise] for each in draws])

    axis, noises = np.linspace(-4, 7, 45), np.log(1e-4) * (np.arange(16) + 0.5) / 16
    grid = np.array(list(itertools.product(axis, axis, noises)))
    taus, inverse_squares = np.exp(np.linspace(-16, 8, 49)), np.exp(-2 * axis)[:, None]
    each = stats.halfcauchy.pdf(inverse_squares, scale=taus) * inverse_squares
    pairs = (each * stats.halfcauchy.pdf(taus, scale=0.1) * taus) @ each.T
    weights = np.outer(pairs, stats.norm.pdf(noises, np.log(1e-5), 4)).ravel()
    model = data.surrogate(fixed).process
    t = np.sqrt(5 * (data.x[:, None] - data.x) ** 2 @ np.exp(-2 * grid[:, :2]).T).T
    covariances = (1 + t + t * t / 3) * np.exp(-t) + np.exp(grid[:, 2, None, None]) * np.eye(8)
    residuals = model.targets - model.prior_mean
    misfits = np.linalg.solve(covariances, residuals) @ residuals
    weights *= np.exp(-misfits / 2) / np.sqrt(np.linalg.det(covariances))
    mean = np.average(grid, axis=0, weights=weights)
    sd = np.sqrt(np.average((grid - mean) ** 2, axis=0, weights=weights))

    # The tails are heavy, so plain moments would take a far longer chain to settle.
    for power in (1, 2):
        ours, exact = (np.tanh((each - mean) / sd) ** power for each in (drawn, grid))
        expected = np.average(exact, axis=0, weights=weights)
        np.testing.assert_allclose(ours.mean(axis=0), expected, atol=0.12 / power)


def test_the_draws_depend_on_the_seed_alone(data):
    first, same, other = ([each.to_json() for each in briefly(data, seed)] for seed in (0, 0, 1))
    assert first == same != other


def test_a_constant_parameter_or_constant_values_still_give_models(data):
    x = np.column_stack([data.x, np.full(8, 0.5)])
    for each in (gp.Data(x, data.y), gp.Data(x, np.ones(8))):
        means = [each.surrogate(draw).process.predict(x)[0] for draw in briefly(each)]
        assert np.isfinite(means).sum() == 2 * 8


def test_an_interrupt_is_raised_and_does_not_just_end_the_chain(data, rng):
    calls = itertools.count()

    class Interrupted(gp.Data):
        def evidence(self, *arguments):
            if next(calls) == 200:
                signal.raise_signal(signal.SIGINT)
            return super().evidence(*arguments)

    with pytest.raises(KeyboardInterrupt):
        gp.sample_saas(Interrupted(data.x, data.y), rng, draws=1000)


def test_without_nutpie_the_error_gives_the_install_command(data, monkeypatch):
    monkeypatch.setitem(sys.modules, "nutpie.compiled_pyfunc", None)
    with pytest.raises(ImportError, match=r"pip install 'upswing\[nuts\]'"):
        briefly(data)
