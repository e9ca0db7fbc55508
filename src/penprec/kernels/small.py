"""The whole lasso on each small component, in one call: Python would cost more than the sweeps."""

import numpy as np

from penprec.kernels import sweep
from penprec.kernels.blocks import gather_block, order_by_component, place_entries
from penprec.kernels.certificate import certify, collect_entries, next_goal
from penprec.kernels.compile import helper, integer, kernel
from penprec.kernels.lanes import LANES, load, store
from penprec.kernels.rows import aligned_zeros, row_stride
from penprec.kernels.span import span
from penprec.typing import Floats, Indices

MAX_SWEEPS = 40
# Below a margin of this over the tolerance, float32 cannot prove convergence.
NOISE = 1e-6


@helper
def _gather_box(widths: Floats, variables: Indices, units: Floats, bounds: Floats) -> None:
    """Scale each pair's weight in float64, so that no units are out of range."""
    per_pair = np.uintp(widths.shape[1] > 1)
    for layer in span(0, len(bounds), 1):
        for a in span(0, len(variables), 1):
            given = widths[layer, np.uintp(variables[a]) * per_pair]
            row, factor = bounds[layer, a], units[a]
            for at in span(0, len(variables), LANES):
                store(row, at, load(units, at) * (factor * (1 if per_pair else given[0])))
            for b in span(0, len(variables) if per_pair else 0, 1):
                row[b] = given[np.uintp(variables[b])] * factor * units[b]


@kernel
def solve_components(
    S: Floats,
    widths: Floats,
    deviations: Floats,
    normaliser: Floats,
    tol: float,
    gap: float,
    max_sweeps: int,
    largest: int,
) -> tuple[Indices, Floats, Floats, float, float, int, Indices, Indices]:
    """Split a lasso, and solve each component that is small and that float32 can certify.

    It is one function because each further level of calls would compile the sweeps again.

    Each component may have the residual `tol`, and its share of `gap`. Returns the pairs, the
    values and the covariances of the precision matrix, in which the other variables are isolated;
    the residual, the gap and the sweeps; and the other variables in order, with the end of each
    component.
    """
    p = len(S)
    order, ends = order_by_component(S, widths, deviations)
    room, start = p, 0
    for component in span(0, len(ends), 1):
        size, start = ends[component] - start, ends[component]
        room += size * (size - 1) // 2 if size <= largest else 0
    found, numbers = np.empty((2, room), np.int32), np.empty(2 * room)
    values, covariances = numbers[:room], numbers[room:]
    for i in span(0, p, 1):
        found[0, i] = found[1, i] = i
        values[i], covariances[i] = normaliser[i] * normaliser[i], S[i, i]

    count, left, n_left, start = p, 0, 0, 0
    worst_residual, total_gap, most_sweeps = 0.0, 0.0, 1
    for component in span(0, len(ends), 1):
        variables, start = order[start : ends[component]], ends[component]
        size = len(variables)
        solved = size == 1
        if 1 < size <= largest:
            stride = row_stride(size)
            scales = np.zeros(2 * stride)
            own, units = scales[:stride], scales[stride:]
            for a in span(0, size, 1):
                own[a] = normaliser[variables[a]]
                units[a] = own[a] * deviations[variables[a]]
            matrices = aligned_zeros(2 + len(widths), stride, stride, np.float32)
            W, block, bounds = matrices[0], matrices[1], matrices[2:]
            gather_block(S, variables, own, block)
            _gather_box(widths, variables, units, bounds)
            state = aligned_zeros(1, sweep.VECTOR_ROWS + size, stride, np.float32)[0]
            vectors, coefficients = state[: sweep.VECTOR_ROWS], state[sweep.VECTOR_ROWS :]
            sweep.start_vectors(vectors)
            neighbours = np.zeros((size, stride + 1), np.uint32)
            progress = np.zeros(sweep.PROGRESS_SIZE)
            goal, status, own_gap, adapt = tol, sweep.REACHED, gap * size / p, size > 1
            while not solved and status == sweep.REACHED:
                status = sweep.ascend(
                    W, block, bounds, vectors, neighbours, coefficients, progress, goal,
                    min(max_sweeps, MAX_SWEEPS), adapt, NOISE / tol, 0.0,
                )  # fmt: skip
                if status != sweep.REACHED and status != sweep.AT_NOISE:
                    break
                pairs, entries = collect_entries(neighbours, coefficients, vectors)
                residual, its_gap, _ = certify(W, block, bounds, vectors, pairs, entries, size, 0.0)
                goal = next_goal(progress[sweep.FORECAST], residual, its_gap, (tol, own_gap))
                solved = residual <= tol and its_gap <= own_gap
                if solved:
                    count = place_entries(
                        pairs, entries, S, variables, own, variables,
                        found, values, covariances, count,
                    )  # fmt: skip
                    worst_residual, total_gap = max(worst_residual, residual), total_gap + its_gap
                    most_sweeps = max(most_sweeps, integer(progress[sweep.SWEEPS]))
        if not solved:
            for a in span(0, size, 1):
                order[left + a] = variables[a]
            left += size
            ends[n_left], n_left = left, n_left + 1

    pairs, numbers = np.empty((2, count), np.int32), np.empty(2 * count)
    for e in span(0, count, 1):
        pairs[0, e], pairs[1, e] = found[0, e], found[1, e]
        numbers[e], numbers[count + e] = values[e], covariances[e]
    return (
        pairs, numbers[:count], numbers[count:], worst_residual, total_gap, most_sweeps,
        order[:left], ends[:n_left],
    )  # fmt: skip
