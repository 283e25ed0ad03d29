import math
import pickle

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from upswing.history import LearningCurve

VALUES = st.sampled_from([math.nan, -math.inf, math.inf, -1.0, 0.0, 0.5, 2.0])
REPORTS = st.lists(st.tuples(st.integers(0, 20), VALUES, VALUES, st.booleans()), max_size=25)


def assert_summaries(curve, reports):
    assert curve.steps == sorted(reports)
    for count in reversed(range(len(reports) + 1)):
        values = [reports[s] for s in sorted(reports)[:count] if not math.isnan(reports[s])]
        expected = min(values, default=math.nan), max(values, default=math.nan)
        np.testing.assert_equal(curve.extremes(count), expected)


@given(REPORTS, st.booleans())
def test_its_summaries_are_right_whenever_they_are_read_and_in_any_order_of_steps(reports, rising):
    single, several = LearningCurve(), LearningCurve()
    for step, first, second, is_read in sorted(reports, key=lambda report: rising * report[0]):
        single.setdefault(step, first)
        several.setdefault(step, (first, second))
        if is_read:
            assert_summaries(single, dict(single))
            assert_summaries(several.component(1), {s: pair[1] for s, pair in several.items()})
    assert_summaries(several.component(0), dict(single))
    assert_summaries(pickle.loads(pickle.dumps(single)), dict(single))
