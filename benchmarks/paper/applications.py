"""The paper's rover, SVM and cell network. The last two stand in for data that we lack."""

from functools import cache
from pathlib import Path

import numpy as np
from scipy import interpolate, ndimage

from benchmarks.paper.problems import Problem

_WAYPOINTS = 50
_START, _GOAL = 0.05, 0.95


def rover(data: Path) -> Problem:
    """Minus the reward of a path through 50 waypoints, among square obstacles (Wang et al. 2018).

    The path is a cubic smoothing spline. It pays 0.05 for each unit of length, 20 more inside an
    obstacle or outside the unit square, and 10 for each unit by which it misses either end.
    """
    # A spline cannot pass twice in a row through one point.
    jitter = np.random.default_rng(0).normal(0, 1e-4, (2, _WAYPOINTS))

    @cache  # Saved runs are printed without the file.
    def obstacles() -> np.ndarray:
        return np.loadtxt(data / "rover_obstacles.csv", delimiter=",", skiprows=1, ndmin=2)

    def function(p: np.ndarray) -> float:
        spline = interpolate.splprep(p.reshape(-1, 2).T + jitter)[0]
        x, y = path = np.array(interpolate.splev(np.linspace(0, 1, 1000), spline))
        across, along = obstacles().T[..., None]
        hit = ((np.abs(x - across) < 0.025) & (np.abs(y - along) < 0.025)).any(axis=0)
        rates = 0.05 + 20 * (hit | (np.abs(path - 0.5) > 0.5).any(axis=0))
        cost = (rates[1:] + rates[:-1]) / 2 @ np.hypot(*np.diff(path))
        return cost + 10 * np.abs(path[:, [0, -1]] - [_START, _GOAL]).sum() - 5

    return Problem("Rover", function, [(-0.1, 1.1)] * (2 * _WAYPOINTS), None)


def svm() -> Problem:
    """The test RMSE of a support vector regression, by 100 feature scales, C, gamma and epsilon.

    It predicts the value of scikit-learn's digits from their 64 pixels and the means of their 36
    patches of 3 by 3, all scaled to [0, 1]. There are 500 images to train on, and 500 to test.
    """
    from sklearn.datasets import load_digits
    from sklearn.metrics.pairwise import rbf_kernel
    from sklearn.preprocessing import minmax_scale
    from sklearn.svm import SVR

    digits = load_digits()
    patches = ndimage.uniform_filter(digits.images, (1, 3, 3))[:, 1:-1, 1:-1]
    table = np.column_stack([digits.data, patches.reshape(len(patches), -1), digits.target])
    table = np.random.default_rng(0).permutation(minmax_scale(table))[:1000]
    features, (train, test) = table[:, :-1], np.split(table[:, -1], 2)

    def function(u: np.ndarray) -> float:
        c, gamma, epsilon = [0.01, 0.1, 0.01] * np.array([500, 30, 100]) ** u[-3:]
        scaled = features / np.exp(4 * u[:-3] - 2)
        known, new = np.split(rbf_kernel(scaled, scaled[: len(train)], gamma=gamma), 2)
        model = SVR(kernel="precomputed", C=c, epsilon=epsilon).fit(known, train)
        return np.sqrt(np.mean((model.predict(new) - test) ** 2))

    return Problem("SVM", function, [(0, 1)] * 103, None)


_SITES = [(600, 600), (250, 300), (930, 240), (280, 950), (960, 900)]
"""In metres, on a square of side 1,200. Each has three antennas, 120 degrees apart."""
_WEAK = -80.0
"""A strongest signal below this, in dBm, is weak coverage."""
_MARGIN = 10**0.6
"""Coverage that is not weak is over-coverage if it leads the sum of the rest by less than 6 dB."""


def cell_network() -> Problem:
    """The shares of an area with weak coverage and with over-coverage.

    Each of 15 antennas has a downtilt of 0 to 10 degrees, which is rounded to a whole number, and a
    power of 30 to 50 dBm.
    """
    gains = _power_maps()
    antennas = np.arange(len(gains))

    def function(p: np.ndarray) -> list[float]:
        tilts, powers = np.split(p, 2)
        received = gains[antennas, np.rint(tilts).astype(int)] * 10 ** (powers[:, None] / 10)
        strongest = received.max(axis=0)
        weak = strongest < 10 ** (_WEAK / 10)
        over = ~weak & (strongest < _MARGIN * (received.sum(axis=0) - strongest))
        return [weak.mean(), over.mean()]

    bounds = [(0, 10)] * len(gains) + [(30, 50)] * len(gains)
    return Problem("Cell network", function, bounds, None, (0.35, 0.35))


def _power_maps() -> np.ndarray:
    """The share of an antenna's power that reaches each cell of 10 m. (antennas, tilts, cells)

    In dB, the path loses ``128.1 + 37.6 log10(km)``, walls 20, and shadows a smooth normal field
    for each site with a standard deviation of 8. An antenna, 30 m up, gains 14 less
    ``12 (angle / width)^2`` in each plane: at most 20 vertically, where the width is 10 degrees,
    and at most 25 with the horizontal part, where it is 70.
    """
    rng, maps = np.random.default_rng(0), []
    east, north = np.mgrid[5:1200:10, 5:1200:10]
    for x, y in _SITES:
        ground = np.hypot(east - x, north - y).ravel()
        bearing = np.degrees(np.arctan2(north - y, east - x)).ravel()
        shadows = ndimage.gaussian_filter(rng.standard_normal(east.shape), 3, mode="wrap").ravel()
        loss = 128.1 + 37.6 * np.log10(np.hypot(ground, 30) / 1000) + 20
        loss += 8 * shadows / shadows.std()
        below = np.degrees(np.arctan2(30, ground)) - np.arange(11)[:, None]
        vertical = np.minimum(12 * (below / 10) ** 2, 20)
        for azimuth in rng.uniform(0, 120) + np.array([0, 120, 240]):
            horizontal = 12 * (((bearing - azimuth + 180) % 360 - 180) / 70) ** 2
            maps.append(14 - np.minimum(horizontal + vertical, 25) - loss)
    return 10 ** (np.array(maps) / 10)
