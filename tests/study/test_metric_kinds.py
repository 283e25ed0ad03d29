"""Metrics with a weight, a log scale or a formula."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist

import upswing
from upswing import Metric, Parameter, Problem, Target
from upswing.distributions import CategoricalDistribution, FloatDistribution

SPACE = dict.fromkeys("ab", FloatDistribution(0, 1))


def study_of(metrics, function, count, space=SPACE, **options):
    study = upswing.create_study(problem=Problem(space, metrics), seed=0, **options)
    study.optimize(lambda trial: function(**trial.params), n_trials=count)
    return study


@pytest.mark.parametrize("weights", [(3, 1), (1, 3)])
def test_the_search_goes_where_the_weighted_geometric_mean_is_highest(weights):
    metrics = [
        Metric("first", "maximize", min=0, weight=weights[0]),
        Metric("second", "maximize", min=0, weight=weights[1]),
    ]
    study = study_of(metrics, lambda a, b: (a * b, 1000 * (1 - a) * b), 20)
    best = weights[0] / sum(weights)
    assert study.recommend()[0].params == pytest.approx({"a": best, "b": 1}, abs=0.06)
    assert np.median([abs(t.params["a"] - best) for t in study.trials[10:]]) < 0.1


def test_a_front_is_ranked_with_the_balanced_setting_first():
    study = upswing.create_study(directions=["maximize", Target(4000)])
    for a, values in [(0.1, [99, 162]), (0.5, [80, 3500]), (0.9, [20, 4000]), (0.7, [10, 100])]:
        params = {"a": a, "b": 0.5}
        for _ in range(2):
            study.add_trial(upswing.create_trial(params=params, distributions=SPACE, values=values))
    assert study.recommend()[0].params["a"] == 0.5


def test_on_a_log_scale_intervals_are_positive_and_hold(rng):
    def viscosity(a, b):
        return 10 ** (1 + 3 * a + b) * rng.lognormal(0, 0.2)

    sampler = upswing.samplers.RandomSampler(0)
    study = study_of([Metric("v", Target(4000), log=True)], viscosity, 30, sampler=sampler)
    settings = [{"a": a, "b": b} for a, b in rng.random((200, 2)).tolist()]
    _, low, high = np.transpose([each.value for each in study.predict(settings)])
    new = np.array([viscosity(**each) for each in settings])
    assert np.mean((low <= new) & (new <= high)) > 0.85
    assert low.min() > 0
    assert np.median(high / low) < 3


def test_a_log_scale_keeps_limits_and_survives_a_zero():
    def results(a, b):
        return {"error": 0.0 if a > 0.97 else 10 ** (-6 * a), "time": 10 ** (4 * a * b + 2 * a)}

    metrics = [Metric("error", "minimize", log=True), Metric("time", min=0, max=10, log=True)]
    study = study_of(metrics, results, 15)
    assert study.recommend().params["a"] == pytest.approx(0.5, abs=0.03)


def test_a_formula_is_exact_needs_no_report_and_its_limit_holds_from_the_first_trial(storage):
    space = {
        "additive": CategoricalDistribution(["none", "salt", "gold"]),
        "loading": Parameter(FloatDistribution(0, 2), when="additive != 'none'"),
        "hours": FloatDistribution(1, 24),
    }
    formula = "3 * loading + 0.1 * hours + 2 * (additive == 'gold')"
    metrics = [Metric("yield", "maximize"), Metric("price", max=3, formula=formula)]

    def price(additive, hours, loading=0):
        return 3 * loading + 0.1 * hours + 2 * (additive == "gold")

    def gain(additive, hours, loading=0):
        return np.sqrt(hours) + 5 * np.sqrt(loading)

    study = study_of(metrics, gain, 10, space, storage=storage, study_name="s")
    again = upswing.load_study(study_name="s", storage=storage)
    for trial in again.trials:
        assert trial.measurements["price"].value == pytest.approx(price(**trial.params))
        assert price(**trial.params) <= 3 + 1e-6
    assert price(**study.best_params) > 2.8
    [found] = study.predict([{"additive": "salt", "loading": 2, "hours": 10}])
    assert (found.metrics["price"], found.chance_feasible) == ((7, 7, 7), 0)
    study.declare(study.problem.with_metric("price", formula="hours / 10"))
    first = study.trials[0]
    assert first.measurements["price"].value == pytest.approx(first.params["hours"] / 10)


def test_a_formula_can_be_an_objective():
    metrics = [Metric("price", "minimize", formula="a + 10 * b"), Metric("gain", "maximize")]
    study = study_of(metrics, lambda a, b: a + b, 14)
    for trial in study.trials:
        a, b = trial.params.values()
        assert trial.values == pytest.approx([a + 10 * b, a + b])
    on_the_front = [t.params["b"] < 0.02 or t.params["a"] > 0.98 for t in study.trials[4:]]
    assert np.mean(on_the_front) >= 0.5  # Of random settings, 0.04 are.
    assert study.correct_trial(0, params={"a": 0, "b": 1}).values[0] == 10


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formula": "__import__('os').getcwd()"}, "not one of the functions"),
        ({"formula": "a + c"}, "p.formula.*'c'"),
        ({"formula": "sum(a)"}, "one setting"),
        ({"formula": "a + b", "max": -1}, "No values"),
        ({"weight": 2}, "needs a goal"),
        ({"goal": "maximize", "weight": 0}, "above 0"),
        ({"log": True, "max": 0}, "log scale"),
    ],
)
def test_bad_metrics_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        study_of([Metric("y", "maximize"), Metric("p", **options)], None, 0)


def test_the_best_untried_setting_is_near_the_optimum_within_the_limits():
    metrics = [Metric("y", "minimize"), Metric("size", max=0.5)]
    sampler = upswing.samplers.RandomSampler(0)

    def results(a, b):
        return {"y": (a - 0.8) ** 2 + (b - 0.3) ** 2, "size": a}

    study = study_of(metrics, results, 20, sampler=sampler)
    found = study.snapshot().best_untried()
    assert found.params == pytest.approx({"a": 0.5, "b": 0.3}, abs=0.04)
    assert found.chance_feasible > 0.7
    assert found.value.estimate < study.best_value


def test_a_large_batch_has_no_twins():
    study = study_of([Metric("y", "maximize")], lambda a, b: a - (b - 0.5) ** 2, 12)
    batch = [list(trial.params.values()) for trial in study.ask_batch(24)]
    assert pdist(batch, "chebyshev").min() >= 0.02
