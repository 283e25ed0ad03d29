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


def test_parameters_that_do_not_matter_mostly_keep_their_baseline_values():
    """A sampler that ignored the baseline would never give just those values again."""
    baseline = {f"x{k}": 0.37 for k in range(6)}

    def objective(trial):
        return (unit_point(trial, 6)[0] - 0.8) ** 2

    kept = []
    for seed in range(4):
        study = run(objective, 20, seed, baseline=baseline)
        params = study.recommend().params
        assert params["x0"] == pytest.approx(0.8, abs=0.03)
        kept.append(sum(params[name] == value for name, value in baseline.items()))
    assert np.mean(kept) >= 3


def test_of_settings_that_are_as_good_the_one_with_fewer_changes_is_recommended():
    baseline = {"x0": 0.1, "x1": 0.5}
    study = upswing.create_study(seed=0, baseline=baseline)
    for x0, x1 in [(0.3, 0.9), (0.5, 0.1), (0.8, 0.0), (0.8, 0.5), (0.8, 1.0), (1.0, 0.3)]:
        study.enqueue_trial({"x0": x0, "x1": x1})
    study.optimize(lambda trial: np.dot((unit_point(trial, 2) - [0.8, 0]) ** 2, [1, 1e-5]), 7)
    assert study.best_params == {"x0": 0.8, "x1": 0.0}
    assert study.recommend().params == {"x0": 0.8, "x1": 0.5}
