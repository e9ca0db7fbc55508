"""A validated table of observations. narwhals reads every kind of data frame but pandas's."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, NamedTuple, Self

import narwhals.stable.v2 as nw
import numpy as np

from penprec._utils.validation import (
    as_real_matrix,
    check_not_empty,
    check_unique,
    column_names,
    describe_columns,
    is_frame,
)
from penprec.moments.coding import find_ordinal
from penprec.moments.design import Design, check_alignment, split_by_names
from penprec.typing import Floats, Mask, Names

#: The labels of an ordered categorical column, lowest first, by the column's position.
Categories = dict[int, tuple[Any, ...]]


class _Column(NamedTuple):
    values: Any
    categories: tuple[Any, ...] | None = None
    unordered: bool = False


def read_frame(X: Any, names: Names) -> tuple[Floats, Categories]:
    """Return a frame's values, with NaN for a missing one, and its ordered categories."""
    if 0 in X.shape:
        return np.empty(X.shape), {}
    # pandas allows columns of any objects, which narwhals cannot convert.
    if not nw.dependencies.is_pandas_dataframe(X):
        columns = [_from_narwhals(series) for series in nw.from_native(X).iter_columns()]
    elif all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in set(X.dtypes)):
        return X.to_numpy(dtype=np.float64), {}
    else:
        columns = [_from_pandas(series) for _, series in X.items()]
    if unordered := [index for index, column in enumerate(columns) if column.unordered]:
        raise ValueError(
            f"X has categories without an order in {describe_columns(unordered, names)}. Give "
            "them one (ordered=True in pandas and Arrow, Enum in polars), encode them or drop them."
        )
    categories = {i: each.categories for i, each in enumerate(columns) if each.categories}
    return as_real_matrix(np.array([each.values for each in columns]).T, "X", names), categories


def is_chunked(X: Any) -> bool:
    """Tell whether this is a Dask array or frame."""
    return hasattr(type(X), "__dask_graph__") and hasattr(X, "to_delayed")


def level_values(categories: Sequence[Any]) -> Floats:
    """Return the number for each category: its label if those are rising numbers, else its rank."""
    if all(isinstance(label, Real) for label in categories) and (np.diff(categories) > 0).all():
        return np.array(categories, dtype=np.float64)
    return np.arange(len(categories), dtype=np.float64)


def plain_label(label: Any) -> Any:
    """Return a category as a number or as text, so that an interval or a date can be saved."""
    return label if isinstance(label, Real | str) else str(label)


def _categorical(codes: Any, categories: Sequence[Any], is_ordered: bool) -> _Column:
    """Read codes in which −1 marks a missing value."""
    values = np.append(level_values(categories), np.nan)[codes]
    return _Column(values, tuple(map(plain_label, categories)), not is_ordered)


def _from_pandas(series: Any) -> _Column:
    if series.dtype.name == "category":
        labels = series.cat.categories.tolist()
        return _categorical(series.cat.codes.to_numpy(), labels, series.cat.ordered)
    if series.dtype.kind in "biuf":
        return _Column(series.to_numpy(dtype=np.float64, na_value=np.nan))
    if series.dtype.kind == "c":
        return _Column(series.to_numpy())
    return _Column(np.where(series.isna(), np.nan, series.to_numpy(dtype=object)))


def _from_narwhals(series: nw.Series) -> _Column:
    if series.dtype.is_numeric() or series.dtype == nw.Boolean:
        return _Column(series.cast(nw.Float64).to_numpy())
    if series.dtype not in (nw.Enum, nw.Categorical):
        return _Column(np.fromiter(series.to_list(), object, len(series)))
    labels = series.cat.get_categories().to_list()
    places = {label: place for place, label in enumerate(labels)}
    codes = [places.get(label, -1) for label in series.to_list()]
    return _categorical(codes, labels, nw.is_ordered_categorical(series))


@dataclass(frozen=True, eq=False)
class Table:
    """Observations in rows, as `read_table` returns them.

    Attributes
    ----------
    values : ndarray of shape (n, p)
        The data in float64, with NaN where missing. It may be the user's memory: do not write.
    names : tuple of str or None
        The columns' names.
    ordinal : ndarray of shape (p,) or None
        Which columns are ordinal, if the method asks. Rows that are taken keep this.
    categories : dict
        The labels of each ordered categorical column, by the column's position.
    is_part : bool
        Whether these are only some of the rows, so that a pair without information is no news.
    covariates, design : ndarray of shape (n, q) and Design, or None
        The rows' regressors, and how they were made from the user's covariates.
    """

    values: Floats = field(repr=False)
    names: Names = None
    ordinal: Mask | None = field(default=None, repr=False)
    categories: Categories = field(default_factory=dict, repr=False)
    is_part: bool = field(default=False, repr=False)
    covariates: Floats | None = field(default=None, repr=False)
    design: Design | None = field(default=None, repr=False)

    @classmethod
    def read(cls, X: Any) -> Self:
        """Convert an array, a list of rows or a data frame. NaN and infinity are let through."""
        if isinstance(X, cls):
            return X
        if is_chunked(X):
            raise ValueError(
                "This needs all the rows at once, but X is a Dask collection. Only single fits, "
                "cross-validation and the criteria read it chunk by chunk. Pass X.compute(), or a "
                "sample that fits in memory."
            )
        names = column_names(X)
        check_unique(names, "X")
        values, categories = (
            read_frame(X, names) if is_frame(X) else (as_real_matrix(X, "X", names), {})
        )
        check_not_empty(values)
        return cls(values, names, None, categories)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def n_features(self) -> int:
        """The number of columns."""
        return self.values.shape[1]

    def take(self, rows: Any) -> Self:
        """Return some rows, given by indices, a mask or a slice."""
        covariates = None if self.covariates is None else self.covariates[rows]
        return replace(self, values=self.values[rows], covariates=covariates, is_part=True)

    def with_ordinal_found(self) -> Self:
        """Mark the ordered categorical columns, and those with few values."""
        declared = np.isin(np.arange(self.n_features), list(self.categories))
        values, ordinal = find_ordinal(self.values, declared, self.names)
        return replace(self, values=values, ordinal=ordinal)

    def arranged(self, order: list[int]) -> Self:
        """Return the columns in another order."""
        names = None if self.names is None else tuple(self.names[i] for i in order)
        ordinal = None if self.ordinal is None else self.ordinal[order]
        categories = {i: self.categories[j] for i, j in enumerate(order) if j in self.categories}
        return replace(
            self, values=self.values[:, order], names=names, ordinal=ordinal, categories=categories
        )

    def recoded(self, categories: Categories) -> Self:
        """Give each category the number that it had in another table."""
        changed = [i for i, own in self.categories.items() if categories.get(i, own) != own]
        if not changed:
            return self
        values = self.values.copy()
        for index in changed:
            own, known = self.categories[index], categories[index]
            numbers = dict(zip(known, level_values(known), strict=True))
            for category, number in zip(own, level_values(own), strict=True):
                rows = self.values[:, index] == number
                if category not in numbers and rows.any():
                    raise ValueError(
                        f"X has the category {category!r} in "
                        f"{describe_columns([index], self.names)}, which had only {list(known)} "
                        "when fitted. Give both tables the same categories."
                    )
                values[rows, index] = numbers.get(category, np.nan)
        return replace(self, values=values, categories=self.categories | categories)


def read_with_covariates(X: Any, covariates: Any, design: Design | None = None) -> Table:
    """Read rows with their covariates: afresh, or as the fit with this `design` read them."""
    if design is not None and covariates is None and design.is_in_rows and design.names:
        covariates = list(design.names) if set(design.names) <= set(column_names(X) or ()) else None
    if covariates is None:
        raise ValueError(
            "The model was fitted with covariates, so new rows need theirs too. Pass covariates=; "
            "in a pipeline or a search, ask for them with set_score_request(covariates=True)."
        )
    X, Z = (split := split_by_names(X, covariates)) or (X, covariates)
    check_alignment(X, Z)
    table, design = Table.read(X), design or Design.of(Z, split is not None)
    return replace(table, covariates=design.encode(Z, len(table)), design=design)
