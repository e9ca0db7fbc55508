import numpy as np
from gglasso.solver.single_admm_solver import block_SGL


def prepare(S, alpha, **_):
    start = np.eye(len(S))
    return lambda: block_SGL(S, alpha, start)["Theta"]
