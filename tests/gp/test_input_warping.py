import mpmath
import numpy as np
import pytest
from oracles import finite_differences

from upswing import acquisition as acq
from upswing import gp
from upswing.gp.input_warping import stretched


@pytest.mark.parametrize("a", [-15.0, -2.0, -1e-7, 0.0, 1e-5, 3.0, 15.0])
def test_the_warp_and_its_slopes_agree_with_mpmath(a):
    def warp(u, b):
        return mpmath.log1p(mpmath.expm1(b) * u) / b if b else u

    shares = np.array([1e-6, 0.003, 0.5, 0.999])
    with mpmath.workdps(50):
        orders = (0, 0), (1, 0), (0, 1)
        expected = [[float(mpmath.diff(warp, (u, a), n)) for u in shares] for n in orders]
    np.testing.assert_allclose(stretched(shares[:, None], np.array([a]))[..., 0], expected, 1e-5)


def test_beyond_the_unit_interval_distances_stay():
    x = np.array([[-2.0], [0.0], [1.0], [1.5]])
    np.testing.assert_allclose(stretched(x, np.array([6.0]))[0], x)


def test_gradients_pass_through_the_warp(rng):
    x, kernel = (
        rng.random((12, 2)),
        gp.Matern(np.full(2, 0.5), 1.0, np.zeros(2, bool), 0.3, np.array([3.0, -2.0])),
    )
    model, points = (
        gp.GaussianProcess.given(x, np.sin(5 * x).sum(axis=1), kernel, 1e-3),
        rng.random((1, 4)),
    )
    functions = [
        (acq.Pointwise(model, acq.LogEI(1.0)), points[:, :2]),
        (gp.Path(model, rng), points[:, :2]),
        (acq.qLogEI(model, 1.0, q=2), points),
    ]
    for function, at in functions:
        expected = finite_differences(lambda p, f=function: f.value(p)[0], at)
        np.testing.assert_allclose(
            function.value_and_grad(at)[1].ravel(), expected.ravel(), rtol=1e-3, atol=1e-5
        )


def test_a_fit_finds_a_log_scale_and_leaves_a_linear_one(rng):
    x = np.column_stack([np.geomspace(1e-4, 1, 40), rng.random(40)])
    data = gp.Data(x, np.sin(np.log(x[:, 0])) + np.sin(5 * x[:, 1]))
    prior = gp.Prior.default(x, data.categorical, stretchable=np.ones(2, bool))
    fitted = gp.fit(data, prior, [prior.noisy_guess._replace(stretches=np.array([5.0, 2.0]))])
    assert fitted.stretches[0] > 7
    assert abs(fitted.stretches[1]) < 1
