"""Triangular factors. They are kept in Fortran order, which LAPACK takes without a copy."""

import numpy as np
from scipy.linalg import blas, lapack

from upswing.numerics import Array

_JITTERS = (0.0, 1e-10, 1e-8, 1e-6, 1e-4)


def cholesky(matrix: Array, scale: float = 1.0) -> Array:
    """The lower factor L of ``matrix = L L'``, reading only the upper triangle.

    If rounding has made the matrix indefinite, the least jitter that helps, as a share of
    ``scale``, is added to the diagonal. Raises ``LinAlgError`` if none does.
    """
    for jitter in _JITTERS:
        shifted = matrix + jitter * scale * np.eye(len(matrix)) if jitter else matrix
        factor: Array
        factor, failure = lapack.dpotrf(shifted.T, lower=True)
        if not failure and np.isfinite(factor[-1, -1]):
            return factor
    raise np.linalg.LinAlgError("The covariance matrix is not positive definite.")


def inverse(lower: Array) -> Array:
    """The inverse of a lower triangular matrix."""
    result: Array = lapack.dtrtri(lower, lower=True)[0]
    return result


def times(rows: Array, lower: Array, transposed: bool = False) -> Array:
    """``rows @ lower`` or ``rows @ lower.T``, skipping the zeros. Overwrites ``rows``."""
    product: Array = blas.dtrmm(
        1.0, lower, rows.T, lower=True, trans_a=not transposed, overwrite_b=True
    )
    return product.T


def through_cholesky(factor: Array, by_factor: Array) -> Array:
    """From slopes in the lower triangle of L to the symmetric slopes in ``L L'``."""
    inner = np.tril(factor.T @ np.tril(by_factor))
    inner.flat[:: len(inner) + 1] *= 0.5
    inverse_factor = inverse(factor)
    result = inverse_factor.T @ inner @ inverse_factor
    return (result + result.T) / 2
