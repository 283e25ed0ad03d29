import moocore
import mpmath
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from oracles import finite_differences
from scipy import special

from upswing.numerics import smooth
from upswing.numerics.box_decomposition import Boxes
from upswing.numerics.normal import truncated_variance


def test_the_truncated_variance_holds_far_into_the_tail():
    def variance(z):
        ratio = mpmath.npdf(z) / mpmath.ncdf(z)
        return 1 - ratio * (z + ratio)

    z = np.concatenate([np.linspace(-8, 5, 53), -np.logspace(1, 8, 15)])
    with mpmath.workdps(120):
        expected = [[variance(v), mpmath.diff(variance, v)] for v in map(mpmath.mpf, z)]
    np.testing.assert_allclose(np.transpose(truncated_variance(z)), np.array(expected, float), 1e-9)


def test_the_fat_tails_are_their_formulas():
    def fatplus(u):
        return mpmath.log(mpmath.log1p(mpmath.exp(u)) + mpmath.mpf("0.1") / (1 + u * u))

    def fatstep(u):
        tail = 2 / (3 + 3 * (abs(u) + 1 / mpmath.sqrt(3)) ** 2)
        return mpmath.log(tail if u < 0 else 1 - tail)

    u = np.outer([-1, 1], np.logspace(-2, 9, 45)).ravel()
    for ours, formula in ((smooth.log_fatplus, fatplus), (smooth.log_fatstep, fatstep)):
        with mpmath.workdps(60):
            expected = np.array(
                [[formula(v), mpmath.diff(formula, v)] for v in map(mpmath.mpf, u)], float
            )
        np.testing.assert_allclose(ours(u, 1.0)[0], expected[:, 0], rtol=1e-12, atol=1e-15)
        np.testing.assert_allclose(ours(u, 1.0)[1], expected[:, 1], rtol=1e-12)


def test_the_fat_maximum_is_bounded_and_smooth_through_ties(rng):
    a = np.vstack([rng.normal(size=(5, 4)), [1.0, 1.0, 0.9, -2.0]])
    value, slopes = smooth.fatmax(a, 0.3, axis=1)
    assert np.all((a.max(axis=1) < value) & (value <= a.max(axis=1) + 0.3 * np.log(4)))
    expected = finite_differences(lambda v: smooth.fatmax(v, 0.3, axis=1)[0], a)
    np.testing.assert_allclose(slopes, expected, atol=1e-6)
    np.testing.assert_allclose(smooth.log_sum_exp(1e3 * a)[0], special.logsumexp(1e3 * a, axis=1))


@given(st.data(), st.integers(0, 12), st.integers(2, 4))
def test_the_boxes_and_the_front_fill_the_space_between_them(data, count, objectives):
    values = data.draw(
        arrays(float, (3, count, objectives), elements=st.integers(-1, 5), fill=st.nothing())
    )
    counted = data.draw(arrays(bool, (3, count)))
    lower, upper, real = Boxes.above(values, counted, np.zeros(objectives)).corners()
    open_volumes = ((np.minimum(upper, 6) - lower).prod(axis=2) * real).sum(axis=1)
    for points, rows, volume in zip(values, counted, open_volumes, strict=True):
        points = np.vstack([points[rows], np.zeros(objectives)])
        assert volume + moocore.hypervolume(points, ref=0, maximise=True) == 6**objectives
