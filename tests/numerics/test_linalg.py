import numpy as np
import pytest

from upswing.numerics import linalg


def test_cholesky_mends_a_singular_matrix_and_refuses_an_indefinite_one():
    factor = linalg.cholesky(np.ones((5, 5)))
    np.testing.assert_allclose(factor @ factor.T, 1, atol=1e-9)
    for matrix in (-np.eye(2), np.full((2, 2), np.nan)):
        with pytest.raises(np.linalg.LinAlgError):
            linalg.cholesky(matrix)
