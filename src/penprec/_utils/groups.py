"""Read the label that puts each row in a group."""

import re
from itertools import pairwise
from typing import Any, NamedTuple, Self

import narwhals.stable.v2 as nw
import numpy as np

from penprec.typing import Indices


class Groups(NamedTuple):
    """Each row's group, as a position among the `labels`."""

    codes: Indices
    labels: tuple[Any, ...]

    @classmethod
    def read(cls, y: Any, n_rows: int, what: str = "y", *, in_time: bool = False) -> Self:
        """Number the labels in sorted order, or in that of an ordered categorical.

        With `in_time`, the order matters, so text is sorted by the numbers in it.
        """
        if isinstance(y, cls):
            return y
        if y is None:
            raise ValueError(
                f"This requires {what} to be passed, but the target {what} is None. "
                "Give each row's group."
            )
        values = read_labels(y, n_rows, what)
        distinct, declared = dict.fromkeys(values), declared_order(y)
        try:
            labels = [each for each in declared if each in distinct] or sorted(distinct)
        except TypeError:
            raise ValueError(
                f"{what} mixes labels of different types, such as text and numbers. Use one type."
            ) from None
        if in_time and not declared and isinstance(labels[0], str):
            labels = _in_time_order(values, list(distinct))
        position = {label: place for place, label in enumerate(labels)}
        return cls(np.array([position[each] for each in values]), tuple(labels))

    def require_several(self, remedy: str) -> Self:
        if len(self.labels) < 2:
            raise ValueError(
                f"y has only 1 class, {self.labels[0]!r}, but it needs at least 2. {remedy}"
            )
        return self

    def rows(self) -> list[Indices]:
        """Return the rows of each group."""
        ends = np.bincount(self.codes, minlength=len(self.labels)).cumsum()
        return np.split(np.argsort(self.codes, kind="stable"), ends[:-1])


def read_labels(y: Any, n_rows: int, what: str) -> list[Any]:
    """Return one Python value for each row. None may be missing."""
    array = np.asarray(y.to_list() if hasattr(y, "to_list") else y, dtype=_dtype_of(y))
    if array.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"{what} needs one label for each of the {n_rows} rows, but its shape is {array.shape}."
        )
    values = array.ravel().tolist()
    if missing := [each for each in set(values) if is_missing(each)]:
        rows = [row for row, each in enumerate(values) if is_missing(each)]
        raise ValueError(
            f"{what} has a missing label ({missing[0]}) in {len(rows)} of its rows, the first at "
            f"position {rows[0]}. Drop those rows, or give them a label of their own."
        )
    return values


def _dtype_of(y: Any) -> Any:
    # As objects, NumPy's finest dates would become integers.
    is_date = isinstance(y, np.ndarray) and y.dtype.kind == "M"
    return "datetime64[us]" if is_date else object


def is_missing(label: Any) -> bool:
    return not isinstance(label, str) and str(label) in ("None", "nan", "NaT", "<NA>")


def declared_order(y: Any) -> list[Any]:
    """Return the categories of an ordered categorical, or else nothing."""
    if getattr(dtype := getattr(y, "dtype", None), "ordered", False):
        return dtype.categories.tolist()  # type: ignore[union-attr]
    if (
        nw.dependencies.is_polars_series(y)
        and (series := nw.from_native(y, series_only=True)).dtype == nw.Enum
    ):
        return series.cat.get_categories().to_list()
    return []


def natural_key(text: str) -> list[Any]:
    """Return a key by which "t2" sorts before "t10"."""
    return [int(part) if k % 2 else part for k, part in enumerate(re.split(r"(\d+)", text))]


def _in_time_order(values: list[str], as_seen: list[str]) -> list[str]:
    labels = sorted(as_seen, key=natural_key)
    n_runs = 1 + sum(a != b for a, b in pairwise(values))
    if n_runs == len(labels) and as_seen not in (labels, labels[::-1]):
        raise ValueError(
            f"The rows run through the groups in the order {as_seen}, but their labels sort as "
            f"{labels}, so the chain is ambiguous. Pass y as numbers or as an ordered categorical, "
            "or list the links."
        )
    return labels
