"""Its alpha counts both triangles, as ours does. Its c is the weight left on log θ_ii."""

from pcglasso import pcglasso


def prepare(S, alpha, rate, **_):
    return lambda: pcglasso(S, alpha, c=1 - rate).precision_


def dual(S, alpha, rate, **_):
    return lambda: pcglasso(S, alpha, c=1 - rate, method="dual").precision_
