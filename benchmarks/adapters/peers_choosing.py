"""The peers' ways to choose alpha. Each gets standardised data and returns a precision matrix."""

import numpy as np


def sklearn_cv(X, **_):
    from sklearn.covariance import GraphicalLassoCV

    return lambda: GraphicalLassoCV().fit(X).precision_


def huge_ebic(X, **_):
    return lambda: _huge(X, "ebic")


def huge_stars(X, **_):
    return lambda: _huge(X, "stars")


def _huge(X, criterion):
    import pyhuge

    np.random.seed(0)  # noqa: NPY002 (pyhuge takes no seed)
    path = pyhuge.huge(X, nlambda=30, method="glasso", verbose=False)
    chosen = pyhuge.huge_select(path, criterion, verbose=False).opt_icov
    return chosen.toarray() if hasattr(chosen, "toarray") else chosen


def skglm_adaptive(X, **_):
    """skglm has no selector, so five-fold cross-validation chooses among six alphas."""
    from skglm.covariance import AdaptiveGraphicalLasso
    from sklearn.covariance import log_likelihood
    from sklearn.model_selection import KFold

    # With its defaults, one choice takes over 30 s when n < p.
    options = {"tol": 1e-4, "max_iter": 100} if len(X) < X.shape[1] else {}

    def fit(rows, alpha):
        return AdaptiveGraphicalLasso(alpha=alpha, **options).fit(rows).precision_

    def score(alpha):
        total = 0.0
        for train, test in KFold().split(X):
            centred = X[test] - X[train].mean(axis=0)
            try:
                total += log_likelihood(centred.T @ centred / len(test), fit(X[train], alpha))
            except ValueError:  # It rejects its own weights when a fit is not quite symmetric.
                return -np.inf
        return np.nan_to_num(total, nan=-np.inf)

    alphas = np.geomspace(2, 0.35, 6) * np.sqrt(np.log(X.shape[1]) / len(X))
    return lambda: fit(X, max(alphas, key=score))
