"""Warm starts along a lasso path."""

import numpy as np

from penprec.linalg import Entries
from penprec.solvers.ascent import Ascent
from penprec.solvers.block import Block
from penprec.solvers.outcome import Outcome, Target
from penprec.solvers.strategy import MAX_LASSO_SWEEPS
from penprec.typing import Indices

# A block with this share of the variables takes in the rest, so that it stops changing.
DOMINANT_SHARE = 0.8
# When the weight falls by more than this factor, starting afresh is quicker.
LONG_STEP = 1.5


class WarmLasso:
    """A block solver that continues from its last state on any block that it has seen before.

    A block whose variables have changed starts afresh, which is cheaper than rebuilding W.
    """

    def __init__(self) -> None:
        self.whole: Indices | None = None  # All the variables, once they form one block.
        self._groups: dict[bytes, Indices] = {}
        self._states: dict[bytes, tuple[Ascent, float]] = {}

    def regroup(self, groups: list[Indices], p: int) -> list[Indices]:
        """Put known blocks in their known order, and forget those that are gone."""
        if self.whole is not None:
            return [self.whole]
        if max(map(len, groups)) >= DOMINANT_SHARE * p:
            grouped = np.concatenate(groups)
            self.whole = np.concatenate([grouped, np.setdiff1d(np.arange(p), grouped)])
            groups = [self.whole]
        keys = [np.sort(group).tobytes() for group in groups]
        self._groups = {
            key: self._groups.get(key, group) for key, group in zip(keys, groups, strict=True)
        }
        self._states = {key: self._states[key] for key in keys if key in self._states}
        return list(self._groups.values())

    def __call__(
        self, block: Block, weight: float, target: Target, max_iter: int, start: Entries | None
    ) -> Outcome:
        key = np.sort(block.variables).tobytes()
        ascent, last_weight = self._states.pop(key, (None, 0.0))
        if ascent is None or last_weight > LONG_STEP * weight:
            ascent = Ascent(block, weight)
        else:
            ascent.move_to(weight)
        outcome = ascent.solve(target, min(max_iter, MAX_LASSO_SWEEPS))
        if outcome.converged:
            self._states[key] = ascent, weight
        return outcome
