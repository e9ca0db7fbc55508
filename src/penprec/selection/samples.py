"""Parts of the data, each with its own moments."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from penprec.fitting import PathSolver
from penprec.moments import Moments, Table, estimate, held_out
from penprec.moments.observations import are_whole
from penprec.penalties import Penalty
from penprec.penalties.base import weighted
from penprec.penalties.priors import PriorPenalty
from penprec.penalties.weights import aligned_weights
from penprec.typing import Floats, Indices

#: Builds the path of one subset of the rows, so that adaptive weights never see the test rows.
MakePath = Callable[[Moments, Penalty], PathSolver]


@dataclass(frozen=True, eq=False)
class Dataset:
    """A table with the means to fit any of its rows. `variances` are those of the whole table."""

    table: Table
    variances: Floats
    make_path: MakePath
    penalty: Penalty
    covariance: Any = "empirical"
    weights: Floats | None = None
    assume_centered: bool = False

    @property
    def are_counts(self) -> bool:
        """Whether each row stands for a whole number of observations."""
        return self.weights is None or are_whole(self.weights)

    @property
    def n_rows(self) -> float:
        """How many rows there are to draw."""
        if self.weights is None:
            return len(self.table)
        return float(np.sum(self.weights if self.are_counts else self.weights > 0))

    def weights_of(self, rows: Indices) -> Floats | None:
        return None if self.weights is None else self.weights[rows]

    def moments(self, rows: Indices, weights: Floats | None, name: str) -> Moments:
        """Return the moments of some rows. `name` is what an error calls them."""
        options = self.covariance, weights, self.assume_centered
        return part_moments(self.table, rows, self.variances, *options, name)

    def paths(self, whole: Moments, **shape: Any) -> tuple[PathSolver, Self]:
        """Return the path on all the rows, and the dataset whose parts have the same penalty.

        A prior is weighed against the whole sample, so that an alpha means the same in every part.
        """
        path = self.make_path(whole, penalty := replace(self.penalty, **shape))
        if isinstance(penalty, PriorPenalty) and penalty.n_samples is None:
            penalty = replace(penalty, n_samples=whole.sizes.range.mean)
        return path, replace(self, penalty=penalty)

    def held_out(self, train: Moments, rows: Indices) -> Moments:
        """Return the second moments of test rows, on the scale of the training rows."""
        return held_out(train, self.table.take(rows), self.covariance, self.weights_of(rows))


def part_moments(
    whole: Table,
    rows: Indices,
    variances: Floats,
    covariance: Any,
    weights: Floats | None,
    assume_centered: bool,
    name: str,
) -> Moments:
    """Return the moments of some rows of a table that has these variances."""
    table = whole.take(rows)
    present = ~np.isnan(table.values)
    is_present = (present if weights is None else present[weights > 0]).any(axis=0)
    if len(absent := np.flatnonzero(~is_present)):
        # A column that these rows lack is treated like one that is constant in them.
        table.values[:, absent] = 0.0 if assume_centered else np.nanmean(whole.values[:, absent], 0)
    try:
        moments = estimate(table, covariance, weights, assume_centered)
    except ValueError as error:
        raise ValueError(f"In {name}: {error}") from error
    return _with_variances_filled(moments, variances)


def _with_variances_filled(moments: Moments, variances: Floats) -> Moments:
    """Give a column that is constant only in these rows its variance in the whole table.

    It has no covariance here, so it stays without edges and adds the same to every alpha's score.
    """
    if moments.all_vary:
        return moments
    missing = np.where(moments.variances == 0, variances, 0.0)
    if moments.factor is None:
        return replace(moments, given=moments.matrix + np.diag(missing))
    columns = np.flatnonzero(missing)
    extra = np.zeros((len(columns), len(missing)))
    extra[np.arange(len(columns)), columns] = np.sqrt(missing[columns])
    return replace(moments, factor=np.vstack([moments.factor, extra]))


def with_noise_weights(penalty: Penalty, moments: Moments) -> Penalty:
    """Penalise each pair in proportion to its correlation's standard error, if those differ."""
    if moments.n_samples is None or (noise := moments.sizes.penalty_weights()) is None:
        return penalty
    if penalty.weights is not None:
        noise = weighted(aligned_weights(penalty.weights, len(noise), moments.names), noise)
    return replace(penalty, weights=noise)
