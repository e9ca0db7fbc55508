"""A projected Newton method in Θ, for any penalty.

Each step costs a factorisation, so the sweeps go first. Unlike them it never lowers the
objective, converges quadratically, and needs no kink at zero.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from penprec.kernels.certificate import gap_bound
from penprec.kernels.sandwich import add_sparse_product, row_products
from penprec.linalg import Entries, cholesky, product
from penprec.solvers.block import Block
from penprec.solvers.charges import slope_at_zero
from penprec.solvers.outcome import Outcome, Target
from penprec.typing import Floats, Mask

ENTERING_SIZE = 1e-100  # Gives a new edge its sign.
MAX_CG_STEPS = 250
MAX_PRODUCTS = 100_000  # Over all steps. A fit that needs more is crawling.
# The Hessian is factorised if it has few entries, or not too many once the steps prove slow.
FEW_ENTRIES, MANY_ENTRIES, QUICK_STEPS = 300, 2000, 10
MAX_FACE_CHANGES = 20


def _sandwich(outer: Floats, inner: Entries) -> Floats:
    """Return outer · inner · outer on the pattern of `inner`."""
    if len(inner.values) > inner.size**2 / 10:
        return inner.read(product(product(outer, inner.to_dense()), outer))
    half, result = np.zeros_like(outer), np.empty(len(inner.values))
    add_sparse_product(inner.pairs, inner.values, outer, half)
    row_products(inner.pairs, outer, np.ascontiguousarray(half.T), result)
    return result


class _Point:
    """A positive definite matrix and its optimality conditions."""

    def __init__(self, block: Block, entries: Entries, *, grow: bool) -> None:
        self.block, self.entries = block, entries
        self.products = 0  # With the Hessian here.
        self.precision, self.covariance = entries.to_dense(), entries.inverse()
        self.widths = block.widths(slope_at_zero(block.penalty))
        violations = self.covariance - block.S
        on_support = entries.read(violations) - block.gradient(entries)
        unit = np.outer(scale := block.scale(entries), scale)
        violations -= np.clip(violations, -self.widths[-1] * unit, self.widths[0] * unit)
        violations *= grow
        violations[tuple(entries.pairs)] = violations[tuple(entries.pairs[::-1])] = on_support
        self.violations = violations
        self.residual = float(np.abs(violations).max())

    def gap(self) -> float:
        error = product(self.precision, self.violations)
        return gap_bound(np.sqrt(abs(np.einsum("ij,ji->", error, error))))

    def working_set(self) -> Entries:
        """Return the entries and the zeros that most want to move."""
        entries = self.entries
        rows, columns = np.nonzero(np.tril((self.violations != 0) & (self.precision == 0)))
        wishes = self.violations[rows, columns]
        room = len(entries.values) if self.widths.any() else len(wishes)
        chosen = np.argsort(-np.abs(wishes))[:room]
        pairs = np.hstack([entries.pairs, [rows[chosen], columns[chosen]]])
        values = np.concatenate([entries.values, ENTERING_SIZE * np.sign(wishes[chosen])])
        return Entries(entries.size, pairs.astype(np.int32, order="C"), values)

    def kinks(self, working: Entries) -> Mask:
        """Mark the entries that must stop at zero."""
        kinked = np.broadcast_to(self.widths.any(axis=0), self.precision.shape)
        return kinked[tuple(working.pairs)] & (working.counts == 2)


class _Model:
    """The quadratic model of the objective on a working set."""

    def __init__(self, point: _Point, working: Entries, *, factorise: bool) -> None:
        self.point, self.working, self.counts = point, working, working.counts
        self.gradient = working.read(point.violations)
        self._penalty_hessian: Callable[[Floats], Floats] = point.block.hessian(working)
        # A stiff penalty holds an entry back, which the preconditioner should know.
        stiffness = np.maximum(self._penalty_hessian(self.counts - 1), 0) * (
            not point.block.partial
        )
        self._give = (1 + stiffness * working.diagonal[working.pairs].prod(axis=0) / 100) ** -0.5
        self._stiffness = stiffness
        self._exact = self._exact_preconditioner(self.counts > 0) if factorise else None

    def dot(self, first: Floats, second: Floats) -> float:
        return float(np.einsum("i,i,i->", self.counts, first, second))

    def value(self, step: Floats) -> float:
        return self.dot(step, self.gradient - self._images(step)[0] / 2)

    def maximise(self, start: Floats, free: Mask, accuracy: float) -> Floats:
        """Improve a step in its free entries, by conjugate gradients."""
        if self._exact and len(free) <= 2 * FEW_ENTRIES and not free.all():
            self._exact = self._exact_preconditioner(free)
        precondition = self._exact or self._complete_preconditioner
        step, residual = start.copy(), self.gradient * free
        if start.any():
            residual -= self._images(start)[0] * free
        direction, previous, enough = np.zeros_like(step), np.inf, 0.0
        for _ in range(MAX_CG_STEPS):
            guess = precondition(residual) * free
            size = self.dot(residual, guess)
            enough = enough or size * accuracy**2
            if not size > enough:
                break
            direction, previous = guess + direction * (size / previous), size
            image, convex_image = self._images(direction)
            curvature, length = self.dot(direction, image), self.dot(direction, convex_image)
            if not length > 0:
                break
            # Where the penalty cancels the curvature of log det, go as far as the model holds.
            reach = max(size / length, 1 / np.sqrt(length))
            if curvature <= size / reach:
                return step + reach * direction
            step += size / curvature * direction
            residual -= size / curvature * image * free
        return step

    def _complete_preconditioner(self, residual: Floats) -> Floats:
        """Apply Θ ⊗ Θ, which is the inverse Hessian of log det on the complete graph."""
        eased = self.working.with_values(residual * self._give)
        return _sandwich(self.point.precision, eased) * self._give

    def _exact_preconditioner(self, free: Mask) -> Callable[[Floats], Floats] | None:
        """Factorise the model's convex part on the free entries."""
        (rows, columns), halves = self.working.pairs[:, free], self.counts[free] / 2
        by_row, by_column = self.point.covariance[rows], self.point.covariance[columns]
        hessian = by_row[:, rows] * by_column[:, columns] + by_row[:, columns] * by_column[:, rows]
        np.fill_diagonal(hessian, hessian.diagonal() * (1 + 1e-14) + self._stiffness[free] / halves)
        if (factor := cholesky(hessian, overwrite=True)) is None:
            return None

        def precondition(residual: Floats) -> Floats:
            guess = np.zeros(len(free))
            guess[free] = lapack.dpotrs(factor, residual[free])[0] / halves
            return guess

        return precondition

    def _images(self, direction: Floats) -> tuple[Floats, Floats]:
        self.point.products += 1
        convex = _sandwich(self.point.covariance, self.working.with_values(direction))
        return convex + self._penalty_hessian(direction), convex


def _newton_step(model: _Model, kinks: Mask, accuracy: float) -> Floats:
    """Raise the model face by face, holding each kinked entry that reaches zero there."""
    values = model.working.values
    step, free = np.zeros(len(values)), np.ones(len(values), bool)
    for _ in range(MAX_FACE_CHANGES):
        direction = model.maximise(step, free, accuracy) - step
        with np.errstate(divide="ignore", invalid="ignore"):
            reach = np.where(
                kinks & free & (direction * values < 0), -(values + step) / direction, 2
            )
        if reach.min() >= 1:
            return step + direction
        to_beat = model.value(step)
        for length in (1.0, 0.25, 0.05, reach.min() + 1e-9):
            trial = np.where(reach <= length, -values, step + length * direction)
            if length <= reach.min() + 1e-9 or model.value(trial) > to_beat:
                break
        step, free = trial, free & (reach > length)
    return step


def _search_line(
    model: _Model, kinks: Mask, step: Floats, value: float
) -> tuple[float, Entries] | None:
    """Return the objective and the point at a length of `step` that gains enough, if any does."""
    working, best = model.working, None
    rounding = 1e-14 * np.abs(working.values).sum()
    entering = np.abs(working.values) == ENTERING_SIZE
    for length in 0.5 ** np.arange(25):
        values = working.values + length * step
        values[kinks & (values * working.values <= entering * ENTERING_SIZE**2)] = 0
        promised = model.dot(model.gradient, values - working.values)
        if not promised > 0:
            continue
        trial = working.with_values(values).pruned()
        trial_value = model.point.block.objective(trial)
        if best is not None and trial_value <= best[0]:
            break
        if trial_value >= value + 1e-4 * promised - rounding:
            best = trial_value, trial
            # A poor gain means an end near a singular matrix, which is slow to leave.
            if trial_value >= value + 0.4 * promised - rounding:
                break
    return best


def _advance(point: _Point, value: float, steps: int) -> tuple[float, Entries] | None:
    """Return a better objective with its point, if a line search finds one."""
    working, accuracy = point.working_set(), min(0.1, np.sqrt(point.residual))
    factorise = len(working.values) <= (FEW_ENTRIES if steps < QUICK_STEPS else MANY_ENTRIES)
    model, kinks = _Model(point, working, factorise=factorise), point.kinks(working)
    if found := _search_line(model, kinks, _newton_step(model, kinks, accuracy), value):
        return found
    uphill = model.gradient / point.covariance.diagonal()[working.pairs].prod(axis=0)
    return _search_line(model, kinks, uphill, value)


def newton(
    block: Block, start: Entries, target: Target, max_steps: int, *, grow: bool = True
) -> Outcome:
    """Ascend from `start`, or from the identity if that is better. `grow` admits new edges."""
    identity = Entries.from_diagonal(np.ones(block.size))
    value, entries = max(
        ((block.objective(each), each) for each in (identity, start)), key=lambda pair: pair[0]
    )
    steps = idle_steps = products = 0
    least_residual = np.inf
    while True:
        point = _Point(block, entries, grow=grow)
        if point.residual <= target.residual and (gap := point.gap()) <= target.gap:
            return Outcome(entries, point.residual, gap, steps, True)
        may_go_on = steps < max_steps and idle_steps < 5 and products < MAX_PRODUCTS
        advance = _advance(point, value, steps) if may_go_on else None
        products += point.products
        if advance is None:
            return Outcome(entries, point.residual, point.gap(), steps, False)
        idle = advance[0] - value < 1e-12 * block.size and point.residual > least_residual / 2
        least_residual, idle_steps = min(least_residual, point.residual), (idle_steps + 1) * idle
        (value, entries), steps = advance, steps + 1
