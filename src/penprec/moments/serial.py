"""Serial dependence between rows, and how much it inflates the variance of a correlation.

For two independent series with autocorrelations ρ and ρ', the variance of their sample
correlation is Σ_k ρ(k) ρ'(k) / n, summed over all lags (Bartlett's formula).
"""

import math

import numpy as np
from scipy import fft

from penprec.typing import Floats, Indices, Mask

#: Standardised values that differ by less than this were equal before rounding.
_TIE = 1e-9
#: Fewer rows than this show too little of their order.
_FEWEST_ROWS = 20
#: Up to this many changes of mean, one for each dozen rows, are read as boundaries of classes.
_MOST_BOUNDARIES, _ROWS_PER_BOUNDARY = 15, 12
#: The longest lag that is tested is this share of the rows. A sorted column barely moves in it.
_LONGEST_LAG = 1 / 25
#: The critical value of each test, in standard errors.
_CRITICAL = 3.3
#: Autocorrelations that differ by less than this between two lags do not count as different.
_LEAST_CHANGE = 0.06
#: A series wanders if its autocorrelations last for over this share of its length.
_WANDERING = 0.1
#: A run of this many times Bartlett's factor holds most of a row's dependence, but a sample must
#: have enough runs to vary.
_RUN_FACTOR, _FEWEST_RUNS = 4, 10
#: With a smaller share of ties left, a column could be monotone within them by chance.
_TIED_SHARE = 0.1


def is_time_series(scores: Floats) -> bool:
    """Tell whether standardised rows resemble their neighbours more, or less, than later rows.

    Rows that are sorted by class are exchangeable within each class. So the rows are first cut
    where their mean changes most, and autocovariances at different lags are compared between cuts.
    """
    if len(scores) < _FEWEST_ROWS or not _is_significant(scores[1:] * scores[:-1], 0.0):
        return False
    # A row that repeats the one before it is a count, as a whole weight is.
    steps = np.diff(scores, axis=0)
    steps[np.abs(steps) < _TIE] = 0.0
    is_new = steps.any(axis=1)
    rows = scores[np.append(True, is_new)][:, ~_sort_keys(steps[is_new])]
    n = len(rows)
    if n < _FEWEST_ROWS or not rows.size or not _is_significant(rows[1:] * rows[:-1], 0.0):
        return False
    starts = _segment_starts(rows, min(_MOST_BOUNDARIES, n // _ROWS_PER_BOUNDARY))
    lengths = np.diff(starts, append=n)
    segment = np.repeat(np.arange(len(starts)), lengths)
    rows = rows - (np.add.reduceat(rows, starts) / lengths[:, None])[segment]
    rows /= np.maximum(rows.std(axis=0), 1e-8)
    for lag in 2 ** np.arange(1, max(int(math.log2(n * _LONGEST_LAG)), 2) + 1):
        first = np.flatnonzero(segment[:-lag] == segment[lag:])
        if _is_significant(rows[first] * (rows[first + 1] - rows[first + lag]), _LEAST_CHANGE):
            return True
    return False


def _is_significant(terms: Floats, least: float) -> bool:
    """Test whether uncorrelated terms have mean 0, in all the columns together and in each.

    One dependent column inflates no correlation's variance, so the second test needs two.
    """
    n, p = terms.shape
    pooled = terms.mean(axis=1)
    if abs(pooled.sum()) > max(_CRITICAL * np.linalg.norm(pooled), least * n):
        return True
    critical = math.sqrt(_CRITICAL**2 + 2 * math.log(p))
    bounds = np.maximum(critical * np.linalg.norm(terms, axis=0), 3 * least * n)
    return int(np.sum(np.abs(terms.sum(axis=0)) > bounds)) > 1


def _segment_starts(rows: Floats, n_cuts: int) -> Indices:
    """Cut the rows where their mean changes most, by binary segmentation."""
    sums = np.vstack([np.zeros(rows.shape[1]), rows.cumsum(axis=0)])

    def best_cut(start: int, end: int) -> tuple[float, int, int, int]:
        share = np.arange(1, end - start) / (end - start)
        bridge = sums[start + 1 : end] - sums[start] - np.outer(share, sums[end] - sums[start])
        gains = np.einsum("ij,ij->i", bridge, bridge) / (share * (1 - share) * (end - start))
        gains = np.append(gains, 0.0)  # A single row has no cut.
        return gains.max(), start, start + 1 + int(gains.argmax()), end

    segments = [best_cut(0, len(rows))]
    while len(segments) <= n_cuts and max(segments)[0] > 0:
        segments.sort()
        _, start, cut, end = segments.pop()
        segments += [best_cut(start, cut), best_cut(cut, end)]
    return np.sort([start for _, start, _, _ in segments])


def _sort_keys(steps: Floats) -> Mask:
    """Mark the columns that the rows are sorted by. Each is monotone where the earlier ones tie."""
    keys, tied = np.zeros(steps.shape[1], dtype=bool), steps
    while len(tied) > _TIED_SHARE * len(steps):
        monotone = (tied > 0).any(axis=0) != (tied < 0).any(axis=0)
        if not monotone.any():
            break
        keys |= monotone
        tied = tied[~tied[:, monotone].any(axis=1)]
    return keys


def autocorrelations(scores: Floats) -> Floats:
    """Return each column's autocorrelations, from lag 1 to twice the lag where they fade out.

    Those at lag k are scaled by √(1 − k/n), so that their products carry Bartlett's weights.
    """
    n = len(scores)
    length = fft.next_fast_len(2 * n, real=True)
    power = np.abs(fft.rfft(scores, length, axis=0)) ** 2
    sums = fft.irfft(power, length, axis=0)[:n]
    lagged = sums[1:] / np.where(sums[0] > 0, sums[0], np.inf)
    # An estimate at a lag without correlation has about this variance, also by Bartlett's formula.
    noise = (1 + 2 * np.cumsum(lagged**2, axis=0)) / n
    last = 2 * (1 + int(np.cumsum((lagged**2 - 2 * noise).mean(axis=1)).argmax()))
    # Centring turns the long lags of a wandering series negative, and they then count as well.
    last = n - 1 if last > _WANDERING * n else last
    return (lagged / np.sqrt(1 - np.arange(1, n) / n)[:, None])[:last]


def variance_inflation(lagged: Floats) -> Floats:
    """Return Bartlett's factor for each pair of columns.

    At long lags the products are noisy, and may cancel those at short lags by chance. So the factor
    is at least the sum over the lags before either autocorrelation first turns negative.
    """
    initial = lagged * np.logical_and.accumulate(lagged > 0, axis=0)
    return 1 + 2 * np.maximum(lagged.T @ lagged, initial.T @ initial)


def run_length(inflation: float, n_rows: int) -> int:
    """Return how many consecutive rows to resample together, given Bartlett's factor."""
    length = min(math.ceil(_RUN_FACTOR * inflation), n_rows // _FEWEST_RUNS)
    return 1 if inflation == 1 else max(length, 1)
