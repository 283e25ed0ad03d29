"""What holds for every sampler."""

from functools import partial

import numpy as np
import pytest
from oracles import bowl, run, settings_of, unit_point
from scipy.stats import qmc

import upswing
from upswing.samplers import GPSampler, QMCSampler, RandomSampler

SAMPLERS = {
    "gp": partial(GPSampler, n_startup_trials=4),
    "random": RandomSampler,
    "sobol": partial(QMCSampler, scramble=True),
    "halton": partial(QMCSampler, qmc_type="halton", scramble=True),
}


@pytest.fixture(params=SAMPLERS)
def sampler(request):
    return SAMPLERS[request.param]


def every_kind(trial):
    return (
        trial.suggest_float("linear", -0.7, 0.1)
        + trial.suggest_float("log", 1e-5, 0.1, log=True)
        + trial.suggest_float("stepped", 0.1, 0.7, step=0.2)
        + trial.suggest_float("both", 0.01, 1.0, step=0.01, log=True)
        + trial.suggest_float("single", 0.3, 0.3, log=True)
        + trial.suggest_int("int", 2, 17, step=5) / 10
        + trial.suggest_int("log_int", 8, 1024, step=8, log=True) / 500
        + trial.suggest_int("huge", 2**60, 2**60 + 5) % 2
        + trial.suggest_int("single_int", 4, 4)
        + len(trial.suggest_categorical("layers", [(8,), (8, 8)]))
    )


def conditional(trial):
    if trial.suggest_categorical("model", ["tree", "net"]) == "tree":
        return 1 + abs(trial.suggest_int("depth", 1, 9) - 4)
    low = trial.suggest_float("low", 0, 1)
    loss = trial.suggest_float("high", low, 2) - low
    layers = range(trial.suggest_int("layers", 1, 3))
    loss += sum(trial.suggest_float(f"width{i}", 0, 1) for i in layers)
    return loss if loss < 3 else None


@pytest.mark.parametrize("objective", [every_kind, conditional])
def test_every_value_lies_in_its_distribution_and_replays(sampler, objective):
    for trial in run(objective, 40, sampler=sampler()).trials:
        assert all(d.contains(value) for value, d in trial.settings.values())
        replay = upswing.trial.FixedTrial(trial.params)
        assert objective(replay) == trial.value
        assert replay.params == trial.params


@pytest.mark.parametrize("objective", [every_kind, conditional])
def test_a_resumed_study_equals_an_uninterrupted_one(sampler, objective):
    options = {"storage": upswing.storages.InMemoryStorage(), "study_name": "s"}
    for count in (3, 8, 17, 12):
        resumed = run(objective, count, sampler=sampler(), load_if_exists=True, **options)
    assert settings_of(resumed) == settings_of(run(objective, 40, sampler=sampler()))


def test_the_seed_decides_and_the_samplers_own_comes_first(sampler):
    def trials(study_seed, own=None):
        return settings_of(run(bowl, 6, seed=study_seed, sampler=sampler(seed=own)))

    assert trials(1) == trials(2, own=1) != trials(2)
    assert trials(None) != trials(None)


def test_parameters_ranges_and_choices_may_change(sampler):
    study = run(bowl, 12, sampler=sampler())
    for low, high, choices in ((0, 1, "ab"), (-5, 5, "abc"), (0.4, 0.41, "cb"), (7, 7, "z")):

        def objective(trial, low=low, high=high, choices=choices):
            x, c = trial.suggest_float("x0", low, high), trial.suggest_categorical("c", [*choices])
            assert low <= x <= high
            assert c in choices
            return x**2 + ord(c)

        study.optimize(objective, 8)
    assert all(list(trial.params) == ["x0", "c"] for trial in study.trials[12:])


def test_choices_keep_their_type(sampler):
    choices, seen = [0, 1, 1.0, True, False, None, "1"], []

    def objective(trial):
        seen.append(repr(trial.suggest_categorical("c", choices)))
        return seen[-1] != "True"

    study = run(objective, 40, sampler=sampler())
    assert [repr(trial.params["c"]) for trial in study.trials] == seen
    assert set(seen) == set(map(repr, choices))
    assert study.best_params["c"] is True


def test_trials_asked_together_differ(sampler):
    study = run(bowl, 12, sampler=sampler())
    points = np.array([unit_point(study.ask(), 3) for _ in range(5)])
    assert min(np.abs(a - b).max() for i, a in enumerate(points) for b in points[:i]) > 0.01


@pytest.mark.parametrize(("kind", "engine"), [("sobol", qmc.Sobol), ("halton", qmc.Halton)])
def test_unscrambled_qmc_is_scipys_sequence(kind, engine):
    study = run(lambda trial: unit_point(trial, 34).sum(), 260, sampler=QMCSampler(qmc_type=kind))
    points = [list(trial.params.values()) for trial in study.trials]
    np.testing.assert_array_equal(points, engine(34, scramble=False).random(512)[:260])


def test_random_parameters_are_uniform_and_independent():
    study = run(bowl, 1000, sampler=RandomSampler())
    points = np.array([list(trial.params.values()) for trial in study.trials])
    counts = np.histogramdd(points, bins=2, range=[(0, 1)] * 3)[0]
    assert np.abs(counts - 125).max() < 35
