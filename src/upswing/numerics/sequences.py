"""Low-discrepancy points in the unit cube."""

from functools import lru_cache

import numpy as np

from upswing.numerics import Array

_COLUMNS = 32
_ROWS = 256


def coordinate(kind: str, seed: int | None, index: int, dimension: int) -> float:
    """One coordinate of one point of a ``"sobol"`` or ``"halton"`` sequence, scrambled by a seed.

    It does not depend on how many dimensions there are, which a define-by-run study cannot know.
    """
    width = _COLUMNS << (dimension // _COLUMNS).bit_length()  # Doubling keeps the total linear.
    return float(_block(kind, seed, index // _ROWS, width)[index % _ROWS, dimension])


def sobol(count: int, dimensions: int, rng: np.random.Generator) -> Array:
    """Scrambled Sobol points, shifted at random around the torus. (count, dimensions)"""
    points = _net(count, dimensions) + rng.random(dimensions)
    points -= np.floor(points)
    return points


def normals(count: int, dimensions: int, rng: np.random.Generator) -> Array:
    """Standard normal samples, spread evenly. (count, dimensions)

    Few points cannot be even in many dimensions at once, so blocks of dimensions are drawn apart
    and matched up at random.
    """
    from scipy.special import ndtri

    blocks = [rng.permutation(sobol(count, _COLUMNS, rng)) for _ in range(0, dimensions, _COLUMNS)]
    shares = np.hstack([np.empty((count, 0)), *blocks])[:, :dimensions]
    return ndtri(np.maximum(shares, 1e-12))


@lru_cache(maxsize=32)
def _block(kind: str, seed: int | None, down: int, width: int) -> Array:
    """One block of a sequence's points, so many blocks down. (_ROWS, width)"""
    from scipy.stats import qmc

    sequence = qmc.Sobol if kind == "sobol" else qmc.Halton
    engine = sequence(width, scramble=seed is not None, rng=np.random.default_rng(seed))
    if down:
        engine.fast_forward(down * _ROWS)
    return engine.random(_ROWS)


@lru_cache(maxsize=16)
def _net(count: int, dimensions: int) -> Array:
    """Scrambled Sobol points. Scrambling takes longer than a suggestion, so they are cached."""
    from scipy.stats import qmc

    engine = qmc.Sobol(dimensions, rng=np.random.default_rng(0))
    return engine.random_base2((count - 1).bit_length())[:count]
