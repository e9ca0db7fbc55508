from sklearn.covariance import graphical_lasso


def prepare(S, alpha, **_):
    return lambda: graphical_lasso(S, alpha)[1]


def tight(S, alpha, **_):
    # Often the faster setting: at the default, the outer loop can stall.
    return lambda: graphical_lasso(S, alpha, enet_tol=1e-8)[1]
