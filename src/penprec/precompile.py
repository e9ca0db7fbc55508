"""Compile every kernel into numba's cache: `python -m penprec.precompile`."""

import warnings

import numpy as np

from penprec import solve, solve_joint
from penprec.bayes import sample_posterior
from penprec.datasets import make_chain
from penprec.moments import estimate, read_table
from penprec.penalties import L0, L1, MCP, Group


def main() -> None:
    """Run small problems that between them call each kernel with each of its types."""
    X = make_chain(200, 150, random_state=0).X
    S = X.T @ X / len(X)
    # numba compiles a kernel again for a read-only array, which pandas and joblib hand out.
    for writeable in True, False:
        X.flags.writeable = S.flags.writeable = writeable
        for penalty in L1(0.1), MCP(0.1), L0(0.1):
            # The tighter tolerance needs the sweeps in float64.
            for tol in 1e-4, 1e-10:
                law = solve(S, penalty, tol=tol).gaussian
                law.entries.pairs.flags.writeable = law.entries.values.flags.writeable = writeable
                _ = law.precision, law.partial_correlation, law.covariance
        solve(estimate(read_table(X, "empirical"), "empirical"), L1(0.1))
    law = solve(np.kron(np.eye(4), S), L1(0.2)).gaussian  # Its blocks are inverted one by one.
    _ = law.covariance, law.log_determinant, law._network.statistics()
    # With 70 variables the groups are screened too.
    solve_joint([S[:70, :70], S[70:140, 70:140]], L1(0.1), Group(L1(0.1)))
    solve(S * 1e-30, L1(1e-31))  # Such units are beyond float32 from the start.
    mixed = np.column_stack([X[:, :3] > 0, X[:, 3]])
    for method in "kendall", "polychoric":
        estimate(read_table(mixed, method), method)
    with warnings.catch_warnings(action="ignore"):  # So short a chain has not mixed.
        sample_posterior(S[:4, :4], n_samples=200, n_draws=10, progress=False)


if __name__ == "__main__":
    main()
