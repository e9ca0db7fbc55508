"""Remove from Θ the rounding errors that its inverse would magnify."""

import numpy as np
from scipy.sparse.linalg import LinearOperator, lsqr

from penprec.linalg import Entries
from penprec.typing import Floats


def polished(entries: Entries, W: Floats) -> Entries:
    """Return the matrix on the same pattern that comes closest to ΘW = I.

    Columns are estimated one by one, with errors near ε‖Θ‖² that cancel within a column but
    not once the matrix is made symmetric. Least squares removes those that W magnifies first.
    """
    shares = entries.counts / 2

    def times_covariance(values: Floats) -> Floats:
        return (entries.with_values(values).to_sparse() @ W).ravel()

    def adjoint(flat: Floats) -> Floats:
        product = flat.reshape(W.shape) @ W
        return entries.read(product + product.T) * shares

    operator = LinearOperator((W.size, len(shares)), times_covariance, adjoint, dtype=float)
    values = entries.values
    for _ in range(3):  # Each round starts from a freshly computed error.
        error = np.eye(len(W)).ravel() - times_covariance(values)
        values = values + lsqr(operator, error, atol=0, btol=1e-6, conlim=0, iter_lim=100)[0]
    return entries.with_values(values)
