"""The state of dual block coordinate descent on one block, which the compiled sweeps advance."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, lsqr

from penprec._utils.linalg import cholesky, definite_log_determinant
from penprec._utils.progress import report_progress
from penprec.core import Result, SparseSymmetric
from penprec.kernels.blocks import gather_block
from penprec.kernels.glasso import certificate, sweep
from penprec.kernels.glasso.certificate import collect_entries, next_goal
from penprec.kernels.simd.layout import aligned_zeros, row_stride
from penprec.kernels.simd.vector import LANES
from penprec.solvers.block import Block, Tolerance
from penprec.typing import Floats

#: The neighbours that each column has room for at first.
FIRST_CAPACITY = 96
#: Up to this size, one inverse costs less than going on in float64.
CHEAP_INVERSE = 1500
#: ADMM usually converges within 500p³ + 10⁹ multiplications.
ADMM_WORK = 500, 1e9
#: Below this Rayleigh quotient of W, rounding errors could hide a loss of definiteness.
LEAST_MARGIN = {np.dtype(np.float32): 2e-4, np.dtype(np.float64): 1e-14}
#: A start needs this many times that margin, to leave the sweeps some room.
_HEADROOM = 10
#: Weights and squared units up to this keep their products within float32's range. The elastic net
#: squares them again, and so has the second limit.
_SINGLE_RANGE, _SINGLE_RANGE_SQUARED = 1e20, 1e8
#: The change that is assumed before a first sweep, which sets its inner accuracy. A given start is
#: usually nearer the solution than the last fit of a path.
_CHANGE_ON_A_PATH, _CHANGE_FROM_A_START = 0.1, 0.01
#: Less shrinkage than this is lost in rounding. The trust region starts at the second figure times
#: the shrinkage, so that it does not bind at once.
_LEAST_SHRINKAGE, _FLOOR_OF_SHRINKAGE = 1e-12, 0.1
#: With fewer edges than this for each variable, Θ is quicker to factorise than W.
_SPARSE_EDGES = 2
#: With a mean Schur complement below this, the variables share strong factors.
_STRONG_FACTORS = 0.7
#: Polishing restarts LSQR from a freshly computed error, since its own drifts on so ill-conditioned
#: a system. Each round ends at this relative residual, or after so many steps.
_POLISH_ROUNDS, _POLISH_TOL, _POLISH_STEPS = 3, 1e-6, 100


class DualDescent:
    """A positive definite W, its dual bounds, and each column's coefficients.

    Sweeps run in float32, at twice the speed, until its rounding errors get in the way.
    """

    def __init__(
        self,
        block: Block,
        slope: float,
        start: SparseSymmetric | None = None,
        l2_ratio: float = 0.0,
    ) -> None:
        """Pose the penalty whose slope at x is `slope` · (1 + `l2_ratio` · x)."""
        self.block, self.l2_ratio = block, l2_ratio
        self.work_limit = np.inf
        self._replaced: Floats | None = None
        #: Whether to stop as soon as S proves to be far from definite.
        self.is_trial = False
        self.size = size = block.size
        self.stride = row_stride(size)
        capacity = min(self.stride, FIRST_CAPACITY)
        dtype = np.float32 if self._suits_float32(slope) else np.float64
        self.neighbours = np.zeros((size, capacity + 1), np.uint32)
        self.coefficients: Floats = np.zeros((size, capacity), dtype)
        self.progress = np.zeros(sweep.PROGRESS_SIZE)
        self.vectors: Floats = np.empty((sweep.VECTOR_ROWS, self.stride), dtype)
        sweep.start_vectors(self.vectors)
        if not block.partial:
            self.vectors[sweep.SCALE, :size] = block.units
        self._load(dtype)
        self.set_weights(slope)
        if start is not None:
            self._start_at(start)

    def _suits_float32(self, slope: float) -> bool:
        """Tell whether the products of the weights and the units stay within its range."""
        in_range = float(self.block.units @ self.block.units) < (
            _SINGLE_RANGE_SQUARED if self.l2_ratio else _SINGLE_RANGE
        )
        return in_range and (slope == 0 or 1 / _SINGLE_RANGE < slope < _SINGLE_RANGE)

    def _load(self, dtype: type) -> None:
        matrices = aligned_zeros(2, self.stride, self.stride, dtype)
        self.W, self.S = matrices[0], matrices[1]
        gather_block(*self.block.source, self.block.normaliser, self.S)

    def set_weights(self, slope: float, *, per_pair: bool = False) -> None:
        """Pose the lasso with this slope. `per_pair` makes room to reweight single entries."""
        self._slope = None if per_pair else slope
        self._store_bounds(self.block.l1_weights(slope), per_pair)

    def set_pair_weights(self, l1_weights: Floats) -> None:
        """Pose the lasso with these weights, in the layers of `Block.l1_weights`."""
        self._slope = None
        self._store_bounds(l1_weights, per_pair=False)

    def replace_covariance(self, S: Floats, change: float) -> None:
        """Keep W, but go on with this S, which differs from the last by about `change`."""
        self._replaced = self.S[: self.size, : self.size] = S
        self.vectors[sweep.VARIANCE, : self.size] = S.diagonal()
        self.progress[[sweep.CHANGE, sweep.STALLS, sweep.LAST_TOTAL]] = change, -1, 0

    def _store_bounds(self, l1_weights: Floats, per_pair: bool) -> None:
        rows = self.size if per_pair else l1_weights.shape[1]
        self.bounds = np.zeros((len(l1_weights), rows, self.stride), self.W.dtype)
        if l1_weights.size > 1:
            with np.errstate(over="ignore"):  # A weight beyond float32 is as good as infinite.
                l1_weights = l1_weights.astype(self.W.dtype)
        self.bounds[:, :, : self.size] = l1_weights

    def continue_with(self, block: Block) -> None:
        """Keep W, but pose the lasso of another block on the same variables, with its own S."""
        old, self.block = self.block, block
        if not self._suits_float32(block.threshold):
            self.use_double_precision()
        if block.moments is not old.moments or not np.array_equal(block.normaliser, old.normaliser):
            gather_block(*block.source, block.normaliser, self.S)
        elif block.threshold < old.threshold and block.moments.is_semidefinite:
            move_towards(self.W, self.S, block.threshold / old.threshold)
        self.vectors[sweep.SCALE, : self.size] = block.units
        self.set_weights(block.threshold)
        self.progress[sweep.CHANGE], self.progress[sweep.STALLS] = _CHANGE_ON_A_PATH, -1

    def _start_at(self, entries: SparseSymmetric) -> None:
        squares = entries.diagonal**2 + entries.sum_over_edges(entries.edge_values**2)
        margins = entries.diagonal / squares
        if margins.min() < _HEADROOM * LEAST_MARGIN[self.W.dtype]:
            self.use_double_precision()
        self.W[: self.size, : self.size] = entries.inverse()
        self.vectors[sweep.SCHUR, : self.size] = 1 / entries.diagonal
        self.vectors[sweep.MARGIN, : self.size] = margins
        self.vectors[sweep.DAMPED, : self.size] = entries.diagonal
        self.vectors[sweep.FLOOR, : self.size] = np.minimum(
            sweep.FIRST_FLOOR, sweep.FLOOR_SHARE * margins
        )
        matrix = entries.with_values(entries.values * (entries.counts - 1)).to_sparse()
        matrix.eliminate_zeros()
        degrees = np.diff(matrix.indptr)
        while degrees.max() > self.coefficients.shape[1]:
            self._grow_capacity()
        rows = np.repeat(np.arange(self.size), degrees)
        places = np.arange(matrix.nnz) - matrix.indptr[rows]
        self.neighbours[rows, places], self.neighbours[:, -1] = matrix.indices, degrees
        self.coefficients[rows, places] = -matrix.data / entries.diagonal[rows]
        self.progress[sweep.SWEEPS], self.progress[sweep.CHANGE] = 1, _CHANGE_FROM_A_START

    def _start_from_shrinkage(self) -> None:
        """Restart from S shrunk towards its diagonal, if that is definite."""
        self.progress[sweep.RESTARTED] = 1
        scale = self.vectors[sweep.SCALE, : self.size].min()
        least = self.bounds[:, :, : self.size]
        least = least.min(where=least > 0, initial=np.inf)
        shrinkage = min(float(least * scale**2), 0.5)
        if shrinkage < _HEADROOM * LEAST_MARGIN[self.W.dtype]:
            self.use_double_precision()
        shrunk = self.S[: self.size, : self.size] * np.float64(1 - shrinkage)
        np.fill_diagonal(shrunk, 1 - shrinkage / 2)
        if shrinkage < _LEAST_SHRINKAGE or cholesky(shrunk, overwrite=True) is None:
            return
        W = self.W[: self.size, : self.size]
        np.multiply(self.S[: self.size, : self.size], 1 - shrinkage, out=W)
        np.fill_diagonal(W, 1)
        self.neighbours[:, -1] = 0
        self.vectors[sweep.MARGIN] = shrinkage
        self.vectors[sweep.FLOOR] = min(sweep.FIRST_FLOOR, _FLOOR_OF_SHRINKAGE * shrinkage)
        self.progress[:] = 0
        self.progress[sweep.SWEEPS] = self.progress[sweep.CHANGE] = 1

    def use_double_precision(self) -> bool:
        """Switch to float64, and say whether that was still possible."""
        if self.W.dtype == np.float64:
            return False
        single = self.W.copy()
        del self.W, self.S  # Frees their shared buffer first.
        self._load(np.float64)
        self.W[:] = single
        self.coefficients = self.coefficients.astype(np.float64)
        self.vectors = self.vectors.astype(np.float64)
        if self._replaced is not None:
            self.replace_covariance(self._replaced, self.progress[sweep.CHANGE])
        if not self.block.partial:
            self.vectors[sweep.SCALE, : self.size] = self.block.units
        if self._slope is None:
            self.bounds = self.bounds.astype(np.float64)
        else:
            self.set_weights(self._slope)
        return True

    def _grow_capacity(self) -> None:
        old = self.coefficients.shape[1]
        capacity = min(-(-3 * old // (2 * LANES)) * LANES, self.stride)
        neighbours = np.zeros((self.size, capacity + 1), np.uint32)
        coefficients = np.zeros((self.size, capacity), self.W.dtype)
        neighbours[:, :old], neighbours[:, -1] = self.neighbours[:, :-1], self.neighbours[:, -1]
        coefficients[:, :old] = self.coefficients
        self.neighbours, self.coefficients = neighbours, coefficients

    @property
    def n_sweeps(self) -> int:
        return int(self.progress[sweep.SWEEPS])

    def run(self, goal: float, last_sweep: int, *, adapt: bool = True) -> int:
        """Sweep until the estimated error is below `goal`, and return the kernel's status."""
        while True:
            status = sweep.run_sweeps(
                self.W, self.S, self.bounds, self.vectors, self.neighbours, self.coefficients,
                self.progress, goal, last_sweep, adapt, LEAST_MARGIN[self.W.dtype], self.l2_ratio,
            )  # fmt: skip
            report_progress("sweep {}, change {:.0e}", self.n_sweeps, self.progress[sweep.CHANGE])
            if status == sweep.WORKING_SET_FULL:
                self._grow_capacity()
            elif status == sweep.INFEASIBLE_START:
                self._start_from_shrinkage()
            elif status == sweep.SINGULAR and self.use_double_precision():
                continue
            elif status != sweep.PAUSED or self.progress[sweep.WORK] > self.work_limit:
                return status
            elif self.is_trial and self.progress[sweep.RESTARTED]:
                return sweep.SINGULAR

    def precision(self) -> SparseSymmetric:
        """Return the current precision matrix."""
        pairs, values = collect_entries(self.neighbours, self.coefficients, self.vectors)
        return SparseSymmetric(self.size, pairs, values)

    def _averaged(self, entries: SparseSymmetric) -> SparseSymmetric:
        """Give each edge the mean of its two columns' values, rather than the later one's.

        A column's errors cancel along a strong factor, where W would magnify them, and so do those
        of the mean. The later value is the better one only while the sweeps still make progress.
        """
        schur = self.vectors[sweep.SCHUR, : self.size]
        if not len(entries.edge_values) or schur.mean() > _STRONG_FACTORS:
            return entries
        degrees = self.neighbours[:, -1]
        is_used = np.arange(self.coefficients.shape[1]) < degrees[:, None]
        stored = self.coefficients[is_used], self.neighbours[:, :-1][is_used]
        columns = sparse.csr_array((*stored, np.append(0, degrees.cumsum())), (self.size,) * 2)
        later, earlier = entries.edges
        others = -columns[earlier, later] * entries.diagonal[earlier]
        return entries.with_values(np.append(entries.diagonal, (entries.edge_values + others) / 2))

    def check(
        self, entries: SparseSymmetric, tolerance: Tolerance, status: int
    ) -> tuple[Result, bool]:
        """Certify an estimate after `run` gave this status; say too if sweeps can do better."""
        at_precision_limit, change = status == sweep.PRECISION_LIMIT, self.progress[sweep.CHANGE]
        if tolerance.rough_for and change <= tolerance.residual and status != sweep.SINGULAR:
            is_scored = tolerance.rough_for == "likelihood"
            if (log_det := self._log_determinant(entries) if is_scored else None) != -np.inf:
                return Result(entries, change, np.inf, 0, True, log_determinant=log_det), False
        result = self.certify(
            entries, tolerance, invert=at_precision_limit and self.size <= CHEAP_INVERSE
        )
        if result.converged or status == sweep.SINGULAR:
            return result, False
        if not at_precision_limit or self.use_double_precision():
            return result, True
        entries = _polished(entries, self.W[: self.size, : self.size])
        return self.certify(entries, tolerance, invert=True), False

    def _log_determinant(self, entries: SparseSymmetric) -> float:
        """Return log det Θ of a rough estimate: if it is dense, to the first order about W⁻¹.

        W converges first and is always definite, whereas Θ's errors along a strong factor would
        spoil the higher orders.
        """
        is_sparse = len(entries.edge_values) < _SPARSE_EDGES * self.size
        if is_sparse and (exact := entries.log_determinant()) > -np.inf:
            return exact
        W = self.W[: self.size, : self.size]
        return entries.inner(entries.read(W)) - self.size - definite_log_determinant(W.copy())

    def certify(self, entries: SparseSymmetric, tolerance: Tolerance, *, invert: bool) -> Result:
        """Bound the residual and the gap of the lasso as now posed.

        The bound on the residual is cautious. If only it fails, `invert` computes the real one.
        """
        problem = self.S, self.bounds, self.vectors, entries.pairs, entries.values, self.size
        residual, gap, _ = certificate.certify(self.W, *problem, self.l2_ratio, tolerance.residual)
        if invert and gap <= tolerance.gap and residual > tolerance.residual:
            padding = (0, self.stride - self.size)
            inverse = np.pad(entries.inverse().astype(self.W.dtype, copy=False), padding)
            residual = certificate.certify(inverse, *problem, self.l2_ratio, np.inf)[2]
            residual += float(np.finfo(inverse.dtype).eps)
        converged = residual <= tolerance.residual and gap <= tolerance.gap
        return Result(entries, residual, gap, 0, converged)

    @property
    def is_slow(self) -> bool:
        """Whether the last `solve` used up its work."""
        return bool(self.progress[sweep.WORK] > self.work_limit)

    def solve(self, tolerance: Tolerance, max_sweeps: int, patience: float = 1.0) -> Result:
        """Sweep until the tolerance is proved to be met, or sweeps can do no more.

        The lasso also stops after `patience` times the work in which ADMM usually converges.
        """
        goal, first = certificate.FIRST_GOAL * tolerance.residual, self.n_sweeps
        allowed = (
            np.inf if self.l2_ratio else patience * (ADMM_WORK[0] * self.size**3 + ADMM_WORK[1])
        )
        self.work_limit = self.progress[sweep.WORK] + allowed
        while True:
            status = self.run(np.inf if tolerance.rough_for else goal, first + max_sweeps)
            # One sweep leaves the columns at odds with each other, however little it changes.
            is_early = self.n_sweeps < first + 2 or self.progress[sweep.CHANGE] > tolerance.residual
            if tolerance.rough_for and is_early and status == sweep.GOAL_MET:
                continue
            entries = self.precision()
            if not (is_early or tolerance.rough_for):
                entries = self._averaged(entries)
            result, can_improve = self.check(entries, tolerance, status)
            if not can_improve or self.is_slow or self.n_sweeps >= first + max_sweeps:
                return result._replace(n_iter=self.n_sweeps - first, methods=("glasso",))
            goal = next_goal(
                self.progress[sweep.ERROR_ESTIMATE], result.residual, result.gap, tolerance[:2]
            )


def move_towards(W: Floats, S: Floats, ratio: float) -> None:
    """Keep W dual feasible when all the weights fall to `ratio` times their size, in place.

    It stays definite if S is semidefinite. An infeasible W can take a hundred times as long.
    """
    W -= S
    W *= ratio
    W += S


def _polished(entries: SparseSymmetric, W: Floats) -> SparseSymmetric:
    """Return the matrix on the same pattern that comes closest to ΘW = I.

    Columns are estimated one by one, with errors near ε‖Θ‖² that cancel within a column but
    not once the matrix is made symmetric. Least squares removes those that W magnifies first.
    """
    shares = entries.counts / 2

    def times_covariance(values: Floats) -> Floats:
        return (entries.with_values(values).to_sparse() @ W).ravel()

    def adjoint(flat: Floats) -> Floats:
        product = flat.reshape(W.shape) @ W
        return entries.read(product + product.T) * shares

    operator = LinearOperator((W.size, len(shares)), times_covariance, adjoint, dtype=float)
    values = entries.values
    for _ in range(_POLISH_ROUNDS):
        error = np.eye(len(W)).ravel() - times_covariance(values)
        step = lsqr(operator, error, atol=0, btol=_POLISH_TOL, conlim=0, iter_lim=_POLISH_STEPS)
        values = values + step[0]
    return entries.with_values(values)
