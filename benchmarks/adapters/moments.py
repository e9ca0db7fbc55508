from penprec import moments


def prepare(X, method, **_):
    estimate = getattr(moments, method)
    return lambda: estimate(X).standardised().matrix
