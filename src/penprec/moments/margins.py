"""Each column's own distribution, and the map from its values to a latent normal scale."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from penprec.typing import Floats, Indices, Mask

#: Values that differ by no more than this, relative to their size, differ by rounding.
ROUNDING = 16 * float(np.finfo(float).eps)


def is_constant(low: Floats, high: Floats) -> Mask:
    """Tell from the least and greatest values which columns are constant up to rounding."""
    return high / 2 - low / 2 <= ROUNDING / 2 * np.maximum(np.abs(low), np.abs(high))


class Levels(NamedTuple):
    """The distinct values of each column, in rising order, laid end to end.

    Column j has those from `starts[j]` to `starts[j + 1]`. `codes[j, i]` says which of them row i
    has, or is −1 if that is missing. `shares` is each level's part of its column's weight, and
    `below` is the part of all lower levels.
    """

    codes: Indices
    starts: Indices
    values: Floats
    shares: Floats
    below: Floats

    @classmethod
    def find(cls, data: Floats, weights: Floats) -> Self:
        """Find the levels of data in which every column has a value."""
        columns = np.ascontiguousarray(data.T)
        order = np.argsort(columns, axis=1)
        ranked = np.take_along_axis(columns, order, axis=1)
        present = ~np.isnan(ranked)
        is_new = present.copy()
        is_new[:, 1:] &= ranked[:, 1:] != ranked[:, :-1]
        is_new[is_constant(ranked[:, 0], np.nanmax(ranked, axis=1)), 1:] = False
        codes = np.empty(columns.shape, np.int32)
        ranked_codes = np.where(present, is_new.cumsum(axis=1, dtype=np.int32) - 1, -1)
        np.put_along_axis(codes, order, ranked_codes, axis=1)
        mass = weights[order] * present
        mass /= mass.sum(axis=1, keepdims=True)
        shares = np.add.reduceat(mass.ravel(), np.flatnonzero(is_new))
        below = (mass.cumsum(axis=1) - mass)[is_new]
        starts = np.concatenate([[0], is_new.sum(axis=1).cumsum()])
        return cls(codes, starts, ranked[is_new], shares, below)

    @property
    def sizes(self) -> Indices:
        """The number of levels in each column."""
        return np.diff(self.starts)

    @property
    def midranks(self) -> Floats:
        """Each level's average rank, scaled to lie between 0 and 1."""
        return self.below + self.shares / 2

    def spread(self, scores: Floats) -> Floats:
        """Return the data with each level replaced by its score."""
        return np.where(self.codes < 0, np.nan, scores[self.starts[:-1, None] + self.codes]).T

    def average(self, scores: Floats) -> Floats:
        """Return each column's mean score."""
        return np.add.reduceat(self.shares * scores, self.starts[:-1])

    def standardised(self, scores: Floats) -> Floats:
        """Give each column's scores mean 0 and variance 1. A constant column gets 0."""
        sizes = self.sizes
        centred = scores - np.repeat(self.average(scores), sizes)
        deviations = np.where(sizes > 1, np.sqrt(self.average(centred**2)), np.inf)
        return centred / np.repeat(deviations, sizes)

    def normal_scores(self) -> Floats:
        """Return the standardised normal quantiles of the midranks."""
        return self.standardised(normal_quantile(self.midranks))


def normal_quantile(shares: Floats) -> Floats:
    """Return the normal quantiles, kept finite where a share rounds to 0 or 1."""
    return ndtri(np.clip(shares, ROUNDING, 1 - ROUNDING))


class Margins(NamedTuple):
    """A rising map from each column's values to a latent standard normal variable.

    The score of an ordinal answer measures that variable with an error, of variance `noise`.
    """

    starts: Indices
    values: Floats
    scores: Floats
    noise: Floats
    #: Which columns have a straight line for a map, which goes on beyond the values seen.
    linear: Mask

    def latent(self, data: Floats) -> Floats:
        """Map rows to the latent scale. Values between those seen are interpolated."""
        latent = np.empty(data.shape)
        for index, column in enumerate(data.T):
            span = slice(self.starts[index], self.starts[index + 1])
            values, scores = self.values[span], self.scores[span]
            if self.linear[index] and len(values) > 1:
                place = (column - values[0]) / (values[-1] - values[0])
                latent[:, index] = scores[0] + place * (scores[-1] - scores[0])
            else:
                latent[:, index] = np.interp(column, values, scores)
        latent[np.isnan(data)] = np.nan
        return latent
