"""Judge an answer from its true inverse, with none of penprec's code."""

import numpy as np
from scipy import linalg

from benchmarks.model import NoResult


def invert(precision: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the symmetrised answer, its inverse and its log determinant."""
    precision = (precision + precision.T) / 2
    if not np.isfinite(precision).all():
        raise NoResult("failed", "its answer is not finite")
    factor, failure = linalg.lapack.dpotrf(precision.T)
    if failure:
        raise NoResult("failed", "its answer is not positive definite")
    log_det = 2 * float(np.log(factor.diagonal()).sum())
    inverse = linalg.lapack.dpotri(factor, overwrite_c=True)[0].T
    inverse += np.tril(inverse, -1).T
    return precision, inverse, log_det


def residual(
    gradient: np.ndarray, point: np.ndarray, slope: np.ndarray | float, diagonal: np.ndarray
) -> float:
    """Return the largest violation of the optimality conditions.

    Off the diagonal, `gradient` must lie in `slope` times the subdifferential of |point|.
    `diagonal` holds the violations on the diagonal.
    """
    violation = np.abs(gradient - slope * np.sign(point)) - slope * (point == 0)
    np.fill_diagonal(violation, np.abs(diagonal))
    return float(violation.max())


def degree(precision: np.ndarray) -> float:
    """Return the mean number of edges of a variable."""
    return np.count_nonzero(precision) / len(precision) - 1


def assess_l1(S: np.ndarray, alpha: float, answer: np.ndarray) -> dict[str, float]:
    """Measure an answer to the graphical lasso with an unpenalised diagonal."""
    precision, inverse, _ = invert(answer)
    gradient = inverse - S
    return {
        "residual": residual(gradient, precision, alpha, gradient.diagonal()),
        "degree": degree(precision),
    }
