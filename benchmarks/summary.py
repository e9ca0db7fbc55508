"""Ratios to the fastest peer, and what they come to."""

import math
from collections.abc import Sequence
from statistics import geometric_mean
from typing import NamedTuple

from benchmarks.model import Contender, Row, Suite


class Ratio(NamedTuple):
    """A peer's time over ours. It is only a lower bound if that peer was stopped."""

    value: float
    is_bound: bool

    def __str__(self) -> str:
        return f"{'> ' if self.is_bound else ''}{self.value:.2f}"


def ours(suite: Suite) -> list[Contender]:
    return [contender for contender in suite.contenders if contender.role == "ours"]


def ratio(suite: Suite, row: Row, contender: Contender) -> Ratio | None:
    """Compare one of our contenders with the fastest peer, if both have a time."""
    own = row.outcomes[contender.name]
    peers = [row.outcomes[each.name] for each in suite.contenders if each.role == "peer"]
    timed = [peer for peer in peers if peer.seconds is not None]
    extra = row.outcomes[contender.also_does].seconds if contender.also_does else 0.0
    if own.status != "ok" or not timed or extra is None:
        return None
    fastest = min(timed, key=lambda peer: peer.seconds)
    return Ratio((fastest.seconds + extra) / own.seconds, fastest.status == "stopped")


def summarise(suite: Suite, rows: Sequence[Row]) -> list[str]:
    """Write one line for each of our contenders in each range of p."""
    lines = []
    for low, high in suite.bands:
        band = [row for row in rows if low <= row.case.p <= high]
        title = f"p ≤ {high}" if high < math.inf else f"p ≥ {low}" if low > 1 else "all cases"
        if band:
            lines += [
                f"{each.name}, {title}: {_describe(suite, band, each)}" for each in ours(suite)
            ]
    return lines


def _describe(suite: Suite, rows: Sequence[Row], contender: Contender) -> str:
    ratios = {row.case.name: found for row in rows if (found := ratio(suite, row, contender))}
    outcomes = {row.case.name: row.outcomes[contender.name] for row in rows}
    parts = [f"{len(ratios)} of {len(rows)} cases compared"]
    if ratios:
        worst = min(ratios, key=ratios.get)
        mean = Ratio(
            geometric_mean(each.value for each in ratios.values()),
            any(each.is_bound for each in ratios.values()),
        )
        parts.append(f"ratio to the fastest peer {mean} as a geometric mean")
        parts.append(f"minimum {ratios[worst]} ({worst})")
    finished = [outcome.measures for outcome in outcomes.values() if outcome.status == "ok"]
    for measure, unit in (("residual", ""), ("memory", " p × p matrices")):
        if values := [measures[measure] for measures in finished if measure in measures]:
            parts.append(f"largest {measure} {max(values):.3g}{unit}")
    if lost := [name for name, each in outcomes.items() if each.status in ("failed", "stopped")]:
        parts.append(f"**no answer on {', '.join(lost)}**")
    return "; ".join(parts) + "."
