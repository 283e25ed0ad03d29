"""A GP with a trend from other models."""

from dataclasses import dataclass

import numpy as np
import pytest
from oracles import finite_differences, matern

from upswing import acquisition as acq
from upswing import gp
from upswing.gp.transfer import with_trend


@dataclass
class Wave:
    direction: np.ndarray

    def value(self, x):
        return 1.4 * np.sin(x @ self.direction)

    def value_and_grad(self, x):
        return self.value(x), 1.4 * np.cos(x @ self.direction)[:, None] * self.direction


WAVES = [Wave(np.array(each, float)) for each in ([9, 2, 0], [0, -8, 5], [4, 4, 7])]


def informed(rng, function, count=20):
    x = rng.random((count, 3))
    y = function(x) + 0.2 * x[:, 0]
    kernel = gp.Matern(np.full(3, 0.5), 1.0, np.zeros(3, bool))
    cold = gp.GaussianProcess.given(x, y, kernel, 1e-3, np.sort(y)[count // 3])
    return x, cold, with_trend(cold, x, WAVES)[0]


def test_it_finds_the_weights_and_predicts_far_better(rng):
    def function(x):
        return 0.8 * WAVES[0].value(x) + 0.3 * WAVES[2].value(x) + 5

    _, cold, model = informed(rng, function)
    weights = [sum(w for w, term in model.trend.terms if term is wave) for wave in WAVES]
    assert weights == pytest.approx([0.8, 0, 0.3], abs=0.1)
    x = rng.random((200, 3))
    errors = [np.std(each.predict(x)[0] - function(x)) for each in (model, cold)]
    assert errors[0] < errors[1] / 4


@pytest.mark.parametrize("function", [lambda x: -WAVES[0].value(x), lambda x: x[:, 1] ** 2])
def test_terms_that_mislead_or_say_nothing_leave_the_model_as_it_is(rng, function):
    _, cold, model = informed(rng, function)
    assert model is cold


def test_the_posterior_is_that_of_a_gp_with_that_prior_mean(rng):
    x, _, model = informed(rng, WAVES[1].value)
    points = rng.random((5, 3))
    gram = matern(model.kernel, x, x) + np.diag(model.noises)
    gain = np.linalg.solve(gram, matern(model.kernel, x, points)).T
    mean = model.prior_mean + model.trend.value(points)
    mean += gain @ (model.targets - model.prior_mean - model.trend.value(x))
    variance = model.kernel.variance - (gain * matern(model.kernel, points, x)).sum(axis=1)
    assert np.array(model.predict(points)) == pytest.approx(np.array([mean, variance**0.5]))
    assert model.observing(points).fitted()[-5:] == pytest.approx(mean)
    draws = [acq.thompson(model, rng).value(points) for _ in range(60)]
    assert np.mean(draws, axis=0) == pytest.approx(mean, abs=0.6 * variance.max() ** 0.5)


def test_a_sampled_pareto_front_has_the_trend(rng):
    x, _, model = informed(rng, WAVES[1].value)
    goal = acq.Goal.of([model, informed(rng, WAVES[0].value)[2]], x, rng)
    sample = acq.ParetoSample.draw(goal, acq.Search(acq.Domain([acq.Interval()] * 3), rng))
    mean, sd = model.predict(sample.x)
    assert (np.abs(sample.front[:, 0] - mean) < 5 * sd).all()


@pytest.mark.parametrize("kind", ["analytic", "fantasies", "batch", "thompson"])
def test_gradients_through_the_trend_match_finite_differences(rng, kind):
    x, _, model = informed(rng, WAVES[1].value, 8)
    outlook = acq.Outlook.draw(acq.Goal.of([model], x, rng), rng, rng.random((1, 3)), batch=2)
    function = {
        "analytic": acq.Pointwise(model, acq.LogEI(1.0)),
        "fantasies": acq.Improvement(outlook),
        "batch": acq.BatchImprovement(outlook),
        "thompson": acq.thompson(model, rng),
    }[kind]
    point = rng.random(6 if kind == "batch" else 3)
    wanted = finite_differences(lambda p: function.value(p[None])[0], point)
    assert function.value_and_grad(point[None])[1][0] == pytest.approx(wanted, rel=1e-3, abs=1e-4)
