"""Batches that are picked in stages."""

import moocore
import numpy as np
import pytest
from scipy.spatial.distance import pdist

import upswing
from upswing import acquisition as acq
from upswing import gp
from upswing.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

SPACE = {name: FloatDistribution(0, 1) for name in "abcd"}
SIZE = 40


def bowl(x):
    return [float(((x - [0.2, 0.7, 0.1, 0.8]) ** 2).sum())]


def three_goals(x):
    return (np.array([x[0], x[1], 2 - x[0] - x[1]]) + 4 * ((x[2:] - 0.25) ** 2).sum()).tolist()


def study_of(function, seed, rows=24):
    points = np.random.default_rng(seed).random((rows, 4))
    study = upswing.create_study(directions=["minimize"] * len(function(points[0])), seed=seed)
    for x in points:
        params = dict(zip(SPACE, x.tolist(), strict=True))
        study.add_trial(
            upswing.create_trial(params=params, distributions=SPACE, values=function(x))
        )
    return study


def points_of(trials):
    return np.array([[trial.params[name] for name in SPACE] for trial in trials])


@pytest.mark.parametrize("rows", [24, 60])
def test_a_plate_beats_ten_random_ones_and_has_no_twins(rows):
    points = points_of(study_of(bowl, 0, rows).ask_batch(SIZE, SPACE))
    random = np.random.default_rng(1).random((10 * SIZE, 4))
    assert min(map(bowl, points)) < min(map(bowl, random))
    assert pdist(points, "chebyshev").min() >= 0.02


def test_a_plate_covers_more_of_a_front_than_three_random_ones():
    def volume(points):
        return moocore.hypervolume([three_goals(x) for x in points], ref=[1.5, 1.5, 2.5])

    points = points_of(study_of(three_goals, 0).ask_batch(SIZE, SPACE))
    assert volume(points) > volume(np.random.default_rng(1).random((3 * SIZE, 4)))


def test_a_plate_keeps_to_a_mixture_and_minds_a_limit():
    space = SPACE | {"k": IntDistribution(1, 5), "s": CategoricalDistribution(["x", "y"])}
    metrics = [upswing.Metric("gain", "maximize"), upswing.Metric("waste", max=0.3)]
    problem = upswing.Problem(space, metrics, parameter_constraints=["a + b + c == 1"])
    study = upswing.create_study(problem=problem, seed=0)
    for trial in study.ask_batch(16):
        a, b = trial.params["a"], trial.params["b"]
        study.tell(trial, {"gain": a + b / 2, "waste": a})
    points = points_of(study.ask_batch(SIZE))
    assert np.allclose(points[:, :3].sum(axis=1), 1)
    assert len(np.unique(points, axis=0)) == SIZE
    assert (points[:, 0] + points[:, 1] / 2)[points[:, 0] <= 0.3].max() > 0.63


def test_a_plate_takes_each_candidate_once():
    pool = np.random.default_rng(2).random((100, 4))
    candidates = [dict(zip(SPACE, x.tolist(), strict=True)) for x in pool]
    points = points_of(study_of(bowl, 0).ask_batch(SIZE, SPACE, candidates=candidates))
    assert len(np.unique(points, axis=0)) == SIZE
    assert min(map(bowl, points)) == min(map(bowl, pool))


def test_one_draw_of_an_averaged_model_predicts_as_that_draw_does():
    process = study_of(bowl, 0).snapshot().model().model_list.objectives[0].process
    x = np.random.default_rng(0).random((5, 4))
    k = np.random.default_rng(3).integers(process.draws)
    mean, sd, pullback = process.one_draw(np.random.default_rng(3)).predict_with_pullback(x)
    means, sds, through_all = process.predict_with_pullback(x)
    only_k = np.zeros_like(means)
    only_k[k] = 1
    assert process.draws > 1
    assert np.allclose([mean[0], sd[0]], [means[k], sds[k]])
    assert np.allclose(pullback(only_k[[k]], only_k[[k]]), through_all(only_k, only_k))


def test_extended_fantasies_are_those_drawn_at_once():
    rng = np.random.default_rng(0)
    x, anchors, probes = rng.random((3, 6, 4))
    data = gp.Data(x, x.sum(axis=1))
    process = data.surrogate(gp.fit(data)).process
    normals = rng.standard_normal((8, 6))
    whole = gp.FantasyModel.draw(process, anchors, normals)
    part = gp.FantasyModel.draw(process, anchors[:5], normals[:, :5])
    extended = part.extended(anchors[5:], normals[:, 5:])
    assert np.allclose(extended.values, whole.values)
    assert np.allclose(extended.predict(probes), whole.predict(probes))

    outlook = acq.Outlook.draw(acq.Goal.of([process], x, rng), rng, anchors[:5])
    before = acq.Improvement(outlook).value(anchors[5:])
    assert acq.Improvement(outlook.extended(anchors, rng)).value(anchors[5:]) < before - 5
