"""Maximum likelihood on known graphs, beside R's ggm."""

import networkx as nx
import numpy as np

from benchmarks import checks
from benchmarks.environments import CURRENT, R
from benchmarks.model import Case, Contender, Inputs, Sources, Suite

CONTENDERS = [
    Contender("structured", CURRENT, "penprec", "structured.py", role="ours"),
    Contender("ggm", R, "ggm", "structured.R"),
]


def adjacency(shape: str, p: int, seed: int) -> np.ndarray:
    """A band of width 2, which is chordal, or a random graph of degree 4, which is not."""
    if shape == "band":
        return np.isin(np.abs(np.subtract.outer(range(p), range(p))), (1, 2)).astype(float)
    return nx.to_numpy_array(nx.random_regular_graph(4, p, seed=seed), nodelist=range(p))


def case(model: str, shape: str, p: int) -> Case:
    """Draw 2p rows from a member of the model."""

    def inputs(sources: Sources) -> Inputs:
        rng, graph = np.random.default_rng(sources.seed), adjacency(shape, p, sources.seed)
        weights = np.triu(graph) * rng.choice([-0.24, 0.24], graph.shape)
        noise = rng.standard_normal((p, 2 * p))
        if model == "dag":
            graph, X = np.triu(graph), np.linalg.solve(np.eye(p) - weights.T, noise)
        else:
            root = np.linalg.cholesky(np.eye(p) + weights + weights.T)
            X = root @ noise if model == "covariance" else np.linalg.solve(root.T, noise)
        return {"S": np.cov(X, bias=True), "n": 2 * p, "graph": graph, "model": model}

    return Case(f"{model}-{shape}-{p}", model, p, inputs)


def assess(contender: Contender, inputs: Inputs, answer: np.ndarray) -> dict[str, float]:
    """Measure the likelihood, and the score on the entries that the model leaves free."""
    S, free = inputs["S"], (inputs["graph"] + np.eye(len(answer))) > 0
    covariance, precision, log_det = checks.invert(answer)
    if inputs["model"] == "undirected":
        score = covariance - S
    elif inputs["model"] == "covariance":
        score = precision @ S @ precision - precision
    else:
        # With Θ = UUᵀ and U upper triangular, as the DAG's own order makes it.
        upper = np.linalg.cholesky(precision[::-1, ::-1])[::-1, ::-1]
        score = (covariance - S) @ upper
    objective = -log_det - float(np.vdot(S, precision))
    return {"residual": float(np.abs(score[free]).max()), "objective": objective}


SUITE = Suite(
    "The three models of `penprec.structured` beside ggm's `fitConGraph`, `fitDag` and "
    "`fitCovGraph`, all at their defaults, from S with n = 2p. `band` is chordal, and `random` is "
    "a random graph of degree 4. penprec tries ten starts on a covariance graph, and ggm one.",
    [
        *(case(model, "random", 200) for model in ("undirected", "dag", "covariance")),
        case("undirected", "band", 200),
        case("undirected", "random", 2000),
    ],
    CONTENDERS,
    warm_up=case("undirected", "random", 20),
    assess=assess,
    time_limit=15.0,
)
