from skglm import GraphicalLasso


def prepare(S, alpha, **_):
    return lambda: GraphicalLasso(alpha=alpha).fit(S, mode="precomputed").precision_
