"""Both evaluators, in every combination, against brute force and finite differences."""

import itertools
import math

import moocore
import numpy as np
import pytest
from oracles import finite_differences, posterior, toy_model

from upswing import acquisition as acq
from upswing.distributions import IntDistribution

COMBINATIONS = list(itertools.product([1, 2, 3], [0, 2], [1e-6, 0.05], [0, 2]))


class Case:
    def __init__(self, objectives, constraints, noise, pending):
        rng = self.rng = np.random.default_rng(7)
        self.x = rng.random((8, 3))
        self.models = [
            toy_model(rng, x=self.x, noise=noise) for _ in range(objectives + constraints)
        ]
        self.count, self.pending = objectives, rng.random((pending, 3))
        gates = [acq.Gate(model, -0.6) for model in self.models[objectives:]]
        self.reference = np.full(objectives, -1.5)
        self.goal = acq.Goal.of(self.models[:objectives], self.x, rng, gates, self.reference)

    def outlook(self, **options):
        return acq.Outlook.draw(self.goal, self.rng, self.pending, **options)

    def sampled_gains(self, batch, samples=3000):
        """Draw whole worlds, and measure the feasible hypervolume with and without the batch."""
        points = np.vstack([self.x, self.pending, batch])
        draws = [self.rng.multivariate_normal(*posterior(m, points), samples) for m in self.models]
        worlds = np.stack(draws, axis=2)
        feasible = (worlds[..., self.count :] >= -0.6).all(axis=2, keepdims=True)
        values = np.where(feasible, worlds[..., : self.count], self.reference)
        if self.count == 1:
            before = np.maximum(values[:, : -len(batch), 0].max(axis=1), self.reference)
            return np.maximum(values[..., 0].max(axis=1) - before, 0)
        volume = moocore.Hypervolume(self.reference, maximise=True)
        return np.array([volume(world) - volume(world[: -len(batch)]) for world in values])


@pytest.fixture(params=COMBINATIONS, ids="{0[0]}obj-{0[1]}con-noise{0[2]}-{0[3]}pending".format)
def case(request):
    return Case(*request.param)


def assert_mean(log_value, gains):
    error = gains.std() / math.sqrt(len(gains))
    assert error < 0.1 * gains.mean()
    assert math.exp(log_value) == pytest.approx(gains.mean(), abs=4 * error + 0.02 * gains.mean())


def assert_gradient(function, x):
    value, gradient = function.value_and_grad(x)
    np.testing.assert_allclose(value, function.value(x))
    expected = finite_differences(function.value, x)
    np.testing.assert_allclose(gradient, expected, rtol=1e-4, atol=1e-5 * np.abs(expected).max())


def test_both_estimators_are_the_expected_gain_in_feasible_hypervolume(case):
    exact, points = acq.Improvement(case.outlook(samples=1024)), case.rng.random((20, 3))
    values = exact.value(points)
    batch = points[np.argsort(-values)[:3]]
    assert_mean(values.max(), case.sampled_gains(batch[:1]))
    joint = acq.BatchImprovement(case.outlook(samples=4096, batch=3), acq.Temperatures(1e-6, 1e-3))
    assert_mean(joint.value(batch.reshape(1, -1))[0], case.sampled_gains(batch))


def test_gradients_match_finite_differences(case):
    for rule in (acq.LogEI, acq.LogPI):
        assert_gradient(acq.Improvement(case.outlook(), rule), case.rng.random((5, 3)))
    smooth = acq.Temperatures(1e-2, 1e-2, 1e-2)
    assert_gradient(acq.BatchImprovement(case.outlook(batch=3), smooth), case.rng.random((2, 9)))


@pytest.mark.parametrize("temperatures", [acq.Temperatures(), acq.Temperatures(0.05, 0.2)])
def test_smoothing_stays_within_the_bound_of_lemma_2(temperatures):
    case = Case(1, 0, 1e-6, 0)
    outlook, batches = case.outlook(samples=256, batch=4), case.rng.random((30, 12))
    plain = np.exp(acq.BatchImprovement(outlook, acq.Temperatures(0, 0)).value(batches))
    smooth = np.exp(acq.BatchImprovement(outlook, temperatures).value(batches))
    growth = 4**temperatures.maximum
    bound = (growth - 1) * plain + (math.log(2) + 0.1) * temperatures.improvement * growth
    assert np.all((plain < smooth) & (smooth - plain <= bound))


@pytest.mark.parametrize("objectives", [1, 2])
def test_far_from_any_gain_only_the_log_forms_keep_a_gradient(objectives):
    case = Case(objectives, 0, 1e-6, 0)
    outlook, batch = case.outlook(batch=2, margin=60.0), case.rng.random((1, 6))
    if objectives > 1:
        goal = acq.Goal.of(case.models, case.x, case.rng, reference=np.full(2, 60.0))
        outlook = acq.Outlook.draw(goal, case.rng, batch=2)
    sharp = acq.BatchImprovement(outlook, acq.Temperatures(0, 0))
    for log_form, plain, x in (
        (acq.BatchImprovement(outlook), sharp, batch),
        (acq.Improvement(outlook), acq.Improvement(outlook), batch[:, :3]),
    ):
        assert np.abs(log_form.value_and_grad(x)[1]).max() > 1e-3
        assert not acq.exponentiated(plain).value_and_grad(x)[1].any()


def test_while_nothing_is_feasible_the_chance_of_being_so_decides(rng):
    x, points = rng.random((10, 3)), rng.random((200, 3))
    gate = acq.Gate(toy_model(rng, x=x, noise=1e-6), 1.5)
    goal = acq.Goal.of([toy_model(rng, x=x, noise=1e-6)], x, rng, [gate])
    value = acq.Improvement(acq.Outlook.draw(goal, rng)).value(points)
    assert np.ptp(value - acq.Pointwise(gate.model, acq.LogPI(1.5)).value(points)) < 0.1


def test_pruning_keeps_the_points_that_may_be_best_and_few_others(rng):
    model = toy_model(rng, n=150, noise=0.05)
    x = model.columns.T
    baseline = acq.Goal.of([model], x, rng).baseline
    winners = rng.multivariate_normal(*posterior(model, x), 2000).argmax(axis=1)
    assert acq.Tried(baseline).holds(x[winners]).mean() > 0.97
    assert len(baseline) < 40


def test_combinations_and_rivals_have_true_gradients(rng):
    model, other, x = toy_model(rng, noise=0.02), toy_model(rng), rng.random((6, 3))
    parts = [acq.Pointwise(each, acq.LogEI(0.5)) for each in (model, other)]
    maxima = np.array([-3.0, 1.2, 2.0])
    for function in (
        acq.average(parts),
        acq.average([acq.exponentiated(part) for part in parts]),
        acq.gibbon(model, maxima, pending=rng.random((2, 3))),
        acq.jes(model, rng.random((3, 3)), maxima),
        acq.thompson(model, rng, [acq.Gate(other, 0.0)]),
    ):
        assert_gradient(function, x)
    assert_gradient(acq.MemberMean(parts[0], 2), x.reshape(3, 6))
    mean = np.mean([np.exp(part.value(x)) for part in parts], axis=0)
    np.testing.assert_allclose(np.exp(acq.average(parts).value(x)), mean)


def test_gibbons_repulsion_is_half_the_log_determinant_of_the_correlations(rng):
    model, points, maxima = toy_model(rng, noise=0.02), rng.random((3, 3)), np.array([1.5])
    covariance = posterior(model, points)[1] + 0.02 * np.eye(3)
    correlation = covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
    expected = np.log(np.linalg.det(correlation) / np.linalg.det(correlation[:2, :2])) / 2
    apart, alone = (
        acq.gibbon(model, maxima, each).value(points[2:]) for each in (points[:2], None)
    )
    assert apart - alone == pytest.approx(expected)


def test_members_that_a_joint_move_merges_are_picked_anew(rng):
    model = toy_model(rng)
    search = acq.Search(acq.Domain([IntDistribution(1, 30)] * 3), rng)
    single = acq.Pointwise(model, acq.UCB(0.0))
    start = search.domain.spread(np.full((3, 3), [[0.4], [0.45], [0.5]]))
    whole = acq.MemberMean(single, 3)
    moved = acq.jointly(search, whole, start, lambda member, _: member.maximize(single))
    assert len(np.unique(moved, axis=0)) == 3
    assert single.value(moved).min() > single.value(start).max()


def test_moving_a_batch_jointly_improves_on_the_greedy_one():
    case = Case(1, 0, 1e-6, 0)
    search = acq.Search(acq.Domain([acq.Interval()] * 3), case.rng)

    def pick(member, chosen):
        return member.maximize(acq.Improvement(acq.Outlook.draw(case.goal, case.rng, chosen)))

    greedy = acq.greedily(search, 6, pick)
    joint = acq.jointly(
        search, acq.BatchImprovement(case.outlook(samples=512, batch=6)), greedy, pick
    )
    judge = acq.BatchImprovement(case.outlook(samples=2**14, batch=6))
    chance, before, after = judge.value(
        np.reshape([case.rng.random((6, 3)), greedy, joint], (3, -1))
    )
    assert chance < before < after
