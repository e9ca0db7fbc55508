"""Penalties that tie the networks of several groups together."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, pairwise
from typing import Any, Self

from penprec._utils.validation import check_choice, check_number
from penprec.penalties.base import Parameters, Penalty
from penprec.penalties.unbounded import L1


@dataclass(frozen=True)
class Coupling(Parameters):
    """A `penalty` on something that an entry's values in all the groups give."""

    penalty: Penalty = field(default=L1(0.1))

    def __post_init__(self) -> None:
        name = type(self).__name__
        if not isinstance(self.penalty, Penalty):
            raise TypeError(f"{name} wraps a penalty, as in {name}(L1(0.1)), not {self.penalty!r}.")
        if not self.penalty.positive == self.penalty.negative == 1:
            raise ValueError(
                f"What {name} penalises has no sign, so its penalty can have no `positive` or "
                "`negative`. Give those to the penalty on the entries."
            )

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters by name, with those of the wrapped penalty if `deep`."""
        nested = self.penalty.get_params() if deep else {}
        return super().get_params() | {f"penalty__{key}": each for key, each in nested.items()}

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(self) == vars(other)

    __hash__ = Parameters.__hash__

    def with_alpha(self, alpha: float) -> Self:
        """Return the same coupling at another strength."""
        return replace(self, penalty=self.penalty.with_alpha(alpha))


@dataclass(frozen=True)
class Group(Coupling):
    """A penalty on the Euclidean norm of each entry across the groups, so that they share edges.

    Parameters
    ----------
    penalty : Penalty, default=L1(0.1)
        Any penalty, with any `weights`. `L1` gives the group graphical lasso.
    """


@dataclass(frozen=True)
class Fused(Coupling):
    """A penalty on each entry's differences between linked groups, so that they share values.

    Parameters
    ----------
    penalty : Penalty, default=L1(0.1)
        Any penalty, with any `weights`. `L1` gives the fused graphical lasso.
    links : "all", "chain" or list of pairs, default="all"
        Which groups are compared: every two, each with the next, or these pairs of labels. A third
        item multiplies that link's penalty.
    diagonal : bool, default=True
        Whether the diagonal entries are fused too. Strong fusion then gives the pooled fit, and a
        group may be as small as one row.
    """

    links: Any = field(default="all")
    diagonal: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("Fused's diagonal", self.diagonal, (True, False))
        if isinstance(self.links, str) or not isinstance(self.links, Iterable):
            check_choice("Fused's links, unless a list of pairs,", self.links, ("all", "chain"))
            return
        links = []
        for link in self.links.tolist() if hasattr(self.links, "tolist") else self.links:
            if not isinstance(link, Sequence) or isinstance(link, str) or len(link) not in (2, 3):
                raise ValueError(f"Each of Fused's links must be a pair of groups, not {link!r}.")
            for weight in link[2:]:
                check_number(f"The weight of the link {tuple(link[:2])}", weight, 0, math.inf)
            links.append(tuple(link))
        object.__setattr__(self, "links", tuple(links))

    def __repr__(self) -> str:
        links = self.links if isinstance(self.links, str) else list(self.links)
        return f"Fused(penalty={self.penalty!r}, links={links!r}, diagonal={self.diagonal})"

    def link_weights(self, labels: Sequence[Any]) -> dict[tuple[int, int], float]:
        """Return the positive weight of each link, by its groups' positions in rising order."""
        if isinstance(self.links, str):
            places = range(len(labels))
            every = combinations(places, 2) if self.links == "all" else pairwise(places)
            return dict.fromkeys(every, 1.0)
        position, weights = {label: place for place, label in enumerate(labels)}, {}
        for link in self.links:
            if unknown := [label for label in link[:2] if label not in position]:
                raise ValueError(
                    f"Fused's links name the group {unknown[0]!r}, but the groups are "
                    f"{list(labels)}. Give pairs of those labels."
                )
            first, second = sorted(position[label] for label in link[:2])
            if first == second or (first, second) in weights:
                raise ValueError(
                    f"Fused's link {link[:2]} is repeated, or joins a group to itself. Drop it."
                )
            weights[first, second] = float(link[2]) if len(link) > 2 else 1.0
        return {pair: weight for pair, weight in sorted(weights.items()) if weight}
