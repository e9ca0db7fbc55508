"""Choose alpha to give a number of edges."""

import math
import warnings
from numbers import Integral

import numpy as np

from penprec.exceptions import SuspiciousFitWarning
from penprec.fit import SolutionPath
from penprec.fit.path import Walker
from penprec.fit.task import Task
from penprec.penalties.base import Penalty
from penprec.selection.ladder import Candidates, Ladder, require_zeros
from penprec.selection.record import Choice, Selection
from penprec.selection.walk import WHOLE_SAMPLE, Trace, report_failures, tabulate
from penprec.validation import check_number

# Steps small enough that the first graph past the target is not far denser.
BRACKETING = Candidates(21, 0.01)
# The relative width of the bracket at which a jump over the target is accepted.
RESOLUTION = 1e-6


def read_target(n_edges: float | None, n_features: int) -> int:
    """Return the number of edges that a count, a share of the pairs or None stands for."""
    n_pairs = math.comb(n_features, 2)
    if n_edges is None:
        return min(n_features, n_pairs)
    if isinstance(n_edges, Integral):
        check_number(f"n_edges, for {n_features} variables,", n_edges, 0, n_pairs, closed="[]")
        return int(n_edges)
    check_number("n_edges, as a share of the pairs,", n_edges, 0, 1, closed="[]")
    return round(n_edges * n_pairs)


def match_edges(task: Task, penalty: Penalty, target: int) -> Choice:
    """Bracket the target and bisect. Of all the fits, choose the nearest, then the sparsest."""
    walker = Walker(task, task.bind(penalty))
    require_zeros(walker.penalty, "PenalisedPrecisionEdges")
    ladder = Ladder(task, walker.penalty, BRACKETING)
    trace = Trace(WHOLE_SAMPLE)
    tried: list[float] = []
    too_sparse, too_dense = math.inf, 0.0
    while target not in trace.n_edges and not trace.failure:
        if not too_dense and len(tried) < ladder.limit:
            tried.append(ladder.alpha(len(tried)))
        elif too_dense and 1 + RESOLUTION < too_sparse / too_dense < math.inf:
            tried.append(math.sqrt(too_sparse * too_dense))
        else:
            break
        trace.step(walker, tried[-1], lambda solution: solution)
        if not trace.failure and trace.n_edges[-1] < target:
            too_sparse = tried[-1]
        else:
            too_dense = tried[-1]
    report_failures([trace], tried.__getitem__)
    return _nearest(trace, np.array(tried[: len(trace)]), penalty, target)


def _nearest(trace: Trace, tried: np.ndarray, penalty: Penalty, target: int) -> Choice:
    order = np.argsort(-tried)
    results = {key: values[order] for key, values in tabulate([trace], tried).items()}
    alphas, n_edges = results["alpha"], results["n_edges"]
    misses = np.abs(n_edges - target).astype(float)
    index = int(np.lexsort((n_edges, misses))[0])
    if misses[index]:
        warnings.warn(
            f"No alpha was found that gives {target} edges, so the nearest graph, with "
            f"{n_edges[index]}, was fitted. Edges can enter together, and weights can force or "
            "forbid them.",
            SuspiciousFitWarning,
            stacklevel=5,
        )
    selection = Selection(alphas, misses, None, "edges from the target", False, index, n_edges)
    path = SolutionPath(alphas, tuple(trace.values[each] for each in order))
    return Choice(selection, penalty.with_alpha(selection.alpha), path[index], results, path)
