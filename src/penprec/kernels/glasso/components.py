"""The whole lasso on each small component, in one call: Python would cost more than the sweeps."""

import numpy as np

from penprec.kernels.blocks import gather_block, place_entries
from penprec.kernels.compile import helper, integer, kernel
from penprec.kernels.glasso import sweep
from penprec.kernels.glasso.certificate import FIRST_GOAL, certify, collect_entries, next_goal
from penprec.kernels.simd.layout import row_stride
from penprec.kernels.simd.span import span
from penprec.kernels.simd.vector import LANES, load, store
from penprec.typing import Floats, Indices

#: A component that needs more sweeps is left to the solver in Python, which has other methods.
MAX_SWEEPS = 40
#: float32 cannot prove convergence if a Rayleigh quotient of W is below this / tol.
FLOAT32_LIMIT = 1e-6


@helper
def _gather_bounds(l1_weights: Floats, variables: Indices, units: Floats, bounds: Floats) -> None:
    """Scale each pair's weight in float64, so that no units are out of range."""
    per_pair = l1_weights.shape[1] > 1
    for layer in span(0, len(bounds), 1):
        for a in span(0, len(variables), 1):
            given = l1_weights[layer, variables[a] * per_pair]
            row, factor = bounds[layer, a], units[a]
            for at in span(0, len(variables), LANES):
                store(row, at, load(units, at) * (factor * (1 if per_pair else given[0])))
            for b in span(0, len(variables) if per_pair else 0, 1):
                row[b] = given[variables[b]] * factor * units[b]


@kernel
def solve_components(
    S: Floats,
    order: Indices,
    ends: Indices,
    l1_weights: Floats,
    penalty_scale: Floats,
    normaliser: Floats,
    tol: float,
    gap: float,
    max_sweeps: int,
    largest: int,
) -> tuple[Indices, Floats, float, float, int, float, Indices, Indices]:
    """Solve each component of a lasso that is small and that float32 can certify.

    `order` and `ends` come from `order_by_component`, and are overwritten.

    Each component may have the residual `tol`, and its share of `gap`. Returns the pairs and the
    values of the precision matrix, in which the other variables are isolated; the residual, the
    gap, the sweeps and tr(SΘ); and the other variables in order, with the end of each component.
    """
    p = len(S)
    room, start = p, 0
    for component in span(0, len(ends), 1):
        size, start = ends[component] - start, ends[component]
        room += size * (size - 1) // 2 if size <= largest else 0
    found, values = np.empty((2, room), np.int32), np.empty(room)
    for i in span(0, p, 1):
        found[0, i] = found[1, i] = i
        values[i] = normaliser[i] * normaliser[i]

    count, left, n_left, start = p, 0, 0, 0
    worst_residual, total_gap, most_sweeps, trace = 0.0, 0.0, 1, 0.0
    for component in span(0, len(ends), 1):
        variables, start = order[start : ends[component]], ends[component]
        size = len(variables)
        solved = size == 1
        if solved:
            trace += values[variables[0]] * S[variables[0], variables[0]]
        if 1 < size <= largest:
            stride = row_stride(size)
            scales = np.zeros(2 * stride)
            own, units = scales[:stride], scales[stride:]
            for a in span(0, size, 1):
                own[a] = normaliser[variables[a]]
                units[a] = own[a] * penalty_scale[variables[a]]
            matrices = np.zeros((2 + len(l1_weights), stride, stride), np.float32)
            W, block, bounds = matrices[0], matrices[1], matrices[2:]
            gather_block(S, variables, own, block)
            _gather_bounds(l1_weights, variables, units, bounds)
            state = np.zeros((sweep.VECTOR_ROWS + size, stride), np.float32)
            vectors, coefficients = state[: sweep.VECTOR_ROWS], state[sweep.VECTOR_ROWS :]
            sweep.start_vectors(vectors)
            neighbours = np.zeros((size, stride + 1), np.uint32)
            progress = np.zeros(sweep.PROGRESS_SIZE)
            goal = FIRST_GOAL * tol
            status = sweep.GOAL_MET
            own_gap = gap * size / p
            adapt = size > 1  # Always true, but a literal would compile the sweeps again.
            while not solved and status == sweep.GOAL_MET:
                status = sweep.run_sweeps(
                    W, block, bounds, vectors, neighbours, coefficients, progress, goal,
                    min(max_sweeps, MAX_SWEEPS), adapt, FLOAT32_LIMIT / tol, 0.0,
                )  # fmt: skip
                if status != sweep.GOAL_MET and status != sweep.PRECISION_LIMIT:
                    break
                pairs, entries = collect_entries(neighbours, coefficients, vectors)
                residual, its_gap, _ = certify(
                    W, block, bounds, vectors, pairs, entries, size, 0.0, tol
                )
                goal = next_goal(progress[sweep.ERROR_ESTIMATE], residual, its_gap, (tol, own_gap))
                solved = residual <= tol and its_gap <= own_gap
                if solved:
                    count, its_trace = place_entries(
                        pairs, entries, S, variables, own, variables, found, values, count
                    )
                    trace += its_trace
                    worst_residual, total_gap = max(worst_residual, residual), total_gap + its_gap
                    most_sweeps = max(most_sweeps, integer(progress[sweep.SWEEPS]))
        if not solved:
            for a in span(0, size, 1):
                order[left + a] = variables[a]
            left += size
            ends[n_left], n_left = left, n_left + 1

    pairs, kept = np.empty((2, count), np.int32), np.empty(count)
    for e in span(0, count, 1):
        pairs[0, e], pairs[1, e], kept[e] = found[0, e], found[1, e], values[e]
    return pairs, kept, worst_residual, total_gap, most_sweeps, trace, order[:left], ends[:n_left]
