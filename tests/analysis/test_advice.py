import math

import numpy as np
import pytest
from oracles import run

import upswing
from upswing.samplers import RandomSampler


def kinds(study):
    return {(each.kind, each.name) for each in study.advice()}


@pytest.mark.advised
def test_a_rate_on_its_ceiling_is_named_once_in_the_log_and_the_range_is_kept(log):
    def objective(trial):
        rate = trial.suggest_float("rate", 1e-5, 1e-3, log=True)
        return math.log10(rate / 5e-3) ** 2 + (trial.suggest_float("x", 0, 1) - 0.4) ** 2

    study = run(objective, 15)
    study.optimize(objective, n_trials=8)
    [advice] = study.advice()
    assert (advice.kind, advice.name, advice.low) == ("widen", "rate", 1e-5)
    assert advice.high >= 5e-3
    assert log.text.count("widen the range") == 1
    assert max(trial.params["rate"] for trial in study.trials) <= 1e-3


@pytest.mark.parametrize(
    ("low", "high", "optimum", "wider"),
    [(4, 10, 14, (4, 16)), (4, 10, 0, (1, 10)), (-3, 3, -7, (-9, 3)), (1, 8, -5, None)],
)
def test_whole_numbers_widen_on_their_grid_and_a_count_stays_positive(low, high, optimum, wider):
    def objective(trial):
        n = trial.suggest_int("n", low, high)
        return (n - optimum) ** 2 / 20 + (trial.suggest_float("x", 0, 1) - 0.4) ** 2 * 9

    found = [(each.low, each.high) for each in run(objective, 12).advice() if each.name == "n"]
    assert found == ([wider] if wider else [])


def test_a_sound_study_gets_none():
    def objective(trial):
        return sum((trial.suggest_float(name, 0, 1) - 0.35) ** 2 for name in "abc")

    assert kinds(run(objective, 25)) == set()


@pytest.mark.parametrize("low", [1e-5, 0])
def test_a_range_that_needs_a_log_scale(low):
    def objective(trial):
        return math.log10(trial.suggest_float("rate", low, 1) / 5e-3 + 1e-3) ** 2

    [advice] = run(objective, 20).advice()
    assert (advice.kind, advice.name, advice.high) == ("log", "rate", 1)
    assert 0 < advice.low < 1e-3


def test_a_parameter_that_does_not_matter_unless_it_does_to_a_limit():
    def objective(trial, is_limited=False):
        idle = trial.suggest_float("idle", 0, 1)
        trial.suggest_categorical("colour", ["red", "blue"])
        if is_limited:
            trial.set_constraint("size", idle - 0.6)
        return (trial.suggest_float("x", 0, 1) - 0.4) ** 2

    assert kinds(run(objective, 25)) == {("fix", "idle"), ("fix", "colour")}
    assert ("fix", "idle") not in kinds(run(lambda trial: objective(trial, True), 25))


@pytest.mark.parametrize(("sd", "is_named"), [(1.0, True), (0.005, False)])
def test_noise_that_hides_the_gains(sd, is_named):
    rng = np.random.default_rng(0)

    def objective(trial):
        return (trial.suggest_float("x", 0, 1) - 0.4) ** 2 + rng.normal(0, sd)

    study = run(objective, 25, sampler=RandomSampler(0))
    assert kinds(study) == ({("noise", "value")} if is_named else set())


def test_numbers_too_large_for_a_float_get_none():
    def objective(trial):
        return trial.suggest_int("n", 10**20, 10**20 + 30) % 100

    assert kinds(run(objective, 10)) == set()


def test_too_few_results_give_none():
    assert upswing.create_study().advice() == []
    assert run(lambda trial: trial.suggest_float("x", 0, 1), 5).advice() == []
