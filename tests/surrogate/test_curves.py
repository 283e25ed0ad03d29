"""What reports mean, and where pruned trials are predicted to end."""

import math

import numpy as np
import pytest
from oracles import bowl, run, states

import upswing
from upswing.history import FrozenTrial
from upswing.surrogate.inputs import ModelInputs
from upswing.surrogate.reports import Horizon, Link
from upswing.trial import TrialState


def history_of(curves, result):
    study = upswing.create_study()
    for curve in curves:
        trial = study.ask()
        for step, value in enumerate(curve):
            trial.report(value, step)
        study.tell(trial, result(curve))
    return study.snapshot().history


def with_reports(reports, **params):
    return FrozenTrial(0, TrialState.RUNNING, intermediate_values=dict(reports), params=params)


@pytest.mark.parametrize("seed", range(20))
def test_rungs_agree_with_a_walk_along_the_curve(seed):
    rng = np.random.default_rng(seed)
    length = int(rng.choice([3, 5, 52, 100_000]))
    steps = np.unique(rng.integers(0, length, rng.integers(1, 30))).tolist()
    passed = {}
    for count, step in enumerate(steps, 1):
        passed.setdefault(math.floor(math.log2((step + 1) / length)), count)
    found = Horizon(length - 1, None, 0).rungs(with_reports(dict.fromkeys(steps, 0.0)), -20)
    assert found == passed


@pytest.mark.parametrize("result", [min, np.mean, lambda curve: curve[-1]])
def test_the_kind_of_result_is_recognised(result):
    link = Link.of(history_of([[5, 1, 2], [7, 2, 4]], result), 0)
    assert link.is_trusted
    assert link.value(with_reports(enumerate([9, 3, 5])), 3) == pytest.approx(result([9, 3, 5]))


@pytest.mark.parametrize("slope", [100, -100])
def test_reports_in_other_units_are_mapped_to_results(slope):
    curves = [[9, end] for end in (1, 2, 3, 4, 5)]
    link = Link.of(history_of(curves, lambda curve: 7 + slope * curve[-1]), 0)
    assert link.is_trusted
    for report in (2.5, 8):
        assert link.value(with_reports({0: report}), 1) == pytest.approx(7 + slope * report)
    assert not Link.of(history_of(curves[:3], lambda curve: slope * curve[-1]), 0).is_trusted


def test_reports_that_say_nothing_of_results_are_not_trusted():
    results = iter([2, 5, 1, 4, 3, 2.5])
    assert not Link.of(
        history_of([[k] for k in range(10, 16)], lambda _: next(results)), 0
    ).is_trusted


def test_a_parameter_that_is_the_number_of_steps_is_recognised():
    def objective(trial):
        trial.suggest_int("depth", 2, 30)
        for step in range(trial.suggest_int("epochs", 2, 30)):
            trial.report(1, step)
        return 1

    horizon = Horizon.of(run(objective, 4).snapshot().history)
    assert horizon.length(with_reports({}, epochs=200, depth=3)) == 200


@pytest.mark.parametrize("signs", [(1,), (-1,), (1, -1)])
def test_pruned_trials_are_predicted_near_their_true_ends(signs):
    truth = {}

    def objective(trial):
        end = truth[trial.number] = bowl(trial, (0.3, 0.6))
        for step in range(32):
            trial.report(np.multiply(signs, end + 0.5 / (step + 1) - 0.5 / 32), step)
            if step == 3 and trial.number % 4:
                raise upswing.TrialPruned
        return np.multiply(signs, end)

    directions = ["minimize" if sign > 0 else "maximize" for sign in signs]
    study = run(objective, 40, sampler=upswing.samplers.RandomSampler(), directions=directions)
    history = study.snapshot().history
    columns = ModelInputs.whole(history, {}).columns().values()
    ends = np.transpose([column.values for column in columns])
    errors = np.abs(ends - np.outer([*truth.values()], signs))
    assert not errors[::4].any()
    errors[::4] = np.nan
    assert np.nanmedian(errors, axis=0).max() < 0.02  # The last report is 0.11 off.


@pytest.mark.parametrize("report", [None, math.nan, 100])
def test_the_default_sampler_leaves_a_region_where_every_trial_is_pruned(report):
    def objective(trial):
        loss = bowl(trial, (0.3, 0.6))
        if report is not None:
            trial.report(loss * (report if trial.params["x0"] > 0.5 else 100), 0)
        if trial.params["x0"] > 0.5:
            raise upswing.TrialPruned
        return loss

    study = run(objective, 40)
    assert states(study).count("PRUNED") <= 8  # Four are retries. At random, it is 20.
    assert study.best_value < 1e-4
