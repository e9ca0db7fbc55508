"""How a table's values were coded: which columns are ordinal, and which values stand for gaps."""

import numpy as np

from penprec._utils.validation import describe_columns
from penprec.exceptions import warn
from penprec.typing import Floats, Mask, Names

#: A column with at most this many values is ordinal, as in the R package qgraph.
MAX_LEVELS = 7
#: A filled-in mean may be off by this share of a step, as it is when rounded to two decimals.
_ROUNDED_MEAN = 0.006
#: A column is mostly ordinal if its commonest values hold this share of its rows.
_MOSTLY = 0.7
#: The sizes of the customary codes for a missing value.
_CODES = np.array([7, 8, 9, 77, 88, 97, 98, 99, 777, 888, 997, 998, 999, 8888, 9998, 9999, 99999])
#: More rows than this share are no stray code.
_MOST_CODED = 0.25
#: A value is a stray if it lies this many ranges beyond the rest: a customary code, or any other.
_CODE_GAP, _OTHER_GAP = 0.75, 5
#: An item has a second answer with this share of the rows, unlike a zero-inflated measurement; and
#: this many common answers, without which ties prove nothing.
_SECOND_LEVEL, _FEWEST_ANSWERS = 0.1, 20
#: Levels count as evenly spaced to this share of a step, which allows for rounding in a file.
_ON_GRID = 1e-4
#: Fewer values than this have no range for a code to stand out from.
_FEWEST_OTHERS = 10


def find_ordinal(values: Floats, declared: Mask, names: Names) -> tuple[Floats, Mask]:
    """Mark the ordinal columns. Return the values too, with NaN for each filled-in mean."""
    ordinal, filled, imputed = declared.copy(), {}, []
    for index in np.flatnonzero(~declared).tolist():
        column = values[:, index]
        levels, counts = np.unique(column[~np.isnan(column)], return_counts=True)
        if 2 < len(levels) <= MAX_LEVELS + 1 and (mean := _filled_mean(levels, counts)) is not None:
            filled[index], ordinal[index] = mean, True
        elif not len(levels) or _is_ordinal(levels, counts):
            ordinal[index] = True
        elif _is_mostly_ordinal(counts):
            imputed.append(index)
    if filled:
        values = values.copy()
        for index, mean in filled.items():
            values[values[:, index] == mean, index] = np.nan
        warn(
            f"The gaps in {describe_columns(filled, names)} seem to have been filled with the "
            "mean, which is no answer on the item's scale. They are read as missing again."
        )
    if imputed:
        warn(
            f"Most values in {describe_columns(imputed, names)} lie on a few levels, as imputed "
            "answers do, but these columns are taken as continuous. To have them taken as ordinal, "
            "pass NaN in place of the imputed values."
        )
    return values, ordinal


def _is_ordinal(levels: Floats, counts: np.ndarray) -> bool:
    """A few values count if they are whole or they repeat. So do half points on a short scale."""
    is_whole, repeats = (levels % 1 == 0).all(), counts.sum() >= 2 * len(levels)
    if len(levels) <= MAX_LEVELS:
        return bool(is_whole or repeats)
    return bool(repeats and (levels % 0.5 == 0).all() and np.ptp(levels) < MAX_LEVELS)


def _is_mostly_ordinal(counts: np.ndarray) -> bool:
    commonest = np.sort(counts)[::-1]
    is_rare_beyond = (
        np.median(commonest) == 1 and commonest[1:2].sum() >= _SECOND_LEVEL * counts.sum()
    )
    return bool(
        is_rare_beyond and commonest[:MAX_LEVELS].sum() >= _MOSTLY * counts.sum() >= _FEWEST_ANSWERS
    )


def _filled_mean(levels: Floats, counts: np.ndarray) -> float | None:
    """Return the level that is the mean of the others and lies off their evenly spaced scale."""
    place = int(np.abs(levels - np.average(levels, weights=counts)).argmin())
    others = np.delete(levels, place)
    step, mean = np.diff(others).min(), np.average(others, weights=np.delete(counts, place))
    steps = (levels - others[0]) / step
    is_off = np.abs(steps - np.rint(steps)) > _ON_GRID
    is_even = np.ptp(np.diff(levels)) < _ON_GRID * step
    is_mean = abs(levels[place] - mean) < _ROUNDED_MEAN * step
    return (
        levels[place] if is_mean and is_off[place] and is_off.sum() == 1 and not is_even else None
    )


def check_missing_codes(values: Floats, names: Names) -> None:
    """Name the columns in which a few rows hold a code, such as −99, far from all other values.

    A customary code of two or more digits that several cells share is refused. Any other repeated
    whole number draws a warning, since a count can reach it by chance.
    """
    found: dict[float, dict[int, int]] = {}
    for sign, extremes in (-1, np.fmin.reduce(values)), (1, np.fmax.reduce(values)):
        suspects = np.flatnonzero((extremes == np.rint(extremes)) & (sign * extremes >= _CODES[0]))
        for index in suspects.tolist():
            if count := _count_strays(sign * values[:, index], sign * extremes[index]):
                found.setdefault(extremes[index], {})[index] = count
    for code, counts in found.items():
        # In a table of counts, some column has a lone large value by chance.
        is_customary, most = abs(code) in _CODES[3:] or -code in _CODES, max(counts.values())
        if most < 2 and not is_customary:
            continue
        message = (
            f"X has the value {code:g} in {sum(counts.values())} cells of "
            f"{describe_columns(counts, names)}, far from all the others there. It looks like a "
            "code for a missing value, and would create edges. Replace it with NaN, or drop those "
            "rows."
        )
        if is_customary and most > 1:
            raise ValueError(f"{message} If it is a measurement, add 0.5 to these columns.")
        warn(message)


def _count_strays(column: Floats, largest: float) -> int:
    """Count the rows with the largest value, if they are few and stand far above the rest."""
    is_code = abs(largest) in _CODES
    others = column[column < (largest - 2 if is_code and largest > 9 else largest)]  # 97, 98, 99
    count = np.count_nonzero(column == largest)
    if (
        len(others) < _FEWEST_OTHERS
        or count > _MOST_CODED * len(column)
        or not (spread := np.ptp(others))
    ):
        return 0
    # Counts are skewed, and their few large values are real.
    is_skewed = others.max() - np.median(others) > 4 * (np.median(others) - others.min())
    if is_skewed and not (is_code and count > 1):
        return 0
    return int(count * (largest - others.max() >= (_CODE_GAP if is_code else _OTHER_GAP) * spread))
