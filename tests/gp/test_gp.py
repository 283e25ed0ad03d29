import numpy as np
import pytest
from oracles import finite_differences, matern, posterior, toy_model
from scipy import stats

from upswing import gp

MIXED = np.array([False, True, False])


def mixed_points(rng, n):
    return np.where(MIXED, rng.integers(0, 4, (n, 3)), rng.random((n, 3)))


@pytest.mark.parametrize("scale", [0.02, 0.3, 50.0])
def test_the_kernel_is_the_formula(scale, rng):
    kernel = gp.Matern(scale * np.array([1.0, 2.0, 0.5]), 1.7, MIXED, roughness=0.3)
    a, b = mixed_points(rng, 21), mixed_points(rng, 37)
    np.testing.assert_allclose(kernel(a, b.T.copy()), matern(kernel, a, b), rtol=1e-13, atol=1e-30)


def test_predictions_are_the_textbook_ones(rng):
    model, points = toy_model(rng, n=40), rng.random((9, 3))
    mean, covariance = posterior(model, points)
    np.testing.assert_allclose(model.predict(points), [mean, np.sqrt(covariance.diagonal())])
    np.testing.assert_allclose(model.fitted(), posterior(model, model.columns.T)[0])


def test_the_pullback_matches_finite_differences(rng):
    kernel = gp.Matern(np.array([0.4, 1.5, 0.7]), 1.2, MIXED, roughness=0.6)
    model = gp.GaussianProcess.given(mixed_points(rng, 20), rng.normal(size=20), kernel, 0.01)
    points, weights = mixed_points(rng, 6), rng.normal(size=(2, 6))

    def weighted(numeric):
        moved = points.copy()
        moved[:, ~MIXED] = numeric
        return (weights * model.predict(moved)).sum(axis=0)

    gradient = model.predict_with_pullback(points)[2](*weights)
    expected = finite_differences(weighted, points[:, ~MIXED])
    np.testing.assert_allclose(gradient[:, ~MIXED], expected, rtol=1e-5, atol=1e-7)
    assert not gradient[:, MIXED].any()


def test_observing_the_mean_changes_only_the_uncertainty(rng):
    model, extra, points = toy_model(rng), rng.random((4, 3)), rng.random((9, 3))
    believer = model.observing(extra)
    mean, covariance = posterior(believer, points)
    np.testing.assert_allclose(believer.predict(points), [mean, np.sqrt(covariance.diagonal())])
    np.testing.assert_allclose(mean, model.predict(points)[0])


class TestFit:
    @pytest.fixture
    def data(self, rng):
        x = mixed_points(rng, 40)
        return x, -np.exp(2 * x[:, 0]) + 0.3 * x[:, 1] + 0.1 * rng.normal(size=40)

    def test_the_evidence_is_the_density_of_the_raw_values(self, data, rng):
        x, y = data

        def density(logs):
            fitted = gp.Hyperparameters.from_vector(logs)
            model = gp.Data(x, y, MIXED).surrogate(fitted).process
            covariance = matern(model.kernel, x, x) + model.noise * np.eye(40)
            # The targets are a log of the values, stretched to unit variance.
            shifted = (y.max() - y) / gp.Data(x, y).warp.unit + fitted.offset
            jacobian = -np.log(shifted * np.log(shifted).std()).sum()
            return (
                stats.multivariate_normal.logpdf(model.targets - model.prior_mean, cov=covariance)
                + jacobian
            )

        a, b = rng.normal(-0.5, 0.5, (2, 10))
        a[3:6] = b[3:6] = 0  # No input warping.
        evidence = gp.Data(x, y, MIXED).evidence
        difference = (
            evidence(gp.Hyperparameters.from_vector(a))[0]
            - evidence(gp.Hyperparameters.from_vector(b))[0]
        )
        assert difference == pytest.approx(density(a) - density(b))

    @pytest.mark.parametrize("threshold", [None, -2.0])
    def test_gradients_match_finite_differences(self, data, threshold, rng):
        evidence = gp.Data(*data, MIXED, threshold).evidence
        prior = gp.Prior.default(data[0], MIXED)
        sparse = gp.SparsePrior.ensemble(prior)[1]
        logs = rng.normal(-0.5, 0.5, 10)
        logs[3:6] *= ~MIXED
        for function in (
            lambda v: evidence(gp.Hyperparameters.from_vector(v)),
            prior.log_density,
            sparse.log_density,
        ):
            expected = finite_differences(lambda v, f=function: f(v)[0], logs)
            np.testing.assert_allclose(function(logs)[1], expected, rtol=1e-5, atol=1e-6)

    @pytest.mark.parametrize("noise_sd", [0.0, 0.3])
    def test_it_learns_the_noise_and_which_inputs_matter(self, noise_sd, rng):
        x = rng.random((120, 4))
        y = np.sin(6 * x[:, 0]) + x[:, 1] + noise_sd * rng.normal(size=120)
        fitted = gp.fit(gp.Data(x, y))
        assert np.sqrt(fitted.noise) * y.std() == pytest.approx(noise_sd, rel=0.25, abs=0.003)
        assert fitted.lengthscales[0] < fitted.lengthscales[2:].min() / 3

    @pytest.mark.parametrize(("octaves", "roughness"), [(1, 0), (8, 1)])
    def test_it_learns_whether_the_function_is_rough(self, octaves, roughness, rng):
        x, rates = rng.random((150, 1)), 2.0 ** np.arange(octaves)
        y = np.sin(5 * x * rates) @ rates**-1.5
        assert gp.fit(gp.Data(x, y)).roughness == pytest.approx(roughness, abs=0.5)

    def test_the_expected_lengthscale_grows_as_the_root_of_the_dimension(self, rng):
        small, large = (gp.Prior.default(rng.random((5, d)), np.zeros(d, bool)) for d in (4, 100))
        assert np.exp(large.centre[0] - small.centre[0]) == pytest.approx(5)


def tame(y):
    y = gp.finite(y)
    rows = np.flatnonzero(~np.isnan(y))
    y[rows] = gp.without_towers(y[rows])
    y[rows[gp.hopeless(y[rows])]] = np.nan
    return y


class TestOutliers:
    @pytest.mark.parametrize("outlier", [-1e12, -1e300, -np.inf, 1e12, 1e300, np.inf])
    def test_an_outlier_does_not_flatten_the_rest(self, outlier, rng):
        clean = 1 + rng.random(20)
        y = tame(np.append(clean, outlier))
        assert np.corrcoef(y[:-1] / np.abs(y[:-1]).max(), clean)[0, 1] == pytest.approx(1)
        assert np.ptp(y[:-1]) > 0.4 * (np.nanmax(y) - np.nanmin(y))
        assert np.nanargmax(y) == 20 if outlier > 0 else np.isnan(y[-1])

    def test_penalties_are_set_aside_even_when_they_are_the_majority(self, rng):
        y = rng.permutation(np.append(rng.random(6), [-1e9] * 14))
        np.testing.assert_array_equal(np.isnan(tame(y)), y == -1e9)

    def test_converging_on_an_optimum_makes_no_outliers_of_the_early_values(self, rng):
        assert not np.isnan(tame(-np.append(rng.random(10), 1e-9 * rng.random(100)))).any()


def test_paths_have_the_posteriors_mean_and_covariance(rng):
    categorical = np.array([False, True])
    x = np.column_stack([rng.random(9), rng.integers(0, 3, 9)])
    kernel = gp.Matern(np.array([0.3, 1.2]), 1.5, categorical)
    model = gp.GaussianProcess.given(x[:5], rng.normal(size=5), kernel, 0.1, prior_mean=0.7)
    points = np.vstack([x[4:], [0.5, 3]])
    draws = np.array([gp.Path(model, rng).value(points) for _ in range(1500)])
    mean, covariance = posterior(model, points)
    assert draws.mean(axis=0) == pytest.approx(mean, abs=0.12)
    assert np.cov(draws.T) == pytest.approx(covariance, abs=0.15)


@pytest.mark.parametrize("scale", [1e-200, 1.0, 1e200])
def test_a_warp_keeps_the_order_and_can_be_undone(scale, rng):
    y = np.sort(rng.normal(size=30)) * scale
    warp = gp.Warp.around(0.0, y).standardising(y, offset=0.2)[0]
    assert np.all(np.diff(warp(y)) > 0)
    assert (warp(y).mean(), warp(y).std()) == pytest.approx((0, 1))
    np.testing.assert_allclose(warp.inverse(warp(y)), y)
