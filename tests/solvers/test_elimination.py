import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from penprec._utils.elimination import Elimination
from penprec.core import SparseSymmetric


def sparse_matrix(p, degree, seed, least):
    rng = np.random.default_rng(seed)
    matrix = np.tril(rng.normal(size=(p, p)) * (rng.random((p, p)) < degree / p), -1)
    matrix += matrix.T
    return matrix + (least - np.linalg.eigvalsh(matrix)[0]) * np.eye(p)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(1, 150), st.floats(0, 8), st.sampled_from([0.0, 0.1, 0.3, 1.0]))
def test_elimination_agrees_with_lapack(p, degree, share):
    matrix = sparse_matrix(p, degree, p, 0.1)
    elimination = Elimination(*SparseSymmetric.from_dense(matrix), share)
    assert elimination.log_determinant() == pytest.approx(np.linalg.slogdet(matrix)[1], abs=1e-9)
    inverse = elimination.inverse()
    np.testing.assert_allclose(inverse, np.linalg.inv(matrix), atol=1e-10)
    assert (inverse == inverse.T).all()


@pytest.mark.parametrize("degree", [0.5, 2, 6])
def test_a_barely_indefinite_matrix_has_no_determinant(degree):
    entries = SparseSymmetric.from_dense(sparse_matrix(600, degree, 0, -1e-6))
    assert entries.log_determinant() == -np.inf
    with pytest.raises(np.linalg.LinAlgError):
        entries.inverse()
