"""Read new rows as a fitted model read its own."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from penprec._utils.labels import matching_order, positions
from penprec._utils.validation import is_frame
from penprec.moments.design import Design
from penprec.moments.methods import check_values
from penprec.moments.table import Categories, Table, read_with_covariates
from penprec.typing import Names


def align(
    X: Any,
    covariates: Any,
    size: int,
    names: Names,
    categories: Categories,
    design: Design | None,
    on_mismatch: Callable[[Any], Any] | None = None,
) -> Table:
    """Return the rows with their columns, categories and covariates in the model's order."""
    if isinstance(X, Table) and X.categories is categories:
        return X  # It has been aligned already.
    if design is None and covariates is not None:
        raise ValueError(
            "The model was fitted without covariates. Refit with them, or leave them out."
        )
    is_read = design is None or getattr(X, "design", None) == design
    table = Table.read(X) if is_read else read_with_covariates(X, covariates, design)
    own = names or positions(size)
    given = table.names or (positions(table.n_features) if is_frame(X) else None)
    if given is not None and set(given) == set(own) and given != own:
        table = table.arranged(matching_order("X", given, own, "the fitted columns"))
    elif given != own:
        if on_mismatch is not None and design is None and table is not X:
            on_mismatch(X)
        if table.names and names:
            matching_order("X", table.names, names, "the fitted columns")
        if table.n_features != size:
            raise ValueError(f"X has {table.n_features} columns, but the model has {size}.")
    check_values(table, allow_nan=True)
    return replace(table.recoded(categories), names=names, categories=categories)
