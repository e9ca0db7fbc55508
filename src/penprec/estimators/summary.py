"""A fitted model in a few lines of text."""

import re

import numpy as np

from penprec._utils.validation import describe_columns
from penprec.core import Network, Solution
from penprec.moments.effective import EffectiveSizes
from penprec.penalties import Log1pDiagonal
from penprec.typing import Floats, Mask, Names


class Summary(str):
    """Text that shows itself without quotes at a prompt."""

    __repr__ = str.__str__


def rounded_repr(value: object) -> str:
    """Return the repr, with long decimals cut to four significant figures."""
    return re.sub(r"\d+\.\d{6,}(e[-+]\d+)?", lambda found: f"{float(found[0]):.4g}", repr(value))


def describe_diagonal(solution: Solution, is_auto: bool, variances: Floats) -> str:
    """Name the diagonal penalty that was fitted. For "auto", say what it chose and why."""
    if not is_auto:
        return "unpenalised" if solution.diagonal is None else rounded_repr(solution.diagonal)
    if not isinstance(solution.diagonal, Log1pDiagonal):
        return 'unpenalised ("auto" found no need for a penalty)'
    variance = variances[0] if solution._penalty_scale is None else 1.0
    onset = np.ravel(solution.diagonal.scale)[0] * variance
    return f'log(1 + precision * variance / {onset:.3g}), added by "auto" to ensure a maximum'


def describe_samples(n_samples: float, effective: EffectiveSizes | None) -> str:
    """Give the sample size, and what it is worth to each pair if that is different."""
    text = f"{n_samples:,.1f}".removesuffix(".0")
    if effective is None or np.allclose(effective.range, n_samples, rtol=0.005):
        return text
    least, mean, most = (f"{size:,.0f}" for size in effective.range)
    return f"{text} (effective {mean}" + (")" if least == most else f"; {least} to {most} by pair)")


def describe_ordinal(ordinal: Mask, names: Names) -> str:
    """Say which columns were taken as ordinal, by naming the smaller group."""
    if ordinal.all() or not ordinal.any():
        return f"all {len(ordinal)} columns" if ordinal.any() else "no column"
    if ordinal.mean() > 0.5:
        return f"all but {describe_columns(np.flatnonzero(~ordinal), names)}"
    return describe_columns(np.flatnonzero(ordinal), names)


def set_out(title: str, facts: dict[str, str]) -> list[str]:
    """Return the lines of a title and of named facts."""
    width = max(map(len, facts))
    return [title, *(f"  {name:<{width}}  {fact}" for name, fact in facts.items())]


def summarise(title: str, facts: dict[str, str], network: Network, top: int) -> Summary:
    """Set out the facts of a fit, then its graph and its `top` strongest edges."""
    lines = set_out(title, facts | _graph_facts(network))
    strongest = network.keep_edges(slice(top))
    if strongest.n_edges:
        lines.append("Strongest partial correlations")
        rows = zip(strongest.partial_correlations, *network.labels[strongest.ends], strict=True)
        lines += [f"  {weight:+.3f}  {source} -- {target}" for weight, source, target in rows]
    return Summary("\n".join(lines))


def _graph_facts(network: Network) -> dict[str, str]:
    facts = {"Variables": f"{network.size:,}", "Edges": "none"}
    if network.n_edges:
        pairs = network.size * (network.size - 1) // 2
        positive = np.count_nonzero(network.partial_correlations > 0)
        sizes, degrees = np.bincount(network.components), network.degrees
        hubs = np.argsort(-degrees, kind="stable")[: min(3, np.count_nonzero(degrees))]
        facts["Edges"] = (
            f"{network.n_edges:,} of {pairs:,} possible "
            f"({positive:,} positive, {network.n_edges - positive:,} negative)"
        )
        facts["Components"] = (
            f"{len(sizes):,} (largest {sizes.max():,}, isolated {np.count_nonzero(sizes == 1):,})"
        )
        facts["Most edges"] = ", ".join(f"{network.labels[hub]} ({degrees[hub]})" for hub in hubs)
    return facts
