"""Triangular factors, alone or in a stack with a leading axis.

A lone one is kept in Fortran order, which LAPACK takes without a copy.
"""

import numpy as np
from scipy.linalg import blas, lapack

from upswing.numerics import Array

_JITTERS = (0.0, 1e-10, 1e-8, 1e-6, 1e-4)


def cholesky(matrix: Array, scale: float | Array = 1.0) -> Array:
    """The lower factor L of ``matrix = L L'``, reading only the upper triangle.

    If rounding has made the matrix indefinite, the least jitter that helps, as a share of
    ``scale``, is added to the diagonal. Raises ``LinAlgError`` if none does.
    """
    if matrix.ndim == 3:
        largest = np.max(scale)
        return np.array([cholesky(each, largest) for each in matrix])
    for jitter in _JITTERS:
        shifted = matrix + jitter * scale * np.eye(len(matrix)) if jitter else matrix
        factor: Array
        factor, failure = lapack.dpotrf(shifted.T, lower=True)
        if not failure and np.isfinite(factor[-1, -1]):
            return factor
    raise np.linalg.LinAlgError("The covariance matrix is not positive definite.")


def inverse(lower: Array) -> Array:
    """The inverse of a lower triangular matrix."""
    if lower.ndim == 3:
        return np.array([inverse(each) for each in lower])
    result: Array = lapack.dtrtri(lower, lower=True)[0]
    return result


def times(rows: Array, lower: Array, transposed: bool = False) -> Array:
    """``rows @ lower`` or ``rows @ lower.T``. It may overwrite ``rows``."""
    if lower.ndim == 3:
        return rows @ (lower.mT if transposed else lower)
    product: Array = blas.dtrmm(
        1.0, lower, rows.T, lower=True, trans_a=not transposed, overwrite_b=True
    )
    return product.T


def matvec(matrix: Array, vector: Array) -> Array:
    """The product (..., m) of matrices (..., m, n) and vectors (..., n)."""
    return (matrix @ vector[..., None])[..., 0]


def diagonal(matrix: Array) -> Array:
    """A view (..., n) of the diagonal, which can be written to."""
    view: Array = np.einsum("...ii->...i", matrix)
    return view


def through_cholesky(factor: Array, by_factor: Array) -> Array:
    """From slopes in the lower triangle of L to the symmetric slopes in ``L L'``."""
    inner = np.tril(factor.mT @ np.tril(by_factor))
    diagonal(inner)[:] *= 0.5
    inverse_factor = inverse(factor)
    result = inverse_factor.mT @ inner @ inverse_factor
    return (result + result.mT) / 2
