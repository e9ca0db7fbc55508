"""The centred log-ratio transform, for counts or shares whose total means nothing."""

from dataclasses import replace

import numpy as np

from penprec._utils.validation import describe_columns
from penprec.moments.table import Table
from penprec.typing import Floats


def log_ratios(table: Table) -> Floats:
    """Return the logarithm of each part over its row's geometric mean.

    A row of counts gets 1 added, as in SpiecEasi. Any other row that has a zero gets its smallest
    positive part added, which for proportions of counts is usually one count.
    """
    values = table.values
    if len(negative := np.flatnonzero((values < 0).any(axis=0))):
        raise ValueError(
            f"X has negative values in {describe_columns(negative, table.names)}, but "
            'covariance="clr" needs counts or shares. If they are log-ratios already, use '
            'covariance="empirical".'
        )
    if len(empty := np.flatnonzero(~values.any(axis=1))):
        raise ValueError(
            f"X has only zeros in {len(empty)} of its rows, the first at position {empty[0]}. Such "
            "a row is no composition: drop it."
        )
    smallest = values.min(axis=1, where=values > 0, initial=np.inf) * ~values.all(axis=1)
    logs = np.log(values + np.where((values == np.rint(values)).all(axis=1), 1, smallest)[:, None])
    return logs - logs.mean(axis=1, keepdims=True)


def as_log_ratios(table: Table) -> Table:
    """Transform a table that is to be fitted."""
    values = log_ratios(table)
    if not table.is_part and len(absent := np.flatnonzero(~table.values.any(axis=0))):
        raise ValueError(
            f"X has only zeros in {describe_columns(absent, table.names)}, whose log-ratio would "
            "measure just the rows' totals. Drop such columns."
        )
    return replace(table, values=values)
