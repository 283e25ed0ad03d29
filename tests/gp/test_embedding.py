import numpy as np
import pytest
from oracles import finite_differences

from upswing import acquisition as acq
from upswing import gp

CATEGORICAL = np.array([True, False, True, True])
SHARES = np.array([0.7, 0, 0, 0.2])


@pytest.fixture
def rows(rng):
    return {0: rng.normal(size=(5, 3)) / 2, 3: rng.normal(size=(3, 1))}


@pytest.fixture
def embedding(rows):
    return gp.Embedding({k: gp.Positions(each) for k, each in rows.items()}, 4)


@pytest.fixture
def kernel(embedding):
    lengthscales, stretches = np.array([1.5, 0.6, 2.0, 1.0]), np.array([0, 2.0, 0, 0])
    return gp.Matern(lengthscales, 1.3, CATEGORICAL, 0.0, stretches, embedding, SHARES)


def points(rng, count):
    """Some codes have no position."""
    return np.where(CATEGORICAL, rng.integers(-1, 6, (count, 4)), rng.random((count, 4)))


def test_the_kernel_and_each_of_its_terms_follow_the_formula(rng, rows, kernel):
    def term(k, a, b):
        if not CATEGORICAL[k]:
            return (a - b) ** 2
        p, q = (rows[k][int(c)] if 0 <= c < len(rows.get(k, ())) else 0 for c in (a, b))
        return (a != b) * (1 - SHARES[k] + SHARES[k] * np.sum((p - q) ** 2))

    x = points(rng, 20)
    terms = (
        np.array(
            [[[term(k, a, b) for b in own] for a in own] for k, own in enumerate(kernel.columns(x))]
        )
        / np.square(kernel.lengthscales)[:, None, None]
    )
    t = np.sqrt(5 * terms.sum(axis=0))
    np.testing.assert_allclose(kernel(x, kernel.columns(x)), 1.3 * (1 + t + t * t / 3) * np.exp(-t))


@pytest.mark.parametrize("warping", [False, True])
def test_the_evidence_has_the_gradient_of_finite_differences(rng, embedding, warping):
    data = gp.Data(points(rng, 25), rng.normal(size=25), CATEGORICAL, embedding=embedding)

    def evidence(logs):
        return data.evidence(gp.Hyperparameters.from_vector(logs), warping)

    logs = rng.normal(size=12) / 2
    expected = finite_differences(lambda each: evidence(each)[0], logs)
    assert abs(expected[[4, 7]]).min() > 1e-3
    np.testing.assert_allclose(evidence(logs)[1], expected, rtol=1e-5, atol=1e-6)


def test_gradients_in_a_number_are_right_beside_embedded_choices(rng, kernel):
    model = gp.GaussianProcess.given(points(rng, 15), rng.normal(size=15), kernel, 1e-3)
    for function, q in [
        (acq.Pointwise(model, acq.LogEI(1.0)), 1),
        (gp.Path(model, rng), 1),
        (acq.qLogEI(model, 1.0, q=2), 2),
    ]:
        at, step = points(rng, q).reshape(1, -1), 1e-6 * np.eye(4 * q)[1]
        expected = (function.value(at + step) - function.value(at - step)) / 2e-6
        assert function.value_and_grad(at)[1][0, 1] == pytest.approx(expected[0], rel=1e-3)


def test_paths_have_the_posteriors_covariance(rng, kernel):
    model = gp.GaussianProcess.given(points(rng, 4), rng.normal(size=4), kernel, 1e-3)
    at = np.array([[code, 0.5, 0, 0] for code in range(-1, 5)], float)
    draws = np.array([gp.Path(model, rng).value(at) for _ in range(600)])
    mean, covariance = model.predict_jointly(at)
    np.testing.assert_allclose(draws.mean(axis=0), mean, atol=0.15)
    differences = np.add.outer(*[covariance.diagonal()] * 2) - 2 * covariance
    np.testing.assert_allclose((draws[:, None] - draws[..., None]).var(axis=0), differences, 0.2)


def test_a_fit_believes_true_positions_and_drops_false_ones(rng):
    true, false = rng.normal(size=(2, 12, 1))
    x = rng.integers(12, size=(80, 2))
    embedding = gp.Embedding({0: gp.Positions(true), 1: gp.Positions(false)}, 2)
    data = gp.Data(x, np.sin(true[x, 0]).sum(axis=1), np.ones(2, bool), embedding=embedding)
    shares = data.surrogate(gp.fit(data)).process.kernel.shares
    assert shares[0] > 0.95
    assert shares[1] < 0.2


def test_positions_that_make_no_sense_are_refused():
    with pytest.raises(ValueError, match="finite"):
        gp.Embedding({0: gp.Positions(np.array([[np.nan]]))}, 1)
    with pytest.raises(ValueError, match="share"):
        gp.Embedding({0: gp.Positions(np.eye(3), 1.0)}, 1)
    with pytest.raises(ValueError, match="categorical"):
        gp.Data(np.eye(2), [0, 1], embedding=gp.Embedding({0: gp.Positions(np.eye(3))}, 2))
