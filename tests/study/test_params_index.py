"""``skip_if_exists``, beside a look at every trial."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import opened

from upswing.distributions import CategoricalDistribution, IntDistribution

SPACE = {"a": IntDistribution(0, 1), "b": IntDistribution(0, 2)}
PARAMS = st.dictionaries(st.sampled_from("ab"), st.integers(0, 1), min_size=1)


def is_skipped(study, params):
    count = study.count_trials()
    study.enqueue_trial(params, skip_if_exists=True)
    return study.count_trials() == count


@given(st.lists(st.tuples(st.sampled_from(["queue", "queue", "run", "correct"]), PARAMS)))
def test_it_follows_trials_as_they_are_queued_run_and_corrected(steps):
    study, last = opened(None, space=SPACE, seed=0), None
    for step, params in steps:
        if step == "run":
            last = study.tell(study.ask(), 0)
        elif step == "correct" and last:
            study.correct_trial(last, params=params)
        else:
            known = [p for t in study.trials for p in (t.params, t.fixed_params)]
            assert is_skipped(study, params) == (params in known)


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        (1, 1.0, False),
        (1, True, False),
        ("1", 1, False),
        ([1, [2]], [1, [2]], True),
        ({"p": 1}, {"p": 1}, True),
        (math.nan, float("nan"), True),
        (None, None, True),
    ],
)
def test_choices_are_told_apart_as_the_distribution_tells_them(first, second, same):
    study = opened(None)
    study.tell(study.ask({"c": CategoricalDistribution([first])}), 0)
    assert is_skipped(study, {"c": second}) == same


def test_numbers_are_equal_whatever_their_type_and_whoever_queued_them(sqlite_url):
    study = opened(sqlite_url, space=SPACE)
    assert not is_skipped(study, {"a": 0})
    opened(sqlite_url).enqueue_trial({"a": 1, "b": 2})
    assert is_skipped(study, {"b": np.float32(2), "a": np.int64(1)})
