"""Local linear approximation: sweeps of a lasso whose weights follow the penalty's slopes."""

import math

import numpy as np

from penprec.kernels import sweep
from penprec.kernels.certificate import next_goal
from penprec.kernels.tangent import follow_slopes
from penprec.linalg import Entries
from penprec.solvers.ascent import Ascent
from penprec.solvers.charges import slope_at_zero
from penprec.solvers.outcome import Outcome, Target

# Sweeps between two looks at the true objective, each of which costs a factorisation.
REVIEW_EVERY = 100
# Below this gain a variable between reviews, Newton's method finishes sooner.
SLOW_GAIN = 3e-6
# So it does after this many multiplications, which only dense and ill-conditioned sweeps reach.
WORK_PER_CUBE, LEAST_WORK = 5000, 3e10
MAX_FALLS = 4
LARGEST_CHANGE = 1.5


class Reweighting:
    """Keeps the box of an `Ascent` near the tangent of the penalty at its estimate.

    At first one sweep follows each damped step of the weights. That is quick but not monotone,
    so the objective is reviewed. After a fall each lasso is solved properly, which makes the
    steps monotone, and the more accurately the more falls there have been.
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
            self._step(entries, damped=False)
        elif weight != slope:
            terms = self.block.edge_terms(entries)
            slopes = np.broadcast_to(terms.multipliers * weight, (2, len(terms.sizes))).copy()
            self._move_weights(entries, slopes, terms.units, damped=False)

    def _move_weights(
        self, entries: Entries, slopes: np.ndarray, units: np.ndarray, *, damped: bool
    ) -> float:
        old_pairs, self._pairs = self._pairs, entries.pairs
        return follow_slopes(
            self.ascent.bounds, self._velocity, self._at_zero, entries.pairs, entries.values,
            slopes, units, old_pairs, damped,
        )  # fmt: skip

    def _step(self, entries: Entries, *, damped: bool) -> float:
        """Move the box towards the tangent at `entries`; return how far from it the box was."""
        block, vectors = self.block, self.ascent.vectors[:, : entries.size]
        terms = block.edge_terms(entries)
        slopes = terms.multipliers * block.penalty.derivative(terms.probes.ravel()).reshape(2, -1)
        pace = 0.7 if damped else 1.0
        distance = 0.0
        if block.partial or block.diagonal is not None:
            variances = block.variances + block.diagonal_slopes(entries, terms, slopes[0])
            shift = variances - vectors[sweep.VARIANCE]
            vectors[sweep.VARIANCE] += pace * shift
            distance = np.abs(shift * entries.diagonal).max()
        if block.partial:
            vectors[sweep.SCALE] += pace * (block.scale(entries) - vectors[sweep.SCALE])
        vectors[sweep.FLOOR] = 0.5 * vectors[sweep.MARGIN]
        return max(distance, self._move_weights(entries, slopes, terms.units, damped=damped))

    def solve(self, target: Target, max_sweeps: int, best: Entries, best_value: float) -> Outcome:
        """Seek a stationary point that is no worse than `best`, whose objective is given."""
        ascent, goal, least_value = self.ascent, target.residual, best_value
        penalty = self.block.penalty
        first, status, falls, review_at = ascent.n_sweeps, sweep.REACHED, 0, REVIEW_EVERY
        # Only then is a full step safe: otherwise the tangent does not lie above the penalty.
        majorises = not self.block.partial and (penalty.is_linear or not penalty.is_convex)
        while (sweeps := ascent.n_sweeps - first) < max_sweeps and status != sweep.SINGULAR:
            entries = ascent.entries()
            distance = self._step(entries, damped=not (falls and majorises))
            error = max(distance, ascent.progress[sweep.CHANGE])
            if error < goal or (status == sweep.AT_NOISE and distance < 10 * goal):
                self._step(entries, damped=False)
                outcome, can_improve = ascent.judge(entries, target, status)
                if outcome.entries is not entries:  # Polished, so the slopes have moved.
                    self._step(outcome.entries, damped=False)
                    outcome = ascent.certified(outcome.entries, target, invert=True)
                if outcome.converged and self._falls_short(outcome.entries, least_value):
                    break
                if not can_improve:
                    return outcome.after(sweeps)
                goal = max(next_goal(error, outcome.residual, outcome.gap, target), 0.08 * error)
            if ascent.progress[sweep.WORK] > WORK_PER_CUBE * entries.size**3 + LEAST_WORK:
                break
            if sweeps >= review_at:
                review_at = sweeps + REVIEW_EVERY
                value = self.block.objective(entries)
                if (gain := value - best_value) > 0:
                    best, best_value = entries, value
                falls += not gain > 0
                if 0 < gain < SLOW_GAIN * entries.size or falls > MAX_FALLS:
                    break
                if falls:
                    ascent.use_double_precision()
            ascent.progress[sweep.CHANGE] = error  # The sweep's inner accuracy follows it.
            allowed = min(1 + 20 * falls, max_sweeps - sweeps)
            inner_goal = min(distance, 1) * 0.1**falls
            status = ascent.run(inner_goal, ascent.n_sweeps + allowed, adapt=falls > 0)
            if status == sweep.OUT_OF_SWEEPS and ascent.progress[sweep.CHANGE] > LARGEST_CHANGE:
                # An estimate from so far behind the box would mislead the next step.
                last_sweep = min(ascent.n_sweeps + 30, first + max_sweeps)
                status = ascent.run(LARGEST_CHANGE, last_sweep, adapt=False)
        entries = ascent.entries()
        last = entries if self.block.objective(entries) > best_value else best
        return Outcome(last, math.inf, math.inf, sweeps, False)

    def _falls_short(self, entries: Entries, value: float) -> bool:
        return value > -math.inf and self.block.objective(entries) < value - 1e-6 * entries.size
