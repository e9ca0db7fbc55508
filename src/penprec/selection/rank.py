"""Choose the number of hidden factors, by adding one at a time for as long as that helps."""

from collections.abc import Callable

import numpy as np

from penprec.fitting import PathSolver
from penprec.moments import Moments
from penprec.penalties import LowRank
from penprec.selection.choice import Choice
from penprec.selection.criteria import Criterion, minimise_criterion
from penprec.selection.grid import GridOptions

#: The grid on which each rank is tried. It is coarse, as a factor gains far more than a step does.
_GRID = GridOptions(25)
#: A factor must raise the folds' mean score by this many standard errors of the differences.
_STANDARD_ERRORS = 2.0
#: The search ends once this many ranks in a row have gained nothing.
_PATIENCE = 2


def _ranks(moments: Moments) -> range:
    """Return the ranks that leave a factor model some degrees of freedom, and the data enough."""
    p = moments.n_features
    most = min(p + (1 - (1 + 8 * p) ** 0.5) / 2, ((moments.n_samples or p) - 1) / 2)
    return range(1, int(most) + 1)


def choose_rank(make_path: Callable[[LowRank], PathSolver], criterion: Criterion) -> LowRank:
    """Return the rank whose best fit has the least criterion."""

    def score(rank: int) -> float:
        whole = make_path(LowRank(rank=rank))
        return float(minimise_criterion(whole, _GRID, criterion, False).selection.scores.min())

    best, least = 0, score(0)
    for rank in _ranks(criterion.moments):
        if (value := score(rank)) < least:
            best, least = rank, value
        elif rank - best >= _PATIENCE:
            break
    return LowRank(rank=best)


def choose_rank_by_folds(
    choose: Callable[[LowRank], Choice], moments: Moments
) -> tuple[LowRank, Choice]:
    """Return the rank beyond which the held-out score gains no more than chance, and its choice."""

    def fold_scores(choice: Choice) -> np.ndarray:
        best = choice.results["mean_test_score"].argmax()
        return np.array(
            [each[best] for key, each in choice.results.items() if key.startswith("split")]
        )

    best, kept = 0, choose(LowRank(rank=0))
    for rank in _ranks(moments):
        gains = fold_scores(choice := choose(LowRank(rank=rank))) - fold_scores(kept)
        if gains.mean() > _STANDARD_ERRORS * gains.std() / max(len(gains) - 1, 1) ** 0.5:
            best, kept = rank, choice
        elif gains.mean() <= 0 or rank - best >= _PATIENCE:
            break
    return LowRank(rank=best), kept
