"""What the plots share: colours, axes, legends and the reading of a model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from sklearn.utils.validation import check_is_fitted

from penprec._utils.labels import read_square
from penprec._utils.linalg import correlation
from penprec._utils.validation import check_covariance, column_names, describe_columns, is_frame
from penprec.core import Gaussian, Network, Solution, SparseSymmetric
from penprec.core.centrality import predictability
from penprec.core.gaussian import PARTIAL_CORRELATIONS
from penprec.exceptions import warn
from penprec.typing import Floats, Names

# Okabe and Ito's colours, which stay distinct under each kind of colour blindness.
POSITIVE, NEGATIVE = "#0072B2", "#D55E00"
PALETTE = (POSITIVE, NEGATIVE, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")

#: Keeps a name such as "$x$" from being typeset.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}

_LONGEST_LABEL = 28


def axes_or_new(ax: Axes | None, size: tuple[float, float]) -> Axes:
    """Return the user's axes, or those of a new figure of this size in inches."""
    if ax is None:
        return pyplot.subplots(figsize=size, layout="compressed")[1]
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be one matplotlib Axes, not {type(ax).__name__}.")
    return ax


def size_in_points(ax: Axes) -> tuple[float, float]:
    """Return the width and the height of the axes."""
    return ax.bbox.width * 72 / ax.figure.dpi, ax.bbox.height * 72 / ax.figure.dpi


def shortened(label: Any) -> str:
    """Cut the middle from a long name, since names tend to differ at either end."""
    text, half = str(label), _LONGEST_LABEL // 2
    return text if len(text) <= _LONGEST_LABEL else f"{text[: half - 1]}…{text[-half:]}"


def add_legend(ax: Axes, handles: Sequence[Artist], labels: Sequence[str], **options: Any) -> None:
    """Add a legend of plain text. matplotlib would drop a label that starts with "_"."""
    options.setdefault("frameon", False)
    legend = ax.legend(handles, ["-"] * len(labels), fontsize="small", **options)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **PLAIN)


def read_model(model: Any) -> tuple[SparseSymmetric, Names]:
    """Return the precision matrix of a fitted estimator or a solution, or the matrix given."""
    if hasattr(type(model), "precisions_"):
        raise TypeError("model has several groups. Use plot_groups, or pass one of its networks_.")
    if hasattr(model, "fit"):
        check_is_fitted(model)
        model = model.solution_ if hasattr(model, "solution_") else model.precision_
    if isinstance(model, Solution | Gaussian):
        return model.entries, model.names
    if np.ndim(model) != 2 or np.shape(model)[0] != np.shape(model)[1]:
        raise TypeError(
            "model must be a fitted estimator, a Solution, a Gaussian or a square precision "
            f"matrix, not this {type(model).__name__}."
        )
    matrix, names = check_covariance(model, "model")
    kind = getattr(model, "attrs", {}).get("matrix") or _guess_kind(model, matrix)
    if kind in ("covariance", "correlation"):
        matrix = np.linalg.inv(matrix)
        # Inverting leaves rounding errors where the precision had zeros.
        matrix[np.abs(correlation(matrix)) < 1e-8] = 0.0
    elif kind != "precision":
        matrix = -matrix
        np.fill_diagonal(matrix, 1.0)
    elif not matrix.diagonal().all():
        columns = describe_columns(np.flatnonzero(matrix.diagonal() == 0), names)
        raise ValueError(f"model has 0 on its diagonal in {columns}. Pass a precision matrix.")
    return SparseSymmetric.from_dense(matrix), names


def _guess_kind(given: Any, matrix: Floats) -> str:
    """Tell partial correlations, whose diagonal is 1 or as in qgraph 0, from a precision matrix."""
    if id(given) in PARTIAL_CORRELATIONS or (matrix.any() and not matrix.diagonal().any()):
        return "partial_correlation"
    if (matrix.diagonal() != 1).any() or np.count_nonzero(matrix) == len(matrix):
        return "precision"
    # A labelled one has most likely been written by `to_frame` and read back.
    kind = "partial_correlation" if is_frame(given) else "precision"
    warn(
        f"The matrix has 1 on its diagonal, and is drawn as a {kind.replace('_', ' ')} matrix, "
        "although the two kinds have opposite signs. To leave no doubt, pass partial correlations "
        "with 0 on the diagonal, or twice a precision matrix."
    )
    return kind


def read_network(model: Any, names: Any, as_weights: bool = False) -> Network:
    """Return the graph of anything that `read_model` takes, or of a matrix of edge weights."""
    if isinstance(model, Network):
        return model.renamed(names)
    if as_weights:
        labels = column_names(model)
        weights = read_square(model, len(model), labels, "model") * (1 - np.eye(len(model)))
        if not np.allclose(weights, weights.T):
            raise ValueError("model is not symmetric, but edges have no direction. Average it.")
        entries = SparseSymmetric.from_dense(np.eye(len(weights)) - weights)
        return Network.from_entries(entries, labels).renamed(names)
    entries, known = read_model(model)
    # A model knows its own graph: a posterior mean is dense, but its graph is not.
    owner = getattr(model, "gaussian", model)
    network = owner._network if hasattr(owner, "_network") else Network.from_entries(entries, known)
    return network.renamed(names)


def node_statistics(
    model: Any, network: Network, wanted: Sequence[str], communities: Any, what: str
) -> dict[str, Floats]:
    """Return some columns of `nodes()`, and compute no others that are costly."""
    paths = bool({"betweenness", "closeness"}.intersection(wanted))
    columns = network.statistics(network.read_communities(communities), paths=paths)
    law = getattr(model, "gaussian_", getattr(model, "gaussian", model))
    if "predictability" in wanted and isinstance(law, Gaussian):
        columns["predictability"] = predictability(law.entries)
    for name in wanted:
        if name not in columns:
            raise ValueError(
                f"{what} has the unknown statistic {name!r}. Use a column of nodes(). The bridge "
                "statistics need communities, and predictability needs a fitted model."
            )
    return {name: columns[name] for name in wanted}
