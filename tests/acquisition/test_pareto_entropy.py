"""Multi-objective joint entropy search, and its samples of the Pareto front."""

import json
from dataclasses import replace
from pathlib import Path

import moocore
import mpmath
import numpy as np
import pytest
from oracles import finite_differences, toy_model

from upswing import acquisition as acq
from upswing.gp import GaussianProcess, Matern

RECORD = json.loads(Path(__file__).with_name("botorch_pareto.json").read_text())


def toy_models(rng, count, noise):
    x = rng.random((10, 3))
    return x, [toy_model(rng, x=x, noise=noise) for _ in range(count)]


def far_from_all_data(mean, sd, noise, front, reference):
    """The value at a point whose objectives are independent normals, whatever the sample."""
    here, elsewhere = np.zeros((1, 1)), 1e3 * np.arange(1.0, len(front) + 2)[:, None]
    kernels = [Matern(np.ones(1), each**2, np.zeros(1, bool)) for each in sd]
    models = [
        GaussianProcess.given(elsewhere[:1], np.array([m]), kernel, noise, m)
        for m, kernel in zip(mean, kernels, strict=True)
    ]
    sample = acq.ParetoSample(elsewhere[1:], np.array(front))
    return acq.pareto_jes(models, [sample], np.array(reference)).value(here)[0]


@pytest.mark.parametrize("count", [2, 3])
def test_it_agrees_with_botorch(count):
    stored = {name: np.array(each) for name, each in RECORD[str(count)].items()}
    _, models = toy_models(np.random.default_rng(count), count, 0.05)
    samples = list(map(acq.ParetoSample, stored["sets"], stored["fronts"]))
    function = acq.pareto_jes(models, samples, np.full(count, -np.inf), exactness=0.05)
    value, gradient = function.value_and_grad(stored["points"])
    # BoTorch adds 1e-6 to variances of about 0.1.
    np.testing.assert_allclose(value, stored["value"], atol=3e-5)
    np.testing.assert_allclose(gradient, stored["gradient"], atol=2e-4)


@pytest.mark.parametrize("noise", [1e-8, 0.05])
@pytest.mark.parametrize("count", [2, 3, 4])
def test_its_gradient_matches_finite_differences(rng, count, noise):
    x, models = toy_models(rng, count, noise)
    goal, search = acq.Goal.of(models, x, rng), acq.Search(acq.Domain([acq.Interval()] * 3), rng)
    samples = [acq.ParetoSample.draw(goal, search, size) for size in (2, 6)]
    function = acq.pareto_jes(models, samples, goal.reference)
    points = np.vstack([rng.random((5, 3)), goal.baseline[:3] + 0.01])
    value, gradient = function.value_and_grad(points)
    np.testing.assert_allclose(value, function.value(points))
    expected = finite_differences(function.value, points, 1e-5)
    np.testing.assert_allclose(gradient, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("reference", [[-np.inf] * 3, [-0.5, -1.0, 0.0]])
def test_it_equals_the_entropy_lost_by_rejecting_undominated_draws(rng, reference):
    mean, sd, front = [0.5, 0.2, 0.8], np.array([1.0, 0.6, 1.4]), 2 * np.eye(3) + 0.3
    draws = rng.normal(mean, sd, (200_000, 3))
    kept = (draws[:, None] <= front).all(axis=2).any(axis=1) | (draws <= reference).any(axis=1)
    after = np.linalg.slogdet(np.cov(draws[kept].T) + 0.1 * np.eye(3))[1]
    expected = (np.log(sd**2 + 0.1).sum() - after) / 2
    assert far_from_all_data(mean, sd, 0.1, front, reference) == pytest.approx(expected, abs=0.015)


@pytest.mark.parametrize("lead", [3, 50, 3000])
def test_it_is_accurate_far_beyond_the_front(lead):
    """The other corner is so much farther that it holds no mass."""
    with mpmath.workdps(60):
        ratio = mpmath.npdf(lead) / mpmath.ncdf(-lead)
        variance = 1 - ratio * (ratio - lead)
        expected = float(mpmath.log((1 + 1e-12) / (variance + 1e-12)))
    front = [[0.0, 0.0], [-9.0 * lead, 1.0]]
    value = far_from_all_data([lead, lead], [1, 1], 1e-12, front, [-np.inf] * 2)
    assert value == pytest.approx(expected, rel=1e-7)


class TestSamples:
    """Two bowls that are known well, whose Pareto set runs from (0.2, 0.5) to (0.8, 0.5)."""

    GRID = np.mgrid[0:1:9j, 0:1:9j].reshape(2, -1).T
    DOMAIN = acq.Domain([acq.Interval()] * 2)

    def model(self, y):
        return GaussianProcess.given(
            self.GRID, y, Matern(np.full(2, 3.0), 9, np.zeros(2, bool)), 1e-8
        )

    def goal(self, rng, gates=(), reference=(-0.5, -0.5)):
        models = [self.model(-((self.GRID - [c, 0.5]) ** 2).sum(axis=1)) for c in (0.2, 0.8)]
        return acq.Goal.of(models, self.GRID[:1], rng, gates, np.array(reference))

    def test_they_spread_along_the_whole_front(self, rng):
        x, front = acq.ParetoSample.draw(self.goal(rng), acq.Search(self.DOMAIN, rng))
        even = (np.linspace(0.2, 0.8, 10)[:, None] - [0.2, 0.8]) ** 2
        assert x.shape == (10, 2)
        assert np.abs(x[:, 1] - 0.5).max() < 0.05
        volumes = [moocore.hypervolume(each, ref=[0.5, 0.5]) for each in (-front, even)]
        assert volumes[0] == pytest.approx(volumes[1], rel=0.01)

    def test_they_meet_the_constraints_and_exceed_the_reference(self, rng):
        gate = acq.Gate(self.model(self.GRID[:, 1]), 0.7)
        goal = self.goal(rng, [gate], reference=(-0.13, -0.5))
        x, _ = acq.ParetoSample.draw(goal, acq.Search(self.DOMAIN, rng))
        assert len(x) == 10
        assert np.all((x[:, 1] > 0.69) & (x[:, 1] < 0.75) & (x[:, 0] < 0.51))

    def test_they_come_from_the_pool(self, rng):
        pool = np.array([[0.3, 0.55], [0.7, 0.45], [0.5, 0.95]])
        x, _ = acq.ParetoSample.draw(self.goal(rng), acq.Search(self.DOMAIN, rng, pool=pool))
        assert sorted(x.tolist()) == pool[:2].tolist()

    def test_a_reference_out_of_reach_leaves_them_empty_and_the_value_finite(self, rng):
        goal = replace(self.goal(rng), reference=np.ones(2))
        sample = acq.ParetoSample.draw(goal, acq.Search(self.DOMAIN, rng))
        function = acq.pareto_jes(goal.objectives, [sample], goal.reference)
        assert sample.front.shape == (0, 2)
        np.testing.assert_allclose(function.value_and_grad(rng.random((4, 2)))[0], 0, atol=1e-9)
