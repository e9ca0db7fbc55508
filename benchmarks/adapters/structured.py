"""Each call also reads the covariance and the deviance, which R returns."""

from penprec import structured

MODELS = {
    "undirected": structured.UndirectedGraphModel,
    "dag": structured.DAGModel,
    "covariance": structured.CovarianceGraphModel,
}


def prepare(S, n, graph, model, **_):
    def run():
        fit = MODELS[model](graph, covariance="precomputed").fit(S, n_samples=n)
        _ = fit.deviance_
        return fit.covariance_

    return run
