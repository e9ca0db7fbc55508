"""How close each penalty and selector comes to a known precision matrix."""

from functools import partial

import numpy as np

from benchmarks import accuracy
from benchmarks.adapters.choosing import PENALTIES
from benchmarks.checks import invert
from benchmarks.environments import CURRENT, PYTHON
from benchmarks.model import Case, Contender, Inputs, Sources, Suite
from penprec import datasets

CONTENDERS = [
    Contender("penprec", CURRENT, "penprec", "choosing.py", "selected", "ours"),
    Contender(
        "sklearn GraphicalLassoCV", PYTHON, "scikit-learn", "peers_choosing.py", "sklearn_cv"
    ),
    Contender("skglm adaptive, CV", PYTHON, "skglm", "peers_choosing.py", "skglm_adaptive"),
    Contender("pyhuge EBIC", PYTHON, "pyhuge", "peers_choosing.py", "huge_ebic"),
    Contender("pyhuge StARS", PYTHON, "pyhuge", "peers_choosing.py", "huge_stars"),
]

# A penalty, a selector and what is penalised. Ridge has no graph to select.
EVERY_METHOD = [
    *(
        (penalty, selector, "precision")
        for selector in ("CV", "EBIC", "StARS")
        for penalty in PENALTIES
        if penalty != "Ridge" or selector == "CV"
    ),
    *((penalty, rule, "precision") for penalty in ("L1", "Log") for rule in ("CV 1-SE", "BIC")),
    *(("Log", selector, "partial_correlation") for selector in ("CV", "EBIC")),
    *(
        (penalty, selector, "precision")
        for penalty in ("MCP", "Log", "Bridge")
        for selector in ("path", "path, follow")
    ),
]
MAIN_METHODS = [
    *(
        (penalty, selector, "precision")
        for selector in ("CV", "EBIC")
        for penalty in ("L1", "AdaptiveL1", "MCP", "Log")
    ),
    ("L1", "StARS", "precision"),
    ("Log", "BIC", "precision"),
    ("Log", "CV", "partial_correlation"),
]
HUB_METHODS = [
    *((penalty, "CV", "precision") for penalty in ("L1", "Log", "Horseshoe")),
    *((penalty, "EBIC", "precision") for penalty in ("L1", "Log")),
    ("Log", "CV", "partial_correlation"),
]

# Seeds below this were used to set the defaults.
FIRST_SEED = 1000
N_TEST = 2000


def draw(graph: str, n: int, p: int, number: int, sources: Sources) -> Inputs:
    """Return standardised training rows, and the truth and test rows in the original units."""
    seed = FIRST_SEED * (1 + sources.seed) + number
    data = getattr(datasets, f"make_{graph}")(n + N_TEST, p, random_state=seed)
    mean, scale = data.X[:n].mean(axis=0), data.X[:n].std(axis=0)
    X, test = (data.X[:n] - mean) / scale, data.X[n:] - mean
    truth = {"covariance": data.covariance, "adjacency": data.adjacency}
    return {"X": X, "S": X.T @ X / n, "scale": scale, "test": test.T @ test / N_TEST, **truth}


def replicates(kind: str, graph: str, n: int, p: int, count: int) -> list[Case]:
    return [
        Case(f"{graph}-{p}-{n}-{number}", kind, p, partial(draw, graph, n, p, number))
        for number in range(count)
    ]


def on_each_graph(kind: str, n: int, p: int, count: int) -> list[Case]:
    graphs = "chain", "hub", "random", "scale_free"
    return [case for graph in graphs for case in replicates(kind, graph, n, p, count)]


FEW, MANY = "Every method, p = 30, n = 25", "Every method, p = 30, n = 200"
WIDE, TALL = "More data sets, p = 60, n = 50", "More data sets, p = 60, n = 400"
HUBS = "Hubs, p = 100, n = 120"
CASES = [
    *on_each_graph(FEW, 25, 30, 1),
    *on_each_graph(MANY, 200, 30, 1),
    *on_each_graph(WIDE, 50, 60, 3),
    *on_each_graph(TALL, 400, 60, 3),
    *replicates(HUBS, "hub", 120, 100, 20),
]
METHODS = {
    FEW: EVERY_METHOD,
    MANY: EVERY_METHOD,
    WIDE: MAIN_METHODS,
    TALL: MAIN_METHODS,
    HUBS: HUB_METHODS,
}


def assess(contender: Contender, inputs: Inputs, answer: np.ndarray) -> dict[str, float]:
    """Judge a precision matrix of the standardised rows."""
    standard, _, log_det = invert(answer)
    covariance, scale, p = inputs["covariance"], inputs["scale"], len(answer)
    precision = standard / np.outer(scale, scale)
    raw_log_det = log_det - 2 * np.log(scale).sum()
    offset = np.linalg.slogdet(covariance)[1] + p
    pairs = np.triu_indices(p, 1)
    found, true = standard[pairs] != 0, inputs["adjacency"][pairs]
    return {
        "Stein's loss": np.vdot(precision, covariance) - raw_log_det - offset,
        "Stein's loss, correlations": np.vdot(standard, covariance) - log_det - offset,
        "Matthews": np.corrcoef(found, true)[0, 1] if 0 < found.mean() < 1 else 0.0,
        "Held-out": (raw_log_det - np.vdot(precision, inputs["test"]) - p * np.log(2 * np.pi)) / 2,
        "Edges": found.sum(),
    }


SUITE = Suite(
    "Each method, with its defaults, on simulated data with unit variances. The graphs "
    "are a chain, hubs, a random graph and a scale-free one, in equal numbers. Stein's loss is "
    "tr(Θ̂Σ) − log det(Θ̂Σ) − p. Its second column judges the estimate for the standardised rows "
    "against the true correlations, which spares it the error in the p variances. Matthews is the "
    "correlation of the found edges with the true ones. Held-out is the mean log density of "
    f"{N_TEST} new rows. A “path” row is the least BIC on 20 alphas of `solve_path`, with or "
    "without `follow=True`. `MTP2` is left out, as these graphs have negative partial "
    "correlations. Each figure is a mean over the data sets answered.",
    CASES,
    CONTENDERS,
    warm_up=replicates(MANY, "chain", 100, 8, 1)[0],
    assess=assess,
    run=partial(accuracy.run, METHODS, (FEW, MANY)),
)
