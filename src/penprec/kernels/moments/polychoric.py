"""Two-step maximum-likelihood correlations of ordinal variables (Olsson 1979; Olsson et al. 1982).

Both searches are over the angle asin ρ, in which the bivariate normal distribution function has
a bounded derivative.
"""

import math

import numpy as np

from penprec.kernels.compile import helper, kernel
from penprec.typing import Floats, Indices

_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(8)
_TAIL_NODES, _TAIL_WEIGHTS = np.polynomial.laguerre.laggauss(12)
#: The largest angle. At π/2 itself the density is singular.
_WIDEST = math.pi / 2 - 1e-4
#: A search ends at a step below the first figure, or after as many steps as the second.
_TOLERANCE, _MAX_STEPS = 1e-9, 100
#: A cell's probability is a difference of four larger values, so it loses its digits below this.
_SMALL_PROBABILITY = 1e-9
#: A panel of the quadrature spans this share of its distance from ±π/2, where the integrand is
#: singular.
_PANEL = 0.3


@helper
def _normal_cdf(x: float) -> float:
    return math.erfc(-x / math.sqrt(2)) / 2


@helper
def _density(h: float, k: float, sine: float, spread: float) -> float:
    """The derivative of Φ₂(h, k) in the angle, where `spread` is 1 / (2 cos²)."""
    return math.exp(-((h - sine * k) ** 2) * spread - k * k / 2) / (2 * math.pi)


@helper
def _add_densities(h: Floats, k: Floats, angle: float, factor: float, corners: Floats) -> None:
    sine, spread = math.sin(angle), 0.5 / math.cos(angle) ** 2
    for a in range(1, len(h)):
        for b in range(1, len(k)):
            corners[a, b] += factor * _density(h[a], k[b], sine, spread)


@helper
def _advance(h: Floats, k: Floats, start: float, end: float, corners: Floats) -> None:
    """Carry Φ₂ at the cells' corners to another angle, in panels that narrow towards ±π/2."""
    while start != end:
        reach = _PANEL * (math.pi / 2 - abs(start))
        stop = min(max(end, start - reach), start + reach)
        half = (stop - start) / 2
        for node in range(len(_NODES)):
            angle = start + half * (1 + _NODES[node])
            _add_densities(h, k, angle, half * _NODE_WEIGHTS[node], corners)
        start = stop


@helper
def _clear(cells: Floats, rows: int, columns: int) -> None:
    for a in range(rows):
        for b in range(columns):
            cells[a, b] = 0.0


@helper
def _cell(corners: Floats, a: int, b: int) -> float:
    return (corners[a + 1, b + 1] - corners[a, b + 1]) - (corners[a + 1, b] - corners[a, b])


@helper
def _bound(thresholds: Floats, level: int) -> float:
    return thresholds[level] if level < len(thresholds) else np.inf


@helper
def _tail_score(h: Floats, k: Floats, a: int, b: int, angle: float, otherwise: float) -> float:
    """The score of a cell far off the ridge, as an outlier's is when the correlation is high.

    Its probability vanishes at the nearer of ±π/2, so it is integrated from there: in 1 / cos²,
    the density at each corner decays exponentially, which suits Gauss–Laguerre quadrature.
    """
    sign = math.copysign(1.0, angle)
    near, far = sign * k[b], sign * _bound(k, b + 1)
    gap = max(h[a] - max(near, far), min(near, far) - _bound(h, a + 1))
    start = 1 / math.cos(angle) ** 2
    if gap <= 0 or gap * gap * (start - 1) < 4:
        return otherwise
    density = probability = 0.0
    for corner in range(4):
        x, y = _bound(h, a + corner // 2), far if corner % 2 else near
        if math.isfinite(x) and math.isfinite(y):
            rate = (x - y) ** 2 / 2
            size = math.exp((gap * gap / 2 - rate) * start) * (1 if corner % 3 else -1)
            density += size * math.exp(-x * y / (1 + abs(math.sin(angle))))
            for node in range(len(_TAIL_NODES)):
                u = start + _TAIL_NODES[node] / rate
                rest = math.exp(-x * y / (1 + math.sqrt(1 - 1 / u))) / (2 * u * math.sqrt(u - 1))
                probability += size * rest * _TAIL_WEIGHTS[node] / rate
    return -sign * density / probability if probability != 0 else otherwise


@helper
def _table_slope(
    table: Floats, h: Floats, k: Floats, angle: float, corners: Floats, slopes: Floats
) -> tuple[float, float]:
    """Return the log likelihood's derivative, and the sum of squared scores."""
    _clear(slopes, len(h) + 1, len(k) + 1)
    _add_densities(h, k, angle, 1.0, slopes)
    slope = information = 0.0
    for a in range(len(h)):
        for b in range(len(k)):
            if table[a, b] > 0:
                probability = _cell(corners, a, b)
                score = _cell(slopes, a, b) / max(probability, 1e-16)
                if probability < _SMALL_PROBABILITY:
                    score = _tail_score(h, k, a, b, angle, score)
                slope += table[a, b] * score
                information += table[a, b] * score * score
    return slope, information


@helper
def _next_angle(search: Floats, angle: float, slope: float, information: float) -> float:
    """Take a secant step, or bisect. `search` holds the bracket, the last angle and its slope."""
    if slope == 0:
        return angle
    search[0 if slope > 0 else 1] = angle
    curvature = (search[3] - slope) / (angle - search[2])
    search[2], search[3] = angle, slope
    proposal = angle + slope / (curvature if 0 < curvature < np.inf else information)
    return proposal if search[0] <= proposal <= search[1] else (search[0] + search[1]) / 2


@helper
def _begin(search: Floats) -> None:
    search[0], search[1], search[2], search[3] = -_WIDEST, _WIDEST, np.nan, np.nan


@helper
def _is_one_to_one(table: Floats, rows: int, columns: int) -> bool:
    """Whether a table with no discordant pair has at most one cell in each row and column."""
    last_row = last_column = -1
    for a in range(rows):
        for b in range(columns):
            if table[a, b] > 0:
                if a == last_row or b == last_column:
                    return False
                last_row, last_column = a, b
    return True


@helper
def _has_pair(table: Floats, rows: int, columns: int, rising: bool) -> bool:
    """Whether some two observations are concordant (`rising`), or else discordant."""
    least = columns
    for a in range(rows):
        earlier = least
        for step in range(columns):
            if table[a, step if rising else columns - 1 - step] > 0:
                if step > earlier:
                    return True
                least = min(least, step)
    return False


@helper
def _expected(table: Floats, rows: int, columns: int, row: int, column: int) -> float:
    """A cell's count under independence."""
    across = down = total = 0.0
    for a in range(rows):
        for b in range(columns):
            total += table[a, b]
            across += table[a, b] * (a == row)
            down += table[a, b] * (b == column)
    return across * down / total


@helper
def _gather_moves(table: Floats, rows: int, columns: int, distance: int, change: Floats) -> int:
    """Add up the moves across pairs of cells this many steps apart, and count them."""
    count = 0
    for a in range(rows):
        for b in range(columns):
            for c in range(a + 1, min(rows, a + distance)):
                across = distance - (c - a)
                for d in (b - across, b + across):
                    if 0 <= d < columns and table[a, b] > 0 and table[c, d] > 0:
                        first = _expected(table, rows, columns, a, d)
                        expected = min(first, _expected(table, rows, columns, c, b))
                        moved = min(1.0, table[a, b], table[c, d], expected) / 2
                        change[a, b] -= moved
                        change[c, d] -= moved
                        change[a, d] += moved
                        change[c, b] += moved
                        count += 1
    return count


@helper
def _correct_empty_cells(table: Floats, rows: int, columns: int, change: Floats) -> None:
    """Move half an observation across the closest two cells that share no row or column.

    The margins stay as they are. For a 2 × 2 table this is the usual continuity correction.
    Equally close pairs share the half, so that the order of the columns does not matter. No cell
    gets over half of what independence would give it, or two rare items that never occur together
    would come out as positively correlated.
    """
    count, distance = 0, 1
    while not count:
        distance += 1
        _clear(change, rows, columns)
        count = _gather_moves(table, rows, columns, distance, change)
    for a in range(rows):
        for b in range(columns):
            table[a, b] += change[a, b] / count


@helper
def _polychoric(
    table: Floats, h: Floats, k: Floats, corners: Floats, slopes: Floats, search: Floats
) -> float:
    rows, columns = len(h), len(k)
    rising, falling = _has_pair(table, rows, columns, True), _has_pair(table, rows, columns, False)
    if not (rising or falling):
        return np.nan
    if not (rising and falling):
        # The likelihood would peak at ±1, which only a perfect match deserves.
        if _is_one_to_one(table, rows, columns):
            return 1.0 if rising else -1.0
        _correct_empty_cells(table, rows, columns, slopes)
    for a in range(rows + 1):
        left = _normal_cdf(h[a]) if a < rows else 1.0
        for b in range(columns + 1):
            corners[a, b] = left * (_normal_cdf(k[b]) if b < columns else 1.0)
    _begin(search)
    angle = 0.0
    for _ in range(_MAX_STEPS):
        slope, information = _table_slope(table, h, k, angle, corners, slopes)
        previous, angle = angle, _next_angle(search, angle, slope, information)
        if abs(angle - previous) < _TOLERANCE:
            break
        _advance(h, k, previous, angle, corners)
    return math.sin(angle)


@kernel
def polychoric_row(
    codes: Indices,
    starts: Indices,
    thresholds: Floats,
    weights: Floats,
    column: int,
    others: Indices,
    out: Floats,
) -> None:
    """Write the correlation of an ordinal `column` with each of `others`, or NaN if undefined.

    `codes` has a variable's levels in each row, with −1 for a gap. `thresholds` has the lower
    bound of each level, from −∞, with variable j's from `starts[j]` to `starts[j + 1]`.
    """
    h, first, widest = thresholds[starts[column] : starts[column + 1]], codes[column], 0
    for other in others:
        widest = max(widest, starts[other + 1] - starts[other])
    work, search = np.empty((3, len(h) + 1, widest + 1)), np.empty(4)
    table = work[0]
    for other in others:
        k, second = thresholds[starts[other] : starts[other + 1]], codes[other]
        _clear(table, len(h), len(k))
        for row in range(len(weights)):
            if first[row] >= 0 and second[row] >= 0:
                table[first[row], second[row]] += weights[row]
        out[other] = _polychoric(table, h, k, work[1], work[2], search)


@helper
def _interval_score(low: float, high: float, x: float, sine: float, cosine: float) -> float:
    """The derivative in the angle of log P(low < z < high | x)."""
    if low + high > 2 * sine * x:  # Reflect into the lower tail, where Φ keeps its digits.
        low, high, x = -high, -low, -x
    upper, lower = (high - sine * x) / cosine, (low - sine * x) / cosine
    change = (sine * high - x) / cosine**2
    if upper < -30:  # Φ underflows, but φ/Φ is known.
        return -(upper + 1 / upper) * change
    change *= math.exp(-upper * upper / 2)
    if low > -np.inf:
        change -= (sine * low - x) / cosine**2 * math.exp(-lower * lower / 2)
    return change / (math.sqrt(2 * math.pi) * (_normal_cdf(upper) - _normal_cdf(lower)))


@kernel
def polyserial(levels: Indices, bounds: Floats, x: Floats, weights: Floats, start: float) -> float:
    """Return the correlation of an ordinal variable with a standardised one, from a first guess.

    Level l lies between `bounds[l]` and `bounds[l + 1]`. A gap is −1 or NaN.
    """
    search = np.empty(4)
    _begin(search)
    angle = math.asin(start)
    for _ in range(_MAX_STEPS):
        sine, cosine = math.sin(angle), math.cos(angle)
        slope = information = 0.0
        for row in range(len(x)):
            level = levels[row]
            if level >= 0 and not math.isnan(x[row]):
                score = _interval_score(bounds[level], bounds[level + 1], x[row], sine, cosine)
                slope += weights[row] * score
                information += weights[row] * score * score
        if slope == 0:  # Either the peak, or separated levels whose likelihood has reached 1.
            break
        previous, angle = angle, _next_angle(search, angle, slope, information)
        if abs(angle - previous) < _TOLERANCE:
            break
    return math.sin(angle)
