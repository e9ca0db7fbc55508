"""Not about time: the size and power of `compare`, and what joint fits gain."""

import warnings
from pathlib import Path
from time import perf_counter

import numpy as np
from joblib import Parallel, delayed

from benchmarks.model import Sources, Suite
from benchmarks.suites.joint import SUITE as JOINT
from penprec import (
    JointPrecisionCV,
    JointPrecisionIC,
    PenalisedPrecision,
    PenalisedPrecisionCV,
    PenalisedPrecisionIC,
    datasets,
)
from penprec.inference import compare
from penprec.penalties import L1, MCP, Fused, Group

#: The rows' kind, the groups' sizes, and the data sets. 39 permutations give a test at exactly 5%.
DESIGNS = [
    ("Gaussian", (100, 400), 1000), ("Gaussian", (100, 150, 250), 1000), ("t5", (100, 400), 400),
    ("ordinal", (150, 450), 400), ("paired", (200, 200), 400),
]  # fmt: skip
P, PERMUTATIONS = 10, 39


def compare_once(
    kind: str, sizes: tuple[int, ...], change: float, seed: list[int]
) -> tuple[float, ...]:
    """Compare chains of partial correlations 0.4, one of which is lower in the first group."""
    warnings.simplefilter("ignore")
    rng, y = np.random.default_rng(seed), np.repeat(range(len(sizes)), sizes)
    X, precision = (
        rng.normal(size=(len(y), P)),
        np.eye(P) - 0.4 * (np.eye(P, k=1) + np.eye(P, k=-1)),
    )
    if kind == "paired":
        X[y == 1] = 0.7 * X[y == 0] + 0.51**0.5 * X[y == 1]
    for k in range(len(sizes)):
        precision[0, 1] = precision[1, 0] = change * (k == 0) - 0.4
        X[y == k] = X[y == k] @ np.linalg.cholesky(np.linalg.inv(precision)).T
    X /= np.sqrt(rng.chisquare(5, (len(y), 1)) / 5) if kind == "t5" else 1
    X = (
        np.digitize(X + 0.2 * y[:, None], [-1.5, -0.5, 0.3, 1.2])
        if kind == "ordinal"
        else X + y[:, None]
    )
    model = PenalisedPrecision(
        L1(0.1), standardise=True, covariance="polychoric" if kind == "ordinal" else "empirical"
    )
    result = compare(
        model,
        X,
        y,
        paired=kind == "paired",
        n_permutations=PERMUTATIONS,
        random_state=rng,
        n_jobs=1,
    )
    table = result.edges(between=(0, 1))
    truth = -change * ((table.source == 0) & (table.target == 1))
    return result.p_value <= 0.05, ((table.lower <= truth) & (truth <= table.upper)).mean()


def recovery(seed: list[int]) -> dict[str, tuple[float, float]]:
    """Fit 4 groups of 100 rows and 50 variables. Each drops 10% of the edges, and flips 10%."""
    warnings.simplefilter("ignore")
    rng, y, pairs = np.random.default_rng(seed), np.repeat(range(4), 100), np.triu_indices(50, 1)
    upper = np.triu(datasets.make_random(2, 50, random_state=rng).adjacency) * 0.3
    truth = np.array(
        [upper * rng.choice([1, 0, -1], upper.shape, p=[0.8, 0.1, 0.1]) for _ in range(4)]
    )
    truth += truth.swapaxes(1, 2)
    truth += np.eye(50) * max(1, 0.2 - np.linalg.eigvalsh(truth).min())
    X = np.vstack(
        [rng.multivariate_normal(np.zeros(50), np.linalg.inv(each), 100) for each in truth]
    )
    fits = {}
    for name, single, joint, penalty in (
        ("EBIC, L1", PenalisedPrecisionIC, JointPrecisionIC, L1()),
        ("CV, MCP", PenalisedPrecisionCV, JointPrecisionCV, MCP()),
    ):
        fits[f"{name}: separate"] = [single(penalty).fit(X[y == k]).precision_ for k in range(4)]
        fits[f"{name}: pooled"] = [single(penalty).fit(X).precision_] * 4
        for coupling in Group, Fused:
            fits[f"{name}: {coupling.__name__}"] = (
                joint(penalty, coupling(penalty)).fit(X, y).precisions_
            )
    scores = {}
    for name, precisions in fits.items():
        found, real = (np.array(each)[:, *pairs] != 0 for each in (precisions, truth))
        products = precisions @ np.linalg.inv(truth)
        loss = np.einsum("kii->k", products) - np.linalg.slogdet(products)[1] - 50
        scores[name] = 2 * (found & real).sum() / (found.sum() + real.sum()), loss.mean()
    return scores


def run(suite: Suite, sources: Sources, output: Path) -> bool:
    lines = ["# Benchmark: groups", "", suite.description, ""]
    lines += [
        "| Rows | Sizes | Null data sets | Size, % | Coverage, % | Power, % |",
        "|---" * 6 + "|",
    ]
    with Parallel(-1) as parallel:
        for kind, sizes, count in DESIGNS:
            null, changed = (
                100
                * np.mean(
                    parallel(
                        delayed(compare_once)(kind, sizes, change, [sources.seed, k])
                        for k in range(n)
                    ),
                    axis=0,
                )
                for change, n in ((0.0, count), (0.35, 100))
            )
            lines.append(
                f"| {kind} | {sizes} | {count} | {null[0]:.1f} | {null[1]:.1f} | {changed[0]:.0f} |"
            )
        scores = parallel(delayed(recovery)([sources.seed, k]) for k in range(6))
    lines += ["", recovery.__doc__ or "", "", "| Fit | F1 | Stein loss |", "|---|---|---|"]
    lines += [
        "| {} | {:.2f} | {:.2f} |".format(name, *np.mean([each[name] for each in scores], 0))
        for name in scores[0]
    ]
    if sources.folder and (path := sources.folder / "bfi.npz").exists():
        data, start = np.load(path), perf_counter()
        result = compare(
            PenalisedPrecisionIC(covariance="polychoric"), data["X"], data["gender"], random_state=0
        )
        lines += [
            "",
            f"1,000 permutations of bfi by gender: {perf_counter() - start:.1f} s. `{result}`",
        ]
    (output / "groups.md").write_text("\n".join(lines) + "\n")
    print(*lines, sep="\n")
    return True


SUITE = Suite(
    "`compare` at 5% on chains of 10 variables whose groups differ in their means. Power is "
    "against "
    "one partial correlation that falls from 0.4 to 0.05 in the first group.",
    [JOINT.warm_up],
    [],
    JOINT.warm_up,
    JOINT.assess,
    run=run,
)
