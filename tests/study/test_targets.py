"""Objectives with a target value, studies with only limits, and physical ranges."""

import math

import numpy as np
import pytest

import upswing
from upswing import Target
from upswing.distributions import FloatDistribution

SPACE = dict.fromkeys("abc", FloatDistribution(0, 1))


def ph(params):
    return 3 + 6 * params["a"] ** 2 + 2 * math.sin(3 * params["b"]) - params["c"]


def run(study, measure, batches, size=1):
    for _ in range(batches):
        for trial in study.ask_batch(size):
            study.tell(trial, measure(trial.params))
    return study


def late_miss(study):
    return np.median([abs(ph(trial.params) - 7) for trial in study.trials[-8:]])


def test_modelling_the_measurement_misses_far_less_than_minimising_the_distance():
    misses = [
        [
            late_miss(run(upswing.create_study(direction=way, space=SPACE, seed=seed), f, 20))
            for way, f in ((Target(7), ph), ("minimize", lambda p: abs(ph(p) - 7)))
        ]
        for seed in range(3)
    ]
    ours, distances = np.median(misses, axis=0)
    assert ours < min(distances / 2, 0.03)


def test_it_is_stored_and_predicted_in_its_own_units_on_both_sides(sqlite_url):
    options = {"direction": Target(7), "space": SPACE, "storage": sqlite_url, "study_name": "s"}
    study = upswing.create_study(seed=0, **options)
    for a in (0.25, 0.9):  # The search itself stays near the target.
        study.enqueue_trial({"a": a, "b": 0.5, "c": 0.5})
    run(study, ph, 3, size=6)
    study = upswing.create_study(load_if_exists=True, **options)
    assert study.direction == Target(7.0)
    assert study.best_value == min((t.value for t in study.trials), key=lambda v: abs(v - 7))
    settings = [{"a": a, "b": 0.5, "c": 0.5} for a in (0.3, 0.85)]
    estimates = [each.value.estimate for each in study.predict(settings)]
    assert estimates == pytest.approx(list(map(ph, settings)), abs=0.3)
    assert study.recommend().value.estimate == pytest.approx(7, abs=0.1)
    with pytest.raises(ValueError, match="cannot be resumed"):
        upswing.create_study(load_if_exists=True, **options | {"direction": Target(6)})


def test_a_target_combines_with_noise_batches_and_another_objective():
    rng = np.random.default_rng(0)
    study = upswing.create_study(directions=[Target(7), "minimize"], space=SPACE, seed=0)
    run(study, lambda p: (ph(p) + rng.normal(0, 0.05), p["a"]), 8, size=3)
    # The least a that reaches 7 is 0.577, where b is 0.52 and c is 0.
    assert any(abs(ph(t.params) - 7) < 0.15 and t.params["a"] < 0.61 for t in study.best_trials)


@pytest.mark.parametrize(
    "sampler", [upswing.samplers.TPESampler(), upswing.samplers.GPSampler(acquisition="ucb")]
)
def test_other_methods_minimise_the_distance(sampler):
    study = upswing.create_study(direction=Target(9.5), space=SPACE, sampler=sampler, seed=0)
    values = [trial.value for trial in run(study, ph, 40).trials]
    assert np.median(np.abs(np.subtract(values[-10:], 9.5))) < 1.5  # At random, it is 4.


def test_the_median_pruner_goes_by_the_closest_report():
    study = upswing.create_study(direction=Target(7), pruner=upswing.pruners.MedianPruner(2))
    for value in (6, 8):
        curve = dict.fromkeys(range(3), value)
        study.add_trial(upswing.create_trial(value=value, intermediate_values=curve))
    for middle, is_pruned in ((7.5, False), (9, True)):
        trial = study.ask()
        for step, value in enumerate((1, middle, 12)):
            trial.report(value, step)
        assert trial.should_prune() is is_pruned


@pytest.mark.parametrize("value", [math.nan, math.inf, "7", None])
def test_a_target_is_a_finite_number(value):
    with pytest.raises(ValueError, match="A target must be"):
        Target(value)


def test_with_only_limits_it_finds_a_narrow_window_and_stays_in_it():
    study = upswing.create_study(space=SPACE, seed=0)
    for _ in range(8):
        for trial in study.ask_batch(4):
            value = ph(trial.params)
            study.tell(trial, 0, constraints={"low": 6.9 - value, "high": value - 7.1})
    assert sum(abs(ph(trial.params) - 7) <= 0.1 for trial in study.trials[-12:]) >= 9
    assert study.recommend().chance_feasible > 0.9


def test_the_chance_of_a_narrow_window_is_small_where_the_model_is_unsure():
    study, space = upswing.create_study(), {"x": FloatDistribution(0, 1)}
    for x, value in zip(np.linspace(0, 1, 8), [5, 9, 6, 8, 9, 5, 8, 6], strict=True):
        limits = {"low": 6.99 - value, "high": value - 7.01}
        study.add_trial(
            upswing.create_trial(value=x, params={"x": x}, distributions=space, constraints=limits)
        )
    chances = [each.chance_feasible for each in study.predict({"x": x} for x in (0.07, 0.2, 0.5))]
    assert 0 < max(chances) < 0.1  # Taken as independent, the two limits would give about 0.25.


def test_no_prediction_leaves_the_range_and_a_result_outside_it_is_named(sqlite_url, log):
    study = upswing.create_study(direction="maximize", space=SPACE, storage=sqlite_url, seed=0)
    study.set_metric_ranges([(0, 100)])
    for trial, value in zip(study.ask_batch(6), [2, 95, 40, 103, 0, 71], strict=True):
        study.tell(trial, value)
    assert "Trial 3 has value = 103.0, outside the range from 0 to 100" in log.text
    rows = [dict(zip(SPACE, x, strict=True)) for x in np.random.default_rng(0).random((50, 3))]
    numbers = [each.value for each in upswing.load_study(storage=sqlite_url).predict(rows)]
    assert (np.min(numbers), np.max(numbers), study.best_value) == (0, 100, 103)


@pytest.mark.parametrize("ranges", [[(1, 1)], [(0, "a")], [5], (0, 100), [(math.nan, 1)]])
def test_a_bad_range_is_refused(ranges):
    with pytest.raises(ValueError, match="low"):
        upswing.create_study().set_metric_ranges(ranges)


def test_with_only_limits_importances_are_those_for_the_limits():
    def limited(trial):
        trial.suggest_float("idle", 0, 1)
        trial.set_constraint("mass", trial.suggest_float("x", 0, 1) - 0.5)
        return 0

    (study := upswing.create_study(seed=0)).optimize(limited, 10)
    assert upswing.importance.get_param_importances(study)["x"] > 0.95


@pytest.mark.parametrize("others", [[], ["minimize"]])
def test_curves_are_pruned_with_a_target_and_beside_one(others):
    def objective(trial):
        ends = [trial.suggest_float(f"x{k}", 0, 1) for k in range(1 + len(others))]
        for step in range(8):
            trial.report([end + 0.02 * (7 - step) for end in ends], step)
            trial.set_cost(step + 1)
            if trial.should_prune():
                raise upswing.TrialPruned
        return ends

    study = upswing.create_study(directions=[upswing.Target(0.5), *others], seed=0)
    study.optimize(objective, max_cost=15 * 8)
    assert study.count_trials([upswing.trial.TrialState.PRUNED]) >= 2
    assert min(abs(trial.values[0] - 0.5) for trial in study.best_trials) < 0.02
