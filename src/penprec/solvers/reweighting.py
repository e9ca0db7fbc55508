"""Local linear approximation: sweeps of a lasso whose weights follow the penalty's slopes."""

import math

import numpy as np

from penprec.kernels import sweep
from penprec.kernels.tangent import follow_slopes
from penprec.linalg import Entries
from penprec.solvers.ascent import Ascent
from penprec.solvers.charges import slope_at_zero
from penprec.solvers.outcome import Outcome, Target

# Sweeps between two looks at the true objective, each of which costs a factorisation.
REVIEW_EVERY = 100
# Below this gain between reviews, Newton's method finishes sooner.
SLOW_GAIN = 1e-5


class Reweighting:
    """Keeps the box of an `Ascent` near the tangent of the penalty at its estimate.

    One sweep follows each damped step of the weights. That is not monotone, so the objective is
    reviewed: after a fall the steps become cautious, and after a second one the best point so
    far is returned, unconverged.
    """

    def __init__(self, ascent: Ascent, entries: Entries, weight: float | None = None) -> None:
        """Start from `entries`, which solve the lasso with this `weight`, if they solve one."""
        self.ascent, self.block = ascent, ascent.block
        slope = slope_at_zero(self.block.penalty)
        ascent.set_box(slope, per_pair=True)
        ascent.progress[sweep.OVERSHOOT] = 0
        self._at_zero = np.array(self.block.widths(slope))
        self._velocity = np.zeros((ascent.size, ascent.size), np.float32)
        self._pairs = entries.pairs
        if weight is None:
            self._step(entries, math.inf)
        elif weight != slope:
            terms = self.block.edge_terms(entries)
            slopes = np.broadcast_to(terms.multipliers * weight, (2, len(terms.sizes))).copy()
            self._move_weights(entries, slopes, terms.units, math.inf)

    def _move_weights(
        self, entries: Entries, slopes: np.ndarray, units: np.ndarray, boldness: float
    ) -> float:
        old_pairs, self._pairs = self._pairs, entries.pairs
        return follow_slopes(
            self.ascent.bounds, self._velocity, self._at_zero, entries.pairs, entries.values,
            slopes, units, old_pairs, boldness,
        )  # fmt: skip

    def _step(self, entries: Entries, boldness: float) -> float:
        """Move the box towards the tangent at `entries`; return how far from it the box was."""
        block, vectors = self.block, self.ascent.vectors[:, : entries.size]
        terms = block.edge_terms(entries)
        slopes = np.array([block.edge_slopes(terms), block.edge_slopes(terms, 0.9)])
        pace = min(0.7 * boldness, 1.0)
        distance = 0.0
        if block.partial or block.diagonal is not None:
            variances = block.variances + block.diagonal_slopes(entries, terms, slopes[0])
            shift = variances - vectors[sweep.VARIANCE]
            vectors[sweep.VARIANCE] += pace * shift
            distance = np.abs(shift).max()
        if block.partial:
            vectors[sweep.SCALE] += pace * (block.scale(entries) - vectors[sweep.SCALE])
        vectors[sweep.FLOOR] = 0.5 * vectors[sweep.MARGIN]
        return max(distance, self._move_weights(entries, slopes, terms.units, boldness))

    def solve(self, target: Target, max_sweeps: int, best: Entries, best_value: float) -> Outcome:
        """Seek a stationary point that is no worse than `best`, whose objective is given."""
        ascent, goal, boldness = self.ascent, target.residual, 1.0
        least_value, status, sweeps = best_value, sweep.REACHED, 0
        while sweeps < max_sweeps and status != sweep.SINGULAR:
            entries = ascent.entries()
            error = max(self._step(entries, boldness), ascent.progress[sweep.CHANGE])
            if error < goal or status == sweep.AT_NOISE:
                self._step(entries, math.inf)
                residual, gap = ascent.certify(entries)
                shortfall = target.shortfall(residual, gap)
                if shortfall <= 1:
                    if self._falls_short(entries, least_value):
                        break
                    return Outcome(entries, residual, gap, sweeps, True)
                goal = error * 0.8 / min(shortfall, 10)
                if status == sweep.AT_NOISE and not ascent.use_double_precision():
                    break
            if sweeps % REVIEW_EVERY == REVIEW_EVERY - 1:
                value = self.block.objective(entries)
                gain = value - best_value
                if gain > 0:
                    best, best_value = entries, value
                if 0 < gain < SLOW_GAIN or (not gain > 0 and boldness < 1):
                    break
                boldness = boldness if gain > 0 else 0.4
            ascent.progress[sweep.CHANGE] = error  # The sweep's inner accuracy follows it.
            status = ascent.run(0.0, ascent.n_sweeps + 1, adapt=False)
            sweeps += 1
        entries = ascent.entries()
        last = entries if self.block.objective(entries) > best_value else best
        return Outcome(last, math.inf, math.inf, sweeps, False)

    def _falls_short(self, entries: Entries, value: float) -> bool:
        return value > -math.inf and self.block.objective(entries) < value - 1e-6 * entries.size
