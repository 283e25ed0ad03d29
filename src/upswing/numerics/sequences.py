"""Low-discrepancy points in the unit cube."""

from functools import cache, lru_cache
from importlib.resources import files

import numpy as np

from upswing.numerics import Array, Indices

_COLUMNS = 32
_ROWS = 256
_BITS = 30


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
    """The first points of SciPy's ``Sobol(dimensions, rng=default_rng(0))``.

    Importing `scipy.stats` takes as long as a hundred suggestions, so they are made here, from
    SciPy's own table. They are cached, because scrambling takes longer than one.
    """
    rng = np.random.default_rng(0)
    columns = (count - 1).bit_length()
    try:
        directions = _direction_numbers(dimensions, columns)
    except (OSError, KeyError):  # The table is not public, so a later SciPy may move it.
        from scipy.stats import qmc

        return qmc.Sobol(dimensions, rng=rng).random_base2(columns)[:count]
    [rng] = rng.spawn(1)
    powers = 1 << np.arange(_BITS)
    shift = rng.integers(2, size=(dimensions, _BITS), dtype=np.uint32) @ powers
    # A linear matrix scramble: each binary digit has a random sum of those before it added.
    mixing = np.tril(rng.integers(2, size=(dimensions, _BITS, _BITS), dtype=np.uint32), -1)
    digits = np.sign(directions[:, None] & powers[::-1, None])
    directions = powers[::-1] @ ((digits + mixing @ digits) % 2)
    points = shift[None]
    for direction in directions.T:  # In the order of a Gray code.
        points = np.vstack([points, points[::-1] ^ direction])
    return points[:count] / 2**_BITS


def _direction_numbers(dimensions: int, columns: int) -> Indices:
    """The first direction numbers of each dimension, by Sobol's recurrence (Joe and Kuo 2008)."""
    polynomials, initial = _sobol_table()
    numbers = np.ones((dimensions, columns), np.intp)
    for k in range(1, dimensions):
        polynomial = int(polynomials[k])
        degree = polynomial.bit_length() - 1
        row = initial[k, :degree].tolist()
        for j in range(degree, columns):
            number = row[j - degree]
            for back in range(1, degree + 1):
                if polynomial >> (degree - back) & 1:
                    number ^= row[j - back] << back
            row.append(number)
        numbers[k] = row[:columns]
    return numbers << (_BITS - 1 - np.arange(columns))


@cache
def _sobol_table() -> tuple[Indices, Indices]:
    """Each dimension's primitive polynomial, and its initial direction numbers."""
    path = files("scipy") / "stats" / "_sobol_direction_numbers.npz"
    with path.open("rb") as file, np.load(file) as table:
        return table["poly"], table["vinit"]
