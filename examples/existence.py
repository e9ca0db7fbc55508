"""Plot why a refused problem has no maximum, and which rates would give it one.

Run ``python examples/existence.py [FILE]``. The figure goes to existence.png by default.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from penprec.existence import check_existence
from penprec.moments import Moments
from penprec.penalties import MCP, Log, Log1pDiagonal

COLOURS = {"does_not_exist": "#d9713c", "undetermined": "#e3e3e3", "exists": "#4f93c4"}


def objective(S, precision, penalty, diagonal):
    value = np.linalg.slogdet(precision)[1] - np.vdot(S, precision)
    value -= penalty(precision[~np.eye(len(S), dtype=bool)]).sum()
    return value - (0 if diagonal is None else diagonal(precision.diagonal()).sum())


def plot_ray(axes, S, penalty):
    report = check_existence(S, penalty)
    print(report)
    direction = report.evidence.direction(len(S))
    lengths = np.logspace(-2, 8, 100)
    for label, diagonal in {
        "no diagonal penalty": None,
        "Log1pDiagonal(0.3)": Log1pDiagonal(0.3),
        'diagonal="auto"': "auto",
    }.items():
        decided = check_existence(S, penalty, diagonal=diagonal)
        points = (np.eye(len(S)) + length * direction for length in lengths)
        values = [objective(S, point, penalty, decided.diagonal) for point in points]
        style = "--" if isinstance(diagonal, Log1pDiagonal) else "-"
        axes.semilogx(lengths, values, style, color=COLOURS[decided.verdict], label=label)
    axes.set(title="MCP along the ray of a duplicated column", xlabel="t")
    axes.set_ylabel("objective at I + tD")
    axes.legend(frameon=False)


def plot_verdicts(axes, S, title):
    moments = Moments.from_matrix(S)
    rates = np.linspace(0.011, 1.111, 45)

    def verdict(diagonal_rate, pair_rate):
        # The penalty is charged on both entries of a pair.
        penalty, diagonal = Log(pair_rate / 2), Log1pDiagonal(diagonal_rate)
        return list(COLOURS).index(check_existence(moments, penalty, diagonal=diagonal).verdict)

    grid = [[verdict(across, up) for across in rates] for up in rates]
    axes.pcolormesh(rates, rates, grid, cmap=ListedColormap(COLOURS.values()), vmin=0, vmax=2)
    nullity = 1 - np.linalg.matrix_rank(S) / len(S)
    axes.axvline(nullity, color="black", linestyle=":")
    axes.text(nullity + 0.02, 1.05, "(p − rank) / p")
    axes.set(title=title, xlabel="log rate of the diagonal", ylabel="log rate of a pair")


def main(path="existence.png"):
    data = np.random.default_rng(0).normal(size=(50, 10))
    few = np.corrcoef(data[:5].T)
    data[:, 1] = data[:, 0]
    duplicated = np.corrcoef(data.T)

    figure, (left, middle, right) = plt.subplots(1, 3, figsize=(13, 4.4), layout="constrained")
    plot_ray(left, duplicated, MCP(0.3))
    plot_verdicts(middle, duplicated, "n = 50, p = 10, one duplicated column")
    plot_verdicts(right, few, "n = 5, p = 10")
    patches = [Patch(color=each, label=name.replace("_", " ")) for name, each in COLOURS.items()]
    figure.legend(handles=patches, loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=120)
    plt.close(figure)
    print(f"Saved {path}")


if __name__ == "__main__":
    main(*sys.argv[1:])
