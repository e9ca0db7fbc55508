"""Read a user's covariates into a matrix of regressors."""

from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple, Self

import narwhals.stable.v2 as nw
import numpy as np

from penprec._utils.groups import is_missing
from penprec._utils.labels import matching_order
from penprec._utils.validation import (
    check_unique,
    column_labels,
    column_names,
    describe_columns,
    is_frame,
)
from penprec.typing import Floats, Names

_MISSING_REMEDY = "Drop those rows, fill them in, or make missing a category of its own."
#: With more rows than this, a category for every other row is refused before its matrix is formed.
_MANY_LEVELS = 1000


class Design(NamedTuple):
    """How the covariates become regressors: a number as it is, and a category as indicators."""

    names: Names
    #: For each covariate, its categories as text, or None if it is numeric.
    levels: tuple[tuple[str, ...] | None, ...]
    #: Whether the covariates were given as the names of columns of X.
    is_in_rows: bool = False

    @classmethod
    def of(cls, Z: Any, is_in_rows: bool = False) -> Self:
        names, columns = _read_columns(Z)
        levels = (None if each.dtype == float else tuple(sorted(set(each))) for each in columns)
        return cls(names, tuple(levels), is_in_rows)

    def encode(self, Z: Any, n_rows: int) -> Floats:
        """Return the regressors of these rows."""
        names, columns = _read_columns(Z)
        if names and self.names:
            columns = [
                columns[k] for k in matching_order("covariates", names, self.names, "the fit")
            ]
        if len(columns) != len(self.levels):
            raise ValueError(
                f"covariates has {len(columns)} columns, but the fit had {len(self.levels)}."
            )
        if len(columns[0]) != n_rows:
            raise ValueError(
                f"covariates has {len(columns[0])} rows, but X has {n_rows}. Give one for "
                "each row of X."
            )
        parts = []
        for index, (column, levels) in enumerate(zip(columns, self.levels, strict=True)):
            name = describe_columns([index], self.names)
            if levels is None and column.dtype != float:
                raise ValueError(
                    f"covariates has categories in {name}, which was fitted as numbers."
                )
            if levels is None:
                parts.append(column[:, None])
                continue
            place = {level: k for k, level in enumerate(levels)}
            texts = list(map(_as_text, column.tolist()))
            if unknown := sorted(set(texts) - set(levels)):
                raise ValueError(
                    f"covariates has the category {unknown[0]!r} in {name}, which the fit did not "
                    "have, so its effect is unknown. Drop those rows, or refit with some of them."
                )
            if 2 * len(levels) > n_rows > _MANY_LEVELS and len(set(texts)) == len(levels):
                raise ValueError(
                    f"covariates has {len(levels)} categories in {name}, for {n_rows} rows. "
                    "If they "
                    "are numbers, convert them. If they identify rows, drop that column."
                )
            parts.append(
                np.array([place[each] for each in texts])[:, None] == np.arange(len(levels))
            )
        return np.hstack(parts, dtype=float)


def _as_text(label: Any) -> str:
    """Return a category's text, which is the same whether a file gave it as 2 or as 2.0."""
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def _read_columns(Z: Any) -> tuple[Names, list[np.ndarray]]:
    """Return the covariates' names, and each as floats or, if categorical, as text."""
    if hasattr(Z, "to_frame") and not is_frame(Z):
        Z = Z.to_frame()
    names = column_names(Z)
    check_unique(names, "covariates")
    if nw.dependencies.is_pandas_dataframe(Z):
        given = [(each.to_numpy(), each.dtype.name == "category") for _, each in Z.items()]
    elif is_frame(Z):
        kinds = nw.Categorical, nw.Enum
        given = [
            (each.to_numpy(), each.dtype in kinds) for each in nw.from_native(Z).iter_columns()
        ]
    else:
        array = np.asarray(Z) if hasattr(Z, "dtype") else np.array(Z, dtype=object)
        if array.ndim not in (1, 2):
            raise ValueError(
                "covariates must be a table with a row for each row of X, or names of X's columns, "
                f"not {type(Z).__name__} of shape {array.shape}."
            )
        is_categorical = getattr(getattr(Z, "dtype", None), "name", "") == "category"
        given = [(each, is_categorical) for each in array.reshape(len(array), -1).T]
    if not given:
        raise ValueError("covariates has no column. Pass None to adjust for nothing.")
    return names, [_read_column(*each, index, names) for index, each in enumerate(given)]


def _read_column(values: np.ndarray, is_categorical: bool, index: int, names: Names) -> np.ndarray:
    name = describe_columns([index], names)
    if values.dtype.kind in "mMc":
        raise ValueError(
            f"covariates has values of type {values.dtype} in {name}. Convert them to numbers for "
            "a trend, or to text for categories."
        )
    items = values.tolist() if values.dtype.kind not in "biuf" or is_categorical else []
    faults = np.flatnonzero(list(map(is_missing, items)) if items else ~np.isfinite(values))
    if len(faults):
        raise ValueError(
            f"covariates has {len(faults)} missing or infinite values in {name}, the first in the "
            f"row at position {faults[0]}. {_MISSING_REMEDY}"
        )
    if not is_categorical and all(isinstance(each, Real | Decimal) for each in items):
        return values.astype(float)
    return np.array(list(map(_as_text, items)), dtype=object)


def split_by_names(X: Any, covariates: Any) -> tuple[Any, Any] | None:
    """Return X's other columns and the named ones, if `covariates` is a name or a list of names."""
    is_listed = isinstance(covariates, list | tuple) or type(covariates).__name__ == "Index"
    names = [covariates] if isinstance(covariates, str) else list(covariates) if is_listed else []
    if not names or not all(isinstance(name, str) for name in names):
        return None
    labels = [str(each) for each in column_labels(X) or ()]
    if unknown := [name for name in names if name not in labels]:
        if is_listed and len(names) == len(X):  # It has one category for each row.
            return None
        hint = (
            "Pass X as a data frame, or the covariates' values."
            if not labels
            else "Check its spelling."
        )
        raise ValueError(f"covariates names {unknown[0]!r}, which is no column of X. {hint}")
    places = [
        [k for k, label in enumerate(labels) if (label in names) == side] for side in (False, True)
    ]
    if nw.dependencies.is_pandas_dataframe(X):
        return X.iloc[:, places[0]], X.iloc[:, places[1]]
    frame = nw.from_native(X)
    return frame[:, places[0]].to_native(), frame[:, places[1]].to_native()


def check_alignment(X: Any, Z: Any, name: str = "covariates") -> None:
    """Refuse pandas objects whose rows have different labels."""
    if not all(hasattr(getattr(each, "index", None), "equals") for each in (X, Z)):
        return
    if len(X.index) == len(Z.index) and not X.index.equals(Z.index):
        raise ValueError(
            f"The index of {name} differs from that of X, so their rows may not be aligned. Pass "
            f"{name}.loc[X.index] to match them by label, or {name}.set_axis(X.index) if they "
            "match by position, as lagged rows do."
        )
