"""What reports mean, and where pruned trials are predicted to end."""

import math

import numpy as np
import pytest
from oracles import bowl, run, states

import upswing
from upswing.history import FrozenTrial
from upswing.surrogate.inputs import ModelInputs
from upswing.surrogate.reports import Reports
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
    return FrozenTrial(99, TrialState.RUNNING, intermediate_values=dict(reports), params=params)


@pytest.mark.parametrize("seed", range(20))
def test_the_value_after_a_share_agrees_with_a_walk_along_the_curve(seed):
    rng = np.random.default_rng(seed)
    length = int(rng.choice([16, 52, 400]))
    reports = Reports.of(history_of([range(length, 0, -1)], min))
    steps = np.unique([0, 1, *rng.integers(0, length, rng.integers(1, 30))]).tolist()
    trial = with_reports({step: rng.random() for step in steps})
    for share in (1 / 16, 1 / 4, 0.7):
        seen = [v for step, v in trial.intermediate_values.items() if step + 1 <= share * length]
        assert reports.values(trial, share) == [min(seen)]


@pytest.mark.parametrize("result", [min, np.mean, lambda curve: curve[-1]])
def test_the_kind_of_result_is_recognised(result):
    reports = Reports.of(history_of([[5, 1, 2], [7, 2, 4]], result))
    assert reports.is_trusted
    assert reports.values(with_reports(enumerate([9, 3, 5]))) == [pytest.approx(result([9, 3, 5]))]


@pytest.mark.parametrize("slope", [100, -100])
def test_reports_in_other_units_are_mapped_to_results(slope):
    curves = [[9, end] for end in (1, 2, 3, 4, 5)]
    reports = Reports.of(history_of(curves, lambda curve: 7 + slope * curve[-1]))
    assert reports.is_trusted
    for report in (2.5, 8):
        assert reports.values(with_reports({0: report})) == [pytest.approx(7 + slope * report)]
    assert not Reports.of(history_of(curves[:3], lambda curve: slope * curve[-1])).is_trusted


def test_reports_that_say_nothing_of_results_are_not_trusted():
    results = iter([2, 5, 1, 4, 3, 2.5])
    history = history_of([[k] for k in range(10, 16)], lambda _: next(results))
    assert not Reports.of(history).is_trusted


def test_a_parameter_that_is_the_number_of_steps_is_recognised():
    def objective(trial):
        trial.suggest_int("depth", 2, 30)
        for step in range(trial.suggest_int("epochs", 2, 30)):
            trial.report(1, step)
        return 1

    horizon = Reports.of(run(objective, 4).snapshot().history).horizon
    assert horizon.share(with_reports({49: 1}, epochs=200, depth=3)) == 0.25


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
