"""Labels beside points, which give way to each other whenever the figure is drawn."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke

from penprec.plotting.style import PLAIN
from penprec.typing import Floats

_SIDES = np.array([[0, 1], [0, -1], [1, 0], [-1, 0], [1, 1], [-1, 1], [1, -1], [-1, -1]])
_UNIT_SIDES = _SIDES / np.linalg.norm(_SIDES, axis=1, keepdims=True)


class LabelArranger(Artist):
    """Moves each label to a free side of its point, or hides it. Earlier labels choose first.

    It acts at drawing time, when the size of the axes is final, so zooming in reveals more labels.
    """

    def __init__(
        self,
        ax: Axes,
        points: Floats,
        pulls: Floats,
        texts: Sequence[str],
        radius: float,
        font_size: float,
    ) -> None:
        """`pulls` holds the direction of each point's edges, which its label tries to avoid."""
        super().__init__()
        self._ax, self._points, self._radius = ax, points, radius
        lengths = np.maximum(np.linalg.norm(pulls, axis=1, keepdims=True), 1e-300)
        self._dislikes = 0.4 * (pulls / lengths) @ _UNIT_SIDES.T + 0.2 * _SIDES.all(axis=1)
        style: dict[str, Any] = {
            "ha": "center",
            "va": "center",
            "fontsize": font_size,
            "in_layout": False,
        }
        halo = [withStroke(linewidth=2.5, foreground=ax.get_facecolor())]
        self._labels = [
            ax.annotate(
                text, point, (0, 0), textcoords="offset points", path_effects=halo, **style, **PLAIN
            )
            for text, point in zip(texts, points, strict=True)
        ]
        self.set(zorder=-1, in_layout=False)  # Drawn before the labels.

    def draw(self, renderer: Any) -> None:
        pixels = renderer.points_to_pixels(1.0)
        radius, frame = self._radius * pixels, self._ax.bbox
        anchors = self._ax.transData.transform(self._points)
        taken = np.empty((0, 4))  # Each row holds a centre, then half a width and half a height.
        for label, anchor, dislike in zip(self._labels, anchors, self._dislikes, strict=True):
            label.set_visible(frame.contains(*anchor))
            if not label.get_visible():
                continue
            half = np.array(label.get_window_extent(renderer).size) / 2 + pixels / 2
            offsets = _SIDES * half + _UNIT_SIDES * radius
            centres = anchor + offsets
            is_free = ((centres - half >= frame.min) & (centres + half <= frame.max)).all(axis=1)
            is_free &= _overlaps(centres, half, taken[:, :2], taken[:, 2:]) == 0
            covered = _overlaps(centres, half, anchors, 0.6 * radius)
            side = np.where(is_free, covered + dislike, np.inf).argmin()
            label.set_visible(bool(is_free[side]))
            if is_free[side]:
                label.xyann = tuple(offsets[side] / pixels)
                taken = np.vstack([taken, [*centres[side], *half]])


def _overlaps(centres: Floats, half: Floats, others: Floats, halves: Any) -> Floats:
    """Count the other boxes that each candidate box meets."""
    return (np.abs(centres[:, None] - others) < half + halves).all(axis=2).sum(axis=1)
