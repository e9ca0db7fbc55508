"""The unpenalised estimate on a chosen graph."""

import math
from dataclasses import replace

import numpy as np

from penprec.exceptions import ExistenceError
from penprec.fit import Solution
from penprec.fit.task import Task
from penprec.penalties import L1


def refit_on_graph(task: Task, chosen: Solution) -> tuple[L1, Solution]:
    """Maximise the likelihood over a solution's graph. A forbidden sign stays forbidden.

    Return the penalty that says so, and its fit.
    """
    weights = np.where(chosen.entries.to_dense() != 0, 1.0, math.inf)
    positive, negative = (
        math.inf if multiplier == math.inf else 1.0
        for multiplier in (chosen.penalty.positive, chosen.penalty.negative)
    )
    penalty = L1(0.0, weights=weights, positive=positive, negative=negative)
    task = replace(task, diagonal=None, existence="require")
    try:
        return penalty, task.fit(task.bind(penalty), chosen.entries)
    except ExistenceError as error:
        raise ExistenceError(
            f"The chosen graph, with {chosen.n_edges} edges, cannot be refitted without a penalty. "
            f"Use refit_unpenalised=False, or select a sparser graph. {error}",
            error.report,
        ) from None
