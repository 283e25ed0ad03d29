import itertools

import numpy as np
import pytest
from oracles import finite_differences, toy_model
from scipy import special

from upswing import gp
from upswing.acquisition import (
    UCB,
    Categories,
    Domain,
    Interval,
    LogEI,
    LogPI,
    Pointwise,
    Search,
    Tried,
    weighed,
)
from upswing.acquisition.optim.initializers import boltzmann
from upswing.distributions import IntDistribution


@pytest.mark.parametrize("rule", [LogEI(1.0), LogEI(6.0), UCB(2.0, -3.0)])
def test_acquisition_gradients_match_finite_differences(rule, rng):
    plain, points = Pointwise(toy_model(rng), rule), rng.random((8, 3))
    for acquisition in (plain, weighed(plain, Pointwise(toy_model(rng), LogPI(-0.5)))):
        value, gradient = acquisition.value_and_grad(points)
        np.testing.assert_allclose(value, acquisition.value(points))
        expected = finite_differences(acquisition.value, points)
        np.testing.assert_allclose(gradient, expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("axis", [Interval(), IntDistribution(1, 60, log=True)])
def test_the_search_matches_brute_force_on_a_mixed_domain(axis, seed):
    rng = np.random.default_rng(seed)
    domain = Domain([axis, IntDistribution(0, 11), Categories((0, 2, 3, 7)), Interval(0.3, 0.3)])
    x = domain.spread(rng.random((25, 4)))
    y = np.sin(5 * x[:, 0]) + np.cos(4 * x[:, 1]) + (x[:, 2] == 3)
    data = gp.Data(x, y, domain.categorical)
    model = data.surrogate(gp.fit(data)).process
    acquisition = Pointwise(model, LogEI(model.targets.max()))
    first = np.linspace(0, 1, 401) if axis == Interval() else axis.to_unit(np.arange(1.0, 61))
    grid = np.array([*itertools.product(first, (np.arange(12) + 0.5) / 12, (0, 2, 3, 7), [0.3])])

    point = Search(domain, rng, around=x[np.argsort(-y)[:3]]).maximize(acquisition)

    assert np.abs(grid - point).max(axis=1).min() <= (1 / 800 if axis == Interval() else 1e-15)
    assert acquisition.value(point[None])[0] >= acquisition.value(grid).max() - 0.01


@pytest.mark.parametrize("levels", [5, 200])
def test_the_search_passes_over_tried_points(levels, rng):
    domain = Domain([IntDistribution(1, levels)] * 3)
    acquisition = Pointwise(toy_model(rng), LogEI(1.0))
    points = np.empty((0, 3))
    for _ in range(6):
        points = np.vstack([points, Search(domain, rng, tried=Tried(points)).maximize(acquisition)])
    assert len(np.unique(points, axis=0)) == 6


def test_boltzmann_starts_hold_the_best_and_draw_the_next_by_weight(rng):
    values = np.array([0.0, 5.0, 1.0, 3.0, -np.inf])
    draws = np.array([boltzmann(values, 2, rng) for _ in range(4000)])
    weights = special.softmax(values[[0, 2, 3]] / values[:4].std())
    assert set(draws[:, 0]) == {1}
    assert np.bincount(draws[:, 1])[[0, 2, 3]] / 4000 == pytest.approx(weights, abs=0.025)
