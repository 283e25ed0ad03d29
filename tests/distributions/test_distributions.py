import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from upswing.distributions import (
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
    NormalDistribution,
    distribution_to_json,
    json_to_distribution,
)


@st.composite
def ranges(draw):
    log, count = draw(st.booleans()), draw(st.integers(0, 10**6))
    if draw(st.booleans()):
        low, step = draw(st.integers(1 if log else -(2**62), 2**62)), draw(st.integers(1, 1000))
        return IntDistribution(low, low + count * step, log, step)
    low = draw(st.floats(1e-9 if log else -1e3, 1e3))
    step = draw(st.sampled_from([1e-5, 0.1, 0.3, 1 / 3, 7.0]))
    return FloatDistribution(low, low + count * step, log, draw(st.sampled_from([None, step])))


@given(ranges(), st.floats(0, 1))
def test_every_quantile_is_a_value_of_the_distribution(distribution, share):
    value = distribution.quantile(share)
    assert distribution.low <= value <= distribution.high
    assert distribution.contains(value)
    assert type(value) is type(distribution.low)


@given(ranges())
def test_a_range_survives_json(distribution):
    assert json_to_distribution(distribution_to_json(distribution)) == distribution


def test_json_written_by_optuna_is_read():
    text = (
        '{"name": "IntDistribution", "attributes": {"log": true, "step": 1, "low": 1, "high": 9}}'
    )
    assert json_to_distribution(text) == IntDistribution(1, 9, log=True)
    with pytest.raises(ValueError, match="describes none of"):
        json_to_distribution('{"name": "eval", "attributes": {}}')


@pytest.mark.parametrize("kind", [FloatDistribution, IntDistribution])
def test_a_bound_beyond_every_float_is_named(kind):
    with pytest.raises(ValueError, match="high is too large"):
        kind(0, 10**400)


def shares(distribution, count=6000):
    drawn = Counter(distribution.quantile(u) for u in (np.arange(count) + 0.5) / count)
    return {value: times / count for value, times in drawn.items()}


def test_a_grid_starts_at_low_and_its_ends_get_a_fair_share():
    with pytest.warns(UserWarning, match="ends at 17"):
        stepped = IntDistribution(2, 20, step=5)
    assert shares(stepped) == dict.fromkeys([2, 7, 12, 17], 1 / 4)
    assert shares(IntDistribution(100, 102)) == dict.fromkeys([100, 101, 102], 1 / 3)
    assert shares(FloatDistribution(0, 0.3, step=0.1)) == dict.fromkeys([0, 0.1, 0.2, 0.3], 1 / 4)


def test_a_log_grid_gives_each_value_the_log_width_of_its_cell():
    expected = {k: math.log((k + 0.5) / (k - 0.5), 9) for k in range(1, 5)}
    assert shares(IntDistribution(1, 4, log=True)) == pytest.approx(expected, abs=1e-3)
    assert list(shares(IntDistribution(1, 16, log=True, step=5))) == [1, 6, 11, 16]
    assert list(shares(FloatDistribution(0.1, 0.4, log=True, step=0.1))) == [0.1, 0.2, 0.3, 0.4]


def test_choices_that_python_finds_equal_stay_apart():
    distribution = CategoricalDistribution([0, 1, 1.0, True, math.nan, None, "1"])
    assert [distribution.to_internal_repr(c) for c in distribution.choices] == list(range(7))
    assert json_to_distribution(distribution_to_json(distribution)) == distribution
    assert CategoricalDistribution([0, 1]) != CategoricalDistribution([False, True])
    assert type(CategoricalDistribution(["a", 2.0]).cast(np.int64(2))) is float


@pytest.mark.parametrize(
    ("low", "high"), [(None, None), (2.5, None), (None, 3), (-1, 9), (4, 5), (11, math.inf)]
)
def test_a_bounded_belief_is_a_truncated_normal_around_mu(low, high):
    plain = NormalDistribution(3, 2, low=low, high=high)
    logs = NormalDistribution(3, 2, True, *(end and math.exp(end) for end in (low, high)))
    ends = np.clip([((low or -99) - 3) / 2, ((high or 99) - 3) / 2], -6, 6)
    levels = [0, 0.01, 0.3, 0.5, 0.9, 1]
    expected = pytest.approx(stats.truncnorm(*ends, 3, 2).ppf(levels), abs=1e-5)
    assert [plain.quantile(level) for level in levels] == expected
    assert [math.log(logs.quantile(level)) for level in levels] == expected
    for each in (plain, logs):
        assert json_to_distribution(distribution_to_json(each)) == each


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((0, 1, False, 2, 1), "is above high"),
        ((0, 1, False, 7, None), "from -6 to 6"),
        ((0, 1, False, math.nan, None), "low must be finite"),
        ((0, 1, False, None, "1"), "high must be a number"),
        ((-7, 1, True, -9, -2), "not its log"),
        ((-7, 1, True, -9, None), "not its log"),
        ((1e-3, 1, True, 1e-5, 0.1), r"math.log\(0.001\)"),
    ],
)
def test_bounds_that_do_not_suit_a_belief_are_refused(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        NormalDistribution(*arguments)


def test_a_belief_may_peak_on_a_bound_or_be_held_to_one_value():
    assert NormalDistribution(math.log(10), 1, log=True, high=10).centre == 1
    assert NormalDistribution(0, 1e-3, low=1e-3, high=1e-3).quantile(1) == 1e-3
