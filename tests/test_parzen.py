import numpy as np
from scipy import stats

from upswing import parzen


def test_a_mixtures_density_is_the_formula_and_its_samples_follow_it(rng):
    columns, weights = np.array([[0.1, 0.9, 0.15], [2.0, 0, 2]]), np.array([0.5, 1, 1])
    axes = parzen.Axes(np.array([0.0, 3]), np.full(2, 0.4), np.ones(2))
    mixture = parzen.Mixture(columns, weights, axes, parzen.Smoothing())
    # The gaps are 0.05, 0.75 and 0.75, and the first is raised to 1 / (3 + 2).
    means, widths = np.array([0.1, 0.9, 0.15, 0.4]), np.array([0.2, 0.75, 0.75, 1])
    normals = stats.truncnorm(-means / widths, (1 - means) / widths, means, widths)
    shares = (
        np.append(weights, 1) / 3.5 * np.append((np.array([1, 0, 1]) + 1 / 4) / (1 + 3 / 4), 1 / 3)
    )
    edges = np.array([[0, 0.3, 0.8], [0.3, 0.8, 1]])
    low, high = (np.array([edge, [2, 2, 2]]) for edge in edges)
    at_points, in_cells = (
        mixture.log_density(low, low, slice(0, 2)),
        mixture.log_density(low, high, slice(0, 2)),
    )
    assert np.ptp(at_points - np.log(normals.pdf(low[0, :, None]) @ shares)) < 1e-9
    masses = (normals.cdf(high[0, :, None]) - normals.cdf(low[0, :, None])) @ shares
    assert np.ptp(in_cells - np.log(masses / (high - low)[0])) < 1e-9
    x, choice = mixture.sample(100_000, rng, jointly=True)
    counts = np.histogram(x[choice == 2], [0, 0.3, 0.8, 1])[0]
    np.testing.assert_allclose(counts / 100_000, masses, atol=0.005)
