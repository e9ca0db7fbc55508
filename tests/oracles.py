"""The objective and its optimality conditions, written densely and without the solvers."""

import numpy as np


def covariance(X):
    centred = X - X.mean(axis=0)
    return centred.T @ centred / len(X)


def correlation(X):
    return covariance(X / X.std(axis=0))


def _times(multiplier, amount):
    """Multiply, where infinity forbids whatever the amount, and otherwise zero frees."""
    multiplier, amount = np.broadcast_arrays(multiplier, amount)
    with np.errstate(invalid="ignore"):
        product = np.where(multiplier == 0, 0.0, multiplier * amount)
    return np.where(np.isinf(multiplier), np.inf, product)


def _sign_multipliers(penalty, p):
    weights = np.ones((p, p)) if penalty.weights is None else np.asarray(penalty.weights)
    return [
        np.full((p, p), np.inf) if np.isinf(side) else _times(weights, side)
        for side in (penalty.positive, penalty.negative)
    ]


def _scale(precision, partial):
    root = np.diag(precision) ** -0.5 if partial else np.ones(len(precision))
    return np.outer(root, root)


def objective(S, precision, penalty, diagonal=None, partial=False):
    positive, negative = _sign_multipliers(penalty, len(S))
    edges = (precision != 0) & ~np.eye(len(S), dtype=bool)
    sizes = np.abs(precision * _scale(precision, partial))[edges]
    charge = np.sum(np.where(precision > 0, positive, negative)[edges] * penalty.value(sizes))
    if diagonal is not None:
        charge += diagonal.value(np.diag(precision)).sum()
    return np.linalg.slogdet(precision)[1] - np.sum(S * precision) - charge


def residual(S, precision, penalty, diagonal=None, partial=False):
    """The largest violation of stationarity, on the correlation scale."""
    # Where a diagonal penalty dwarfs a variance, rounding errors scale with the penalty.
    deviations = np.sqrt(np.maximum(np.diag(S), 1e-4 / np.diag(precision)))
    units = np.outer(deviations, deviations)
    assert np.array_equal(precision, precision.T)
    assert np.linalg.eigvalsh(precision * units)[0] > 0
    excess = np.linalg.inv(precision * units) * units - S
    scale = _scale(precision, partial)
    slopes = penalty.derivative(np.abs(precision) * scale) * scale
    upper, lower = (_times(side, slopes) for side in _sign_multipliers(penalty, len(S)))
    wanted = np.clip(excess, -lower, upper)
    wanted = np.where(precision > 0, upper, np.where(precision < 0, -lower, wanted))
    np.fill_diagonal(wanted, 0)
    own = 0 if diagonal is None else diagonal.derivative(np.diag(precision))
    pull = (wanted * precision).sum(axis=1) / np.diag(precision) if partial else 0
    np.fill_diagonal(wanted, own - pull)
    return np.abs((excess - wanted) / units).max()
