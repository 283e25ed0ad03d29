"""The box of a local step."""

import numpy as np
import pytest

from upswing import acquisition as acq
from upswing.samplers.gp import local


def box(axes, x, rng, scales=None):
    return local.narrowed(acq.Search(acq.Domain(axes), rng, around=x[:1], scales=scales), x)


def test_it_just_reaches_the_nearest_trials_and_keeps_the_choices(rng):
    x = np.column_stack([0.5 + rng.uniform(-0.2, 0.2, (40, 2)), rng.integers(3, size=40)])
    x[0] = 0.5, 0.5, 2
    low, high = box(
        [acq.Interval(), acq.Interval(), acq.Categories((0, 1, 2))], x, rng
    ).domain.bounds
    inside = ((low[:2] - 1e-12 <= x[1:, :2]) & (x[1:, :2] <= high[:2] + 1e-12)).all(axis=1)
    assert inside.sum() == local.neighbours(2)
    assert (low[2], high[2]) == (2, 2)


def test_its_sides_follow_the_lengthscales_and_stay_in_the_domain(rng):
    x = np.vstack([[0.5, 0.5, 0.0], [0.5, 0.5, 0.0] + 0.01 * rng.random((30, 3))])
    low, high = box([acq.Interval()] * 3, x, rng, np.array([0.1, 0.4, 0.4])).domain.bounds
    assert (high - low) / (high - low)[0] == pytest.approx([1, 4, 2])


def test_with_nothing_but_choices_one_of_them_changes(rng):
    x = np.array([[1.0, 2.0, 0.0]])
    pool = box([acq.Categories((0, 1, 2))] * 3, x, rng).pool
    assert (pool != x).sum(axis=1).max() == 1
    assert len(np.unique(pool, axis=0)) == 7
