"""Robust correlations in the data's own units."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from penprec._utils.validation import check_choice, describe_columns
from penprec.moments.base import Moments
from penprec.moments.observations import Weights
from penprec.moments.pearson import row_weights, standard_columns
from penprec.moments.table import Table
from penprec.typing import Floats


@dataclass(frozen=True)
class Rescaled:
    """A value for `covariance=` that gives a method's correlations the data's own scales.

    The rank methods work on a latent scale with unit variances, which is wrong for a portfolio, a
    distance or a score in the data's units.

    Parameters
    ----------
    covariance : str or callable, default="kendall"
        The method that gives the correlations.
    scale : {"mad", "std"}, default="mad"
        "mad" is the median absolute deviation about the median, times 1.4826 so that it estimates
        a normal standard deviation. "std" is the standard deviation about the mean.
    """

    covariance: Any = "kendall"
    scale: str = "mad"

    def __post_init__(self) -> None:
        check_choice("Rescaled's scale", self.scale, ("mad", "std"))

    def apply(
        self, moments: Moments, table: Table, weights: Weights | None, assume_centered: bool
    ) -> Moments:
        """Return the moments of this table, with its own centre and scales."""
        values = row_weights(table, weights)
        _, location, scale = standard_columns(table, values, assume_centered)
        if self.scale == "mad":
            location = location if assume_centered else _medians(table.values, values)
            robust = _medians(abs(table.values - location), values) / ndtri(0.75)
            if not table.is_part and len(tied := np.flatnonzero((robust == 0) & (scale > 0))):
                raise ValueError(
                    "Over half the values are equal in "
                    f"{describe_columns(tied, table.names)}, so the "
                    'median absolute deviation is 0. Use scale="std", or drop such columns.'
                )
            scale = np.where(robust > 0, robust, scale)
        with np.errstate(divide="ignore"):
            rescaled = moments.divided(moments.scale / scale)
        return replace(rescaled, location=location, margins=None, method="rescaled")


def _medians(data: Floats, weights: Floats) -> Floats:
    """Return each column's weighted median, leaving out its gaps."""
    order = np.argsort(data, axis=0)
    ranked = np.take_along_axis(data, order, axis=0)
    totals = (weights[order] * ~np.isnan(ranked)).cumsum(axis=0)
    # Where exactly half the weight lies below a value, the next one is a median too.
    middle = [(totals < totals[-1] * (0.5 + slack)).sum(axis=0) for slack in (-1e-12, 1e-12)]
    return np.take_along_axis(ranked, np.array(middle), axis=0).mean(axis=0)
