"""Columns of pandas and polars data frames as numbers, without importing either library."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from penprec.typing import Floats, Names
from penprec.validation import as_real_matrix, describe_columns

#: The labels of an ordered categorical column, lowest first, by the column's position.
Categories = dict[int, tuple[Any, ...]]


class _Column(NamedTuple):
    values: Any
    categories: tuple[Any, ...] | None = None
    unordered: bool = False


def is_frame(X: Any) -> bool:
    """Tell whether X is a pandas or polars data frame."""
    return (hasattr(X, "iloc") and X.ndim == 2) or hasattr(X, "get_columns")


def read_frame(X: Any, names: Names) -> tuple[Floats, Categories]:
    """Return a frame's values, with NaN for a missing one, and its ordered categories."""
    is_pandas = hasattr(X, "iloc")
    if 0 in X.shape:
        return np.empty(X.shape), {}
    if is_pandas and all(_is_plain(dtype) for dtype in set(X.dtypes)):
        return X.to_numpy(dtype=np.float64), {}
    if is_pandas:
        columns = [_from_pandas(series) for _, series in X.items()]
    else:
        columns = [_from_polars(series) for series in X.get_columns()]
    if unordered := [index for index, column in enumerate(columns) if column.unordered]:
        raise ValueError(
            f"X has categories without an order in {describe_columns(unordered, names)}. Give "
            "them one (ordered=True in pandas, Enum in polars), encode them or drop them."
        )
    categories = {i: each.categories for i, each in enumerate(columns) if each.categories}
    return as_real_matrix(np.array([each.values for each in columns]).T, "X", names), categories


def level_values(categories: Sequence[Any]) -> Floats:
    """Return the number for each category: its label if those are rising numbers, else its rank."""
    if all(isinstance(label, Real) for label in categories) and (np.diff(categories) > 0).all():
        return np.array(categories, dtype=np.float64)
    return np.arange(len(categories), dtype=np.float64)


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _categorical(codes: Any, categories: Sequence[Any]) -> _Column:
    """Read codes in which −1 marks a missing value."""
    return _Column(np.append(level_values(categories), np.nan)[codes], tuple(categories))


def _from_pandas(series: Any) -> _Column:
    if series.dtype.name == "category":
        column = _categorical(series.cat.codes.to_numpy(), series.cat.categories.tolist())
        return column._replace(unordered=not series.cat.ordered)
    if series.dtype.kind in "biuf":
        return _Column(series.to_numpy(dtype=np.float64, na_value=np.nan))
    if series.dtype.kind == "c":
        return _Column(series.to_numpy())
    return _Column(np.where(series.isna(), np.nan, series.to_numpy(dtype=object)))


def _from_polars(series: Any) -> _Column:
    kind = type(series.dtype).__name__
    if kind == "Enum":
        codes = series.to_physical().cast(int).fill_null(-1).to_numpy()
        return _categorical(codes, list(series.dtype.categories))
    if series.dtype.is_numeric() or kind in ("Boolean", "Null"):
        return _Column(series.cast(float).to_numpy())
    return _Column(np.fromiter(series, object, len(series)), unordered=kind == "Categorical")
