import numpy as np
from pyhuge import _native_core


def prepare(S, alpha, **_):
    # It always penalises the diagonal, which the shift undoes.
    shifted, path = S - alpha * np.eye(len(S)), np.array([alpha])
    return lambda: _native_core.hugeglasso(shifted, path)["icov"][0]
