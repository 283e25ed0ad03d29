"""A trust region confines the search, whatever else a study uses."""

import numpy as np
import pytest

import upswing
from upswing.distributions import FloatDistribution
from upswing.samplers import GPSampler

POOL = [{"a": a, "b": b, "c": 0.5} for a, b in np.random.default_rng(0).random((3000, 2))]


@pytest.mark.parametrize(
    "options", [{"given": {"c": 0.5}}, {"shared": ["c"]}, {"candidates": POOL}]
)
def test_it_holds_with_conditions_shared_settings_and_candidates(options):
    def distance_of_the_last_batch(trust_region):
        sampler = GPSampler(seed=0, trust_region=trust_region, n_startup_trials=4)
        space = dict.fromkeys("abc", FloatDistribution(0, 1))
        study = upswing.create_study(space=space, sampler=sampler)
        for _ in range(11):
            for trial in study.ask_batch(2, **options):
                study.tell(trial, float(trial.number > 0))  # Nothing improves, so the box shrinks.
        points = np.array([[trial.params["a"], trial.params["b"]] for trial in study.trials])
        return np.abs(points[-2:] - points[0]).max()

    assert distance_of_the_last_batch(True) < 0.15 < distance_of_the_last_batch(False)
