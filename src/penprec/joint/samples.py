"""A table whose rows fall in groups, and the moments of each."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from penprec._utils.groups import Groups
from penprec._utils.validation import check_choice
from penprec.moments import Moments, Table, estimate
from penprec.moments.holdout import deviations_from
from penprec.moments.methods import find_method
from penprec.selection.samples import part_moments
from penprec.typing import Floats, Indices

#: Ranks and thresholds need this many rows. With two, every correlation is ±1.
_FEWEST_RANKED = 3
#: A group that a fold has no training row of stands in the fit with this share of the smallest
#: other's weight, and the pooled moments. The fusion then decides its estimate.
_STAND_IN = 0.1


@dataclass(frozen=True, eq=False)
class GroupedRows:
    """With `has_common_mean`, every group is centred on the mean of all the rows."""

    table: Table
    groups: Groups
    covariance: Any
    weights: Floats | None
    assume_centered: bool
    has_common_mean: bool

    def members(self, rows: Indices | None = None) -> list[Indices]:
        """Return each group's rows among these, leaving out those of weight zero."""
        rows = np.arange(len(self.table)) if rows is None else rows
        rows = rows if self.weights is None else rows[self.weights[rows] > 0]
        return [rows[own] for own in Groups(self.groups.codes[rows], self.groups.labels).rows()]

    def weights_of(self, rows: Indices) -> Floats | None:
        return None if self.weights is None else self.weights[rows]

    def moments(
        self, rows: Indices | None = None, variances: Floats | None = None
    ) -> list[Moments]:
        """Return each group's moments. A fold gives its rows, and the pooled variances."""
        members, table, common = self.members(rows), self.table, None
        if self.has_common_mean or not all(map(len, members)):
            common = self._estimate(
                table, np.sort(np.concatenate(members)), variances, "all groups"
            )
        if self.has_common_mean and common is not None:
            if common.margins is not None:
                raise ValueError(
                    f"covariance={self.covariance!r} gives each group its own latent scale, so "
                    f"each needs at least {_FEWEST_RANKED} rows and there is no common mean. "
                    f'{self._smallest(members)} Merge groups, or use covariance="empirical".'
                )
            table = Table(deviations_from(common, table), table.names)
        found = []
        for own, label in zip(members, self.groups.labels, strict=True):
            if not len(own) and variances is not None and common is not None:
                size = _STAND_IN * min(len(each) for each in members if len(each))
                found.append(replace(common, n_samples=size))
                continue
            if variances is None and len(own) < 1 + (
                not self.has_common_mean and not self.assume_centered
            ):
                raise ValueError(
                    f"{self._smallest(members)} A covariance needs at least 2. Merge groups, or "
                    "use a Fused coupling, under which one row is enough."
                )
            moments = self._estimate(table, own, variances, f"group {label!r}")
            if variances is None and moments.margins is not None and len(own) < _FEWEST_RANKED:
                raise ValueError(
                    f"{self._smallest(members)} covariance={self.covariance!r} needs at least "
                    f"{_FEWEST_RANKED}. Merge groups."
                )
            if self.has_common_mean and common is not None:
                moments = replace(
                    moments,
                    location=common.location,
                    categories=common.categories,
                    adjustment=common.adjustment,
                    method=common.method,
                )
            found.append(moments)
        return found

    def _estimate(
        self, table: Table, rows: Indices, variances: Floats | None, name: str
    ) -> Moments:
        is_transformed = table is not self.table and find_method(self.covariance).is_log_ratio
        options = (
            "empirical" if is_transformed else self.covariance,
            self.weights_of(rows),
            self.assume_centered or table is not self.table,
        )
        if variances is not None:
            return part_moments(table, rows, variances, *options, f"a fold's part of {name}")
        try:
            return estimate(replace(table.take(rows), is_part=False), *options)
        except ValueError as error:
            raise ValueError(f"In {name}: {error}") from error

    def _smallest(self, members: list[Indices]) -> str:
        count = len(members[k := int(np.argmin(list(map(len, members))))])
        kind = "" if self.weights is None else " of positive weight"
        return f"Group {self.groups.labels[k]!r} has {count} sample{'s' * (count != 1)}{kind}."


def needs_common_mean(centre: str, groups: Groups, is_fused: bool) -> bool:
    """Resolve `centre`. A row that is its own group's mean would say nothing."""
    check_choice("centre", centre, ("auto", "group", "common"))
    return centre == "common" or (
        centre == "auto" and is_fused and np.bincount(groups.codes).min() == 1
    )
