import numpy as np
from pyhuge import _native_core


def prepare(S, alpha, **_):
    # It always penalises the diagonal, which the shift undoes.
    shifted, path = S - alpha * np.eye(len(S)), np.array([alpha])
    return lambda: _native_core.hugeglasso(shifted, path)["icov"][0]


def path(S, alphas, **_):
    # No one shift undoes the diagonal penalty along a path, so the suite judges it with it.
    return lambda: _native_core.hugeglasso(S, alphas)["icov"]
