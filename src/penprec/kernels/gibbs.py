"""Wang's (2012) column-wise Gibbs sampler, for priors that are scale mixtures of normals.

Given the prior precision of each entry and the rest of Θ, with inverse A, a column splits into
its off-diagonal part β and the Schur complement γ = θ_jj − βᵀAβ. They are independent: β is normal
and γ is Gamma. Any γ > 0 keeps Θ positive definite. The priors differ only in `_draw_scales`.
After each column, `_stretch` makes one more move, which the published sampler lacks.

Matrices are square and padded with zeros to a multiple of `LANES` above p. The column being drawn
keeps its place in them, as a row and column of zeros in A.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from penprec.kernels.compile import helper, kernel
from penprec.kernels.lanes import LANES, load, store, total, zero
from penprec.typing import Floats

NORMAL, LAPLACE, HORSESHOE, SPIKE_AND_SLAB = range(4)


class Target(NamedTuple):
    """The posterior det(Θ)^(dof/2) · exp(−tr(scatter·Θ)/2) · prior."""

    scatter: Floats
    dof: float
    family: int
    #: The scale of the prior on a pair, or the probability of the slab.
    level: float
    #: Whether that is only the centre of a hyperprior.
    learns: bool
    spike: float
    slab: float
    #: Multipliers of a normal or Laplace prior's log density, for the pairs below the diagonal.
    weights: Floats
    #: The prior on θ_jj is exp(−rate·θ_jj) · (offset + θ_jj)^power.
    rate: Floats
    power: Floats
    offset: Floats


class State(NamedTuple):
    """One chain's position and workspace."""

    theta: Floats
    sigma: Floats
    #: The precision of each entry's normal prior, given the latent scales.
    tightness: Floats
    #: For each pair, the horseshoe's 1/λ², or the sum of its probabilities of the slab so far.
    local: Floats
    #: One element: the current value of `Target.level`.
    level: Floats
    work: Floats
    #: Five padded vectors.
    vectors: Floats


@helper
def _dot(matrix: Floats, row: int, vector: Floats, start: int) -> float:
    """Multiply a row by a vector that is 0 before `start`."""
    width, sums = len(vector), zero(matrix)
    for column in range(start - start % LANES, width, LANES):
        sums = sums + load(matrix, row * width + column) * load(vector, column)
    return total(sums)


@kernel
def _factorise(work: Floats, p: int) -> bool:
    """Overwrite the upper triangle with U, where UᵀU is the matrix, and column p with U⁻ᵀ of it.

    Four rows at a time stay in registers while all earlier rows are taken from them.
    """
    width = len(work)
    for top in range(0, p, 4):
        first = top - top % LANES
        for column in range(first, width, LANES):
            at = top * width + column
            a, b = load(work, at), load(work, at + width)
            c, d = load(work, at + 2 * width), load(work, at + 3 * width)
            for k in range(top):
                earlier, left = load(work, k * width + column), np.uintp(top)
                a = a - earlier * work[k, left]
                b = b - earlier * work[k, left + np.uintp(1)]
                c = c - earlier * work[k, left + np.uintp(2)]
                d = d - earlier * work[k, left + np.uintp(3)]
            store(work, at, a)
            store(work, at + width, b)
            store(work, at + 2 * width, c)
            store(work, at + 3 * width, d)
        for row in range(top, min(top + 4, p)):
            pivot = work[row, row]
            for k in range(top, row):
                pivot -= work[k, row] ** 2
            if not 0 < pivot < math.inf:
                return False
            inverse_root = 1 / math.sqrt(pivot)
            for column in range(first, width, LANES):
                a = load(work, row * width + column)
                for k in range(top, row):
                    a = a - load(work, k * width + column) * work[k, row]
                store(work, row * width + column, a * inverse_root)
    return True


@kernel
def _back_substitute(factor: Floats, p: int, right: Floats, solution: Floats) -> None:
    for i in range(len(solution)):
        solution[i] = 0.0
    for i in range(p - 1, -1, -1):
        solution[i] = (right[i] - _dot(factor, i, solution, i + 1)) * (1 / factor[i, i])


@helper
def _add_outer(matrix: Floats, p: int, vector: Floats, weight: float) -> None:
    width = len(vector)
    for i in range(p):
        amount = weight * vector[i]
        for column in range(0, width, LANES):
            at = i * width + column
            store(matrix, at, load(matrix, at) + load(vector, column) * amount)


@helper
def _copy_scaled(source: Floats, p: int, scale: float, target: Floats) -> None:
    for at in range(0, p * len(source), LANES):
        store(target, at, load(source, at) * scale)


@kernel
def invert(state: State, p: int) -> bool:
    """Set Σ = Θ⁻¹ afresh, which clears any drift. Tell whether Θ is positive definite."""
    sigma, work, unit, column = state.sigma, state.work, state.vectors[0], state.vectors[1]
    _copy_scaled(state.theta, p, 1.0, work)
    if not _factorise(work, p):
        return False
    _copy_scaled(work, p, 0.0, sigma)
    for k in range(p):  # Σ sums the outer products of the columns of U⁻¹.
        for i in range(k + 1):
            unit[i] = i == k
        _back_substitute(work, k + 1, unit, column)
        _add_outer(sigma, k + 1, column, 1.0)
    return True


@kernel
def _solve_rest(state: State, p: int, j: int, beta: Floats) -> float:
    """Leave Aβ in the first vector, and return βᵀAβ.

    A comes from a subtraction that cancels where variables are nearly collinear. One step of
    refinement against Θ itself squares that error, which would otherwise swamp γ.
    """
    solution, residual = state.vectors[0], state.vectors[1]
    for i in range(p):
        solution[i] = _dot(state.sigma, i, beta, 0)
    for i in range(p):
        residual[i] = beta[i] - _dot(state.theta, i, solution, 0)
    residual[j] = form = 0.0
    for i in range(p):
        solution[i] += _dot(state.sigma, i, residual, 0)
        form += solution[i] * beta[i]
    return form


@helper
def _slice_column(
    state: State, p: int, j: int, schur: float, power: float, rng: Generator
) -> float:
    """Move β given γ under the extra factor θ_jj^power, and return βᵀAβ.

    This is elliptical slice sampling (Murray, Adams and MacKay, 2010) around the normal law.
    """
    right, beta = state.vectors[0], state.vectors[2]
    mean, noise = state.vectors[3], state.vectors[4]
    for i in range(p):
        right[i] = state.work[i, p]
    _back_substitute(state.work, p, right, mean)
    for i in range(p):
        noise[i] = beta[i] - mean[i]
    floor = state.theta[j, j] * math.exp(-rng.standard_exponential() / power)
    angle = 2 * math.pi * rng.random()
    low, high = angle - 2 * math.pi, angle
    while True:
        cosine, sine = math.cos(angle), math.sin(angle)
        for i in range(p):
            beta[i] = mean[i] + (state.theta[j, i] - mean[i]) * cosine + noise[i] * sine
        beta[j] = 0.0
        form = _solve_rest(state, p, j, beta)
        if schur + form >= floor or high - low < 1e-12:
            return form
        low, high = (angle, high) if angle < 0 else (low, angle)
        angle = low + (high - low) * rng.random()


@helper
def _move_schur(
    schur: float, form: float, shape: float, rate: float, power: float, rng: Generator
) -> float:
    """Take a Metropolis step on Gamma(shape, rate) · (γ + form)^power, from the nearest Gamma."""
    half = (shape + power - rate * form) / (2 * rate)
    root = math.sqrt(half**2 + shape * form / rate)
    mode = half + root if half > 0 else shape * form / rate / (root - half)
    extra = power * (mode / (mode + form)) ** 2
    near_rate = (shape + extra) / mode
    proposal = rng.standard_gamma(shape + extra) / near_rate
    gain = power * math.log((proposal + form) / (schur + form))
    gain -= extra * math.log(proposal / schur) + (rate - near_rate) * (proposal - schur)
    return proposal if gain > -rng.standard_exponential() else schur


@helper
def _draw_column(target: Target, state: State, j: int, rng: Generator) -> bool:
    theta, sigma, work, p = state.theta, state.sigma, state.work, len(target.rate)
    vector, beta = state.vectors[0], state.vectors[2]
    shape, power, schur = target.dof / 2 + 1, target.power[j], 1 / sigma[j, j]
    rate = target.scatter[j, j] / 2 + target.rate[j]
    if power < 0:  # A falling power is a Gamma mixture of exponentials.
        rate += rng.standard_gamma(-power) / (target.offset[j] + theta[j, j])

    for i in range(p):
        vector[i] = sigma[j, i]
    _add_outer(sigma, p, vector, -schur)
    for i in range(p):
        sigma[i, j] = sigma[j, i] = 0.0

    _copy_scaled(sigma, p, 2 * rate, work)
    for i in range(p):
        work[i, i] += state.tightness[j, i]
        work[i, p] = -target.scatter[j, i]
    work[j, j], work[j, p] = 1.0, 0.0
    if not _factorise(work, p):
        return False
    for i in range(p):
        vector[i] = work[i, p] + rng.standard_normal()
    vector[j] = 0.0
    _back_substitute(work, p, vector, beta)

    if power > 0:
        form = _slice_column(state, p, j, schur, power, rng)
        schur = _move_schur(schur, form, shape, rate, power, rng)
    else:
        form = _solve_rest(state, p, j, beta)
        schur = rng.standard_gamma(shape) / rate
    for i in range(p):
        theta[i, j] = theta[j, i] = beta[i]
    theta[j, j] = schur + form
    vector[j] = -1.0
    _add_outer(sigma, p, vector, 1 / schur)
    return True


@helper
def _stretch_gain(target: Target, state: State, step: float, slope: float, bend: float) -> float:
    """Return the rise in log density from adding step·vvᵀ, Jacobian included."""
    p, direction = len(target.rate), state.vectors[0]
    gain = (target.dof / 2 + p) * math.log1p(step) - step * (slope + step * bend)
    for i in range(p):
        if target.power[i]:
            change = step * direction[i] ** 2 / (target.offset[i] + state.theta[i, i])
            gain += target.power[i] * math.log1p(change)
    return gain


@helper
def _stretch(target: Target, state: State, j: int, rng: Generator) -> None:
    """Redraw variable j's residual variance, keeping its regression and the law of the rest.

    A column draw holds the other entries still, so alone it would take about θ_jj sweeps to move
    those of nearly collinear variables. This step adds a multiple of vvᵀ, where v = θ_j/√θ_jj, by
    slice sampling the log of the factor on θ_jj. In Σ it changes one entry.
    """
    p, direction, own = len(target.rate), state.vectors[0], state.theta[j, j]
    for i in range(p):
        direction[i] = state.theta[j, i] / math.sqrt(own)
    slope = bend = 0.0
    for i in range(p):
        scatter, tightness, theta = target.scatter[i], state.tightness[i], state.theta[i]
        linear = square = 0.0
        for k in range(p):
            linear += (scatter[k] + tightness[k] * theta[k]) * direction[k]
            square += tightness[k] * direction[k] * direction[k]
        slope += (linear / 2 + target.rate[i] * direction[i]) * direction[i]
        bend += square * direction[i] ** 2 / 4
    floor, width = -rng.standard_exponential(), 8 / math.sqrt(target.dof / 2 + p)
    low = -width * rng.random()
    high = low + width
    while True:
        log_factor = low + (high - low) * rng.random()
        step = math.expm1(log_factor)
        if not _stretch_gain(target, state, step, slope, bend) < floor:
            break
        low, high = (log_factor, high) if log_factor < 0 else (low, log_factor)
    for i in range(p):  # A weight of ±1 keeps Θ exactly symmetric.
        direction[i] *= math.sqrt(abs(step))
    _add_outer(state.theta, p, direction, math.copysign(1.0, step))
    state.sigma[j, j] -= step / (1 + step) / own


@helper
def _laplace_tightness(size: float, rate: float, rng: Generator) -> float:
    """Draw the inverse Gaussian precision behind a Laplace entry, in a form that allows size 0."""
    product, half = size * rate, rng.standard_normal() ** 2 / 2
    variance = product + half + math.sqrt(half * (2 * product + half))
    if rng.random() * (variance + product) > variance:
        variance = product**2 / variance
    return rate**2 / variance


@helper
def _draw_level(target: Target, state: State, rng: Generator) -> float:
    """Draw the scale of a normal, Laplace or horseshoe prior."""
    count, size, pair = 0, 0.0, 0
    for i in range(len(target.rate)):
        for j in range(i):
            weight = state.local[pair] if target.family == HORSESHOE else target.weights[pair]
            entry = abs(state.theta[i, j])
            size += weight * (entry if target.family == LAPLACE else entry**2 / 2)
            count += weight > 0
            pair += 1
    if target.family == LAPLACE:  # 1/scale is exponential a priori.
        return (target.level + size) / rng.standard_gamma(1.0 + count)
    if target.family == NORMAL:  # So is 1/scale².
        return math.sqrt((target.level**2 + size) / rng.standard_gamma(1 + count / 2))
    latent = rng.standard_exponential() / (target.level**-2 + state.level[0] ** -2)
    return math.sqrt((latent + size) / rng.standard_gamma((count + 1) / 2))


@helper
def _draw_scales(target: Target, state: State, rng: Generator) -> None:
    """Draw the prior precision of every pair, and the level if it is learnt."""
    family, local = target.family, state.local
    if target.learns and family != SPIKE_AND_SLAB:
        state.level[0] = _draw_level(target, state, rng)
    level, pair, in_slab = state.level[0], 0, 0
    spike_odds = (1 - level) / level * target.slab / target.spike
    gap = 1 / target.spike - 1 / target.slab
    for i in range(len(target.rate)):
        for j in range(i):
            size = abs(state.theta[i, j])
            if family == NORMAL:
                tightness = target.weights[pair] / level**2
            elif family == HORSESHOE:  # By Makalic and Schmidt's (2016) mixture for a half-Cauchy.
                latent = rng.standard_exponential() / (1 + local[pair])
                local[pair] = rng.standard_exponential() / (latent + (size / level) ** 2 / 2)
                tightness = local[pair] / level**2
            else:
                rate = target.weights[pair] / level
                if family == SPIKE_AND_SLAB:
                    chance = 1 / (1 + spike_odds * math.exp(-gap * size))
                    is_slab = rng.random() < chance
                    local[pair] += chance
                    in_slab += is_slab
                    rate = 1 / (target.slab if is_slab else target.spike)
                tightness = _laplace_tightness(size, rate, rng)
            state.tightness[i, j] = state.tightness[j, i] = tightness
            pair += 1
    if target.learns and family == SPIKE_AND_SLAB:  # Beta a priori, worth two pairs.
        slabs = rng.standard_gamma(2 * target.level + in_slab)
        spikes = rng.standard_gamma(2 * (1 - target.level) + (pair - in_slab))
        state.level[0] = max(slabs / (slabs + spikes), 1e-100)


@kernel
def advance(
    target: Target, state: State, first: int, last: int, draws: Floats, rng: Generator
) -> bool:
    """Draw the columns `first` to `last`, counted across sweeps. Tell whether all went well.

    Each finished sweep fills a row of `draws`: the diagonal, the pairs below it, and the level.
    """
    p, row = len(target.rate), 0
    for step in range(first, last):
        column = step % p
        if column == 0:
            _draw_scales(target, state, rng)
        if not _draw_column(target, state, column, rng):
            return False
        _stretch(target, state, column, rng)
        if column == p - 1:
            if not invert(state, p):
                return False
            at = p
            for i in range(p):
                draws[row, i] = state.theta[i, i]
                for j in range(i):
                    draws[row, at + j] = state.theta[i, j]
                at += i
            draws[row, at] = state.level[0]
            row += 1
    return True
