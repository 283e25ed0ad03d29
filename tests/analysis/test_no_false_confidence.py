"""Predictions are confident only where the results give them reason to be."""

import numpy as np
import pytest
from oracles import bowl, run, states

import upswing
from upswing import Measurement, Metric, Problem
from upswing.distributions import CategoricalDistribution, FloatDistribution
from upswing.samplers import RandomSampler

UNIT = FloatDistribution(0, 1)


def study_of(space, metrics, rows):
    study = upswing.create_study(problem=Problem(space, metrics), seed=0)
    study.add_trials(
        upswing.create_trial(params=params, distributions=space, measurements=results)
        for params, results in rows
    )
    return study


@pytest.mark.parametrize(
    ("axis", "tried", "new"),
    [
        (FloatDistribution(20, 140), [40], 120),
        (FloatDistribution(20, 140), [39.8, 40.1, 40.3], 120),
        (CategoricalDistribution(["water", "toluene"]), ["water"], "toluene"),
    ],
)
def test_a_parameter_that_was_never_varied_gets_no_confident_figure(axis, tried, new, rng):
    rows = [
        ({"x": x, "other": tried[k % len(tried)]}, {"yield": 60 + 5 * x, "impurity": 2 + x / 5})
        for k, x in enumerate(rng.random(12))
    ]
    metrics = [Metric("yield", "maximize", range=(0, 100)), Metric("impurity", max=3)]
    study = study_of({"x": UNIT, "other": axis}, metrics, rows)
    near, far = study.predict([{"x": 0.5, "other": tried[0]}, {"x": 0.5, "other": new}])
    assert 61 < near.value.low < near.value.high < 64
    assert near.chance_feasible > 0.99
    assert (far.value.low, far.value.high) == (0, 100)
    assert far.metrics["impurity"].high > 5
    assert 0.3 < far.chance_feasible < 0.8


@pytest.mark.parametrize("sign", [1, -1])
def test_a_bound_is_a_censored_measurement(sign):
    def viscosity(x):
        bound = "at least" if sign > 0 else "at most"
        return sign * 1000 * x if x < 0.6 else Measurement(sign * 600, bound=bound)

    limit = {"max" if sign > 0 else "min": sign * 650}
    rows = [({"x": x}, {"gloss": x, "viscosity": viscosity(x)}) for x in np.linspace(0, 1, 12)]
    study = study_of({"x": UNIT}, [Metric("gloss", "maximize"), Metric("viscosity", **limit)], rows)
    [beyond] = study.predict([{"x": 0.8}])
    assert sign * beyond.metrics["viscosity"].estimate > 670
    assert beyond.chance_feasible < 0.4
    assert study.recommend().params["x"] < 0.6


def test_a_limit_far_from_the_results_is_no_surer_where_nothing_is_known():
    rows = [({"x": x, "heat": 0.1}, {"yield": x, "impurity": 2 + x}) for x in np.linspace(0, 1, 9)]
    metrics = [Metric("yield", "maximize"), Metric("impurity", max=500)]
    study = study_of({"x": UNIT, "heat": UNIT}, metrics, rows)
    near, far = study.predict([{"x": 0.5, "heat": 0.1}, {"x": 0.5, "heat": 0.9}])
    assert near.chance_feasible > 0.99
    assert far.chance_feasible == pytest.approx(0.5)


def test_a_loose_bound_leaves_the_other_intervals_as_they_are():
    def width(result):
        rows = [({"x": x}, {"y": 50 + 30 * x}) for x in np.linspace(0, 1, 12)]
        study = study_of({"x": UNIT}, [Metric("y", "maximize")], [*rows, ({"x": 0.2}, result)])
        [far] = study.predict([{"x": 0.85}])
        return far.value.high - far.value.low

    assert width({"y": Measurement(99, bound="at most")}) < 3 * width({"y": 56}) < 10


def test_the_search_keeps_under_a_ceiling_above_which_nothing_can_be_proven():
    def objective(trial):
        x = trial.params["x"]
        return {"y": x, "v": Measurement(600, bound="at least") if x > 0.5 else 300 + 600 * x}

    problem = Problem({"x": UNIT}, [Metric("y", "maximize"), Metric("v", max=650)])
    study = upswing.create_study(problem=problem, seed=0)
    study.optimize(objective, 14)
    assert study.best_value > 0.48
    [beyond] = study.predict([{"x": 0.9}])
    assert beyond.chance_feasible < 0.6


def test_a_lone_outlier_shows_at_its_own_setting_and_no_other():
    rows = [
        ({"x": x}, {"y": -5000 if k == 5 else 90 + x}) for k, x in enumerate(np.arange(11) / 10)
    ]
    study = study_of({"x": UNIT}, [Metric("y", "maximize")], rows)
    there, elsewhere = study.predict([{"x": 0.5}, {"x": 0.7}])
    assert there.value.low == -5000
    assert 90 < elsewhere.value.low < elsewhere.value.high < 91.5


def test_an_objective_with_two_limits_has_one_model():
    metric = Metric("y", "maximize", min=0.2, max=0.7)
    study = upswing.create_study(problem=Problem({"x": UNIT}, [metric]), seed=0)
    study.enqueue_trial({"x": 0.05})
    study.optimize(lambda trial: trial.params["x"], 20)
    model = study.snapshot().model()
    assert model.model_list.constraints["y"].model is model.model_list.objectives[0].process
    assert 0.695 < study.best_value <= 0.7
    chances = [each.chance_feasible for each in study.predict({"x": x} for x in (0.1, 0.5, 0.9))]
    assert chances == pytest.approx([0, 1, 0], abs=0.05)


@pytest.mark.parametrize("seed", range(3))
def test_a_constraint_of_one_branch_does_not_bind_the_other(seed):
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        if trial.suggest_categorical("kind", ["large", "small"]) == "small":
            return (x - 0.8) ** 2
        trial.set_constraint("memory", x - 0.1)
        return 1 - x

    study = run(objective, 25, seed)
    assert study.best_value < 1e-5
    small, large = study.predict({"x": 0.8, "kind": kind} for kind in ("small", "large"))
    assert (small.chance_feasible, small.constraints) == (1, {})
    assert large.chance_feasible < 0.5


def curve(end):
    """A learning curve that falls to this value."""
    return enumerate(end + 1 / np.arange(1, 17) - 1 / 16)


def test_the_stop_takes_a_pruned_trial_for_its_predicted_end_and_not_for_a_failure():
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        for step, value in curve(1.0 if x < 0.5 else 3 - 4 * x):
            trial.report(value, step)
            if x >= 0.5 and step == 8:
                raise upswing.TrialPruned
        return value

    # Every complete trial gives 1, and the pruned ones were on their way to far less.
    stop = upswing.study.ConvergenceCallback(tolerance=0.01, patience=5)
    study = upswing.create_study(sampler=RandomSampler(0))
    study.optimize(objective, 60, callbacks=[stop])
    assert len(study.trials) == 60


def test_a_target_leaves_the_curves_on():
    def objective(trial):
        loss = bowl(trial, (0.3,))
        for step, value in curve(loss):
            trial.report([value, 7 * value], step)
            if trial.number % 2 and step == 8:
                raise upswing.TrialPruned
        return value, 7 * value

    study = run(objective, 20, sampler=RandomSampler(), directions=["minimize", upswing.Target(1)])
    data = study.snapshot().model().data
    assert states(study).count("PRUNED") == 10
    assert (len(data.rows.x), len(data.failed.x)) == (20, 0)
    truth = 7 * (data.rows.x[:, 0] - 0.3) ** 2
    np.testing.assert_allclose(data.values("value 1", data.rows), truth, atol=0.15)


def test_a_limit_that_was_never_measured_has_even_odds():
    metrics = [upswing.Metric("y", "maximize"), upswing.Metric("v", max=1)]
    study = upswing.create_study(problem=upswing.Problem({"x": FloatDistribution(0, 1)}, metrics))
    study.optimize(lambda trial: trial.params["x"], 4)
    assert study.predict([{"x": 0.5}])[0].chance_feasible == 0.5


def test_an_impossible_result_is_no_prediction_where_there_is_no_model():
    study = upswing.create_study(space={"x": FloatDistribution(0, 1)})
    study.set_metric_ranges([(0, 100)])
    for value in (573, 50, 50, 50):
        study.tell(study.ask(), value)
    assert study.predict([study.trials[1].params])[0].value.estimate == 50
    with pytest.raises(ValueError, match="Predictions need"):
        study.predict([study.trials[0].params])


def test_the_worst_trial_is_not_recommended_for_lying_beside_the_best():
    def objective(trial):
        return np.log10(trial.suggest_float("rate", 0, 1) / 5e-3 + 1e-3) ** 2

    study = run(objective, 20)
    assert 0 in [trial.params["rate"] for trial in study.trials]
    assert study.recommend().params["rate"] == pytest.approx(5e-3, rel=0.3)
