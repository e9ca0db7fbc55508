"""penprec's ways to choose alpha."""

import numpy as np

import penprec
from penprec import penalties
from penprec.selection.criteria import Criterion

PENALTIES = [
    "L1", "AdaptiveL1", "ElasticNet", "Ridge", "SCAD", "MCP", "CappedL1", "SELO", "Atan",
    "Exponential", "SICA", "Log", "Bridge", "L0", "Horseshoe", "SpikeAndSlab",
]  # fmt: skip


def ebic(S, n, **_):
    """Return partial correlations with a zero diagonal, as qgraph does."""
    model = penprec.PenalisedPrecisionIC(covariance="precomputed", progress=False)
    return lambda: model.fit(S, n_samples=n).partial_correlation_ - np.eye(len(S))


def selected(X, penalty, selector, penalise="precision", **_):
    """Return the precision that a selector chooses, with its defaults."""
    penalty = getattr(penalties, penalty)()
    if selector.startswith("path"):
        return lambda: _least_bic(X, penalty, follow=selector == "path, follow")
    kind, options = {
        "CV": (penprec.PenalisedPrecisionCV, {}),
        "CV 1-SE": (penprec.PenalisedPrecisionCV, {"rule": "one_se"}),
        "EBIC": (penprec.PenalisedPrecisionIC, {}),
        "BIC": (penprec.PenalisedPrecisionIC, {"criterion": "bic"}),
        "StARS": (penprec.PenalisedPrecisionStARS, {"random_state": 0}),
    }[selector]
    return lambda: kind(penalty, penalise=penalise, progress=False, **options).fit(X).precision_


def _least_bic(X, penalty, follow):
    moments = penprec.moments.empirical(X)
    options = {"diagonal": "auto", "standardise": True, "follow": follow, "progress": False}
    path = penprec.solve_path(moments, penalty, 20, alpha_min_ratio=0.2, **options)
    return min(path, key=Criterion(moments, "bic", 0)).precision
