"""The first twenty trials: learning from the third result, and starting from a baseline."""

import numpy as np
import pytest
from oracles import opened, run, settings_of, unit_point

import upswing
from upswing.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from upswing.samplers import GPSampler

BEST = np.array([0.15, 0.85, 0.2, 0.75, 0.9, 0.1])
SPACE = {f"x{k}": FloatDistribution(0, 1) for k in range(6)}


def loss(trial):
    return float(np.square(unit_point(trial, 6) - BEST).sum())


def setting(x):
    return dict(zip(SPACE, x.tolist(), strict=True))


def test_ten_trials_end_far_better_than_ten_of_the_design():
    def median_best(**options):
        samplers = (GPSampler(seed=seed, **options) for seed in range(6))
        return np.median([run(loss, 10, sampler=each).best_value for each in samplers])

    assert median_best() < median_best(n_startup_trials=10) / 2


def test_a_given_number_of_startup_trials_ignores_their_results():
    up, down = (
        run(loss, 7, direction=way, sampler=GPSampler(seed=0, n_startup_trials=6))
        for way in ("minimize", "maximize")
    )
    assert settings_of(up)[:6] == settings_of(down)[:6]
    assert settings_of(up)[6] != settings_of(down)[6]


@pytest.mark.parametrize("way", ["declared", "queued", "added"])
def test_a_good_baseline_is_beaten_from_near_by(way):
    baseline, bests = setting(BEST + 0.09 * np.array([1, -1, 1, 1, -1, 1])), []
    for seed in range(5):
        study = upswing.create_study(seed=seed, baseline=baseline if way == "declared" else None)
        if way == "queued":
            study.enqueue_trial(baseline)
        elif way == "added":
            value = loss(upswing.trial.FixedTrial(baseline))
            study.add_trial(upswing.create_trial(params=baseline, distributions=SPACE, value=value))
        study.optimize(loss, 12 - len(study.get_trials(states=[upswing.trial.TrialState.COMPLETE])))
        first, *next_two = (np.array([*each.params.values()]) for each in study.trials[:3])
        assert study.trials[0].params == baseline
        assert np.abs(next_two - first).max() < 0.25
        bests.append(study.best_value / study.trials[0].value)
    assert np.median(bests) < 0.7


def test_a_poor_baseline_is_soon_left_behind():
    studies = [run(loss, 20, seed, baseline=setting(1 - BEST)) for seed in range(4)]
    assert np.median([study.best_value / study.trials[0].value for study in studies]) < 0.03


def test_a_partial_baseline_of_integers_and_choices_has_neighbours():
    space = {
        "layers": IntDistribution(1, 40),
        "kind": CategoricalDistribution(list("abcdefgh")),
        "rate": FloatDistribution(0, 1),
    }
    near = []
    for seed in range(8):
        study = upswing.create_study(space=space, baseline={"layers": 35, "kind": "f"}, seed=seed)
        study.optimize(lambda trial: trial.params["rate"], 3)
        near += [trial.params for trial in study.trials[1:]]
    assert all(abs(each["layers"] - 35) <= 9 for each in near)
    assert sum(each["kind"] == "f" for each in near) >= 9
    assert np.ptp([each["rate"] for each in near]) > 0.5


def test_the_chains_resume_bit_for_bit(sqlite_url):
    options = {"baseline": setting(np.full(6, 0.4)), "sampler": GPSampler(seed=0)}
    for _ in range(4):
        resumed = opened(sqlite_url, **options)
        resumed.optimize(loss, 3)
    whole = opened(None, **options)
    whole.optimize(loss, 12)
    assert settings_of(resumed) == settings_of(whole)
