"""A call for each public feature that no other suite times."""

import tempfile
import warnings
from copy import copy
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
from matplotlib import pyplot
from matplotlib.figure import Figure
from sklearn.exceptions import ConvergenceWarning

import penprec
from penprec import bayes, datasets, inference, moments, penalties, plotting, structured
from penprec.penalties import L1, MCP, Fused, Group, Log, LowRank

FAMILIES = [
    "L1", "AdaptiveL1", "ElasticNet", "Ridge", "SCAD", "MCP", "CappedL1", "SELO", "Atan",
    "Exponential", "SICA", "Log", "Bridge", "L0", "Horseshoe", "SpikeAndSlab",
]  # fmt: skip


class Problem:
    """Standardised rows, and what the features start from. A first call computes those, untimed."""

    def __init__(self, X, S, n, alpha):
        self.X, self.S, self.n, self.p, self.alpha = X, S, n, len(S), alpha
        lags = np.abs(np.subtract.outer(range(self.p), range(self.p)))
        self.weights, self.band = 1 + lags % 3 / 2, (lags > 0) & (lags < 3)
        self.toeplitz = [1.0 * (lags == lag) for lag in range(5)]
        self._penalties, self.y = {}, np.arange(n) % 2
        self.Z = np.random.default_rng(0).normal(size=(n, 3))

    def solve(self, penalty, diagonal="auto"):
        return penprec.solve(self.S, penalty, diagonal=diagonal, n_samples=self.n).precision

    def solve_family(self, name):
        """Solve with the strength at which a lone edge enters where it does under `L1(alpha)`."""
        if name not in self._penalties:
            family, top = getattr(penalties, name)(), np.abs(np.triu(self.S, 1)).max()
            options = {"alpha_min_ratio": self.alpha / top, "diagonal": "auto", "n_samples": self.n}
            self._penalties[name] = penprec.solve_path(self.S, family, 2, **options)[-1].penalty
        return self.solve(self._penalties[name])

    def check(self, family):
        return penprec.check_existence(self.S, family(), n_samples=self.n)

    def draw(self, plot, subject):
        figure = Figure()
        plot(subject, ax=figure.subplots())
        figure.draw_without_rendering()

    @cached_property
    def _estimator(self):
        return penprec.PenalisedPrecision(L1(self.alpha)).fit(self.X)

    @cached_property
    def _report(self):
        return penprec.solve(self.S, L1(self.alpha)).existence

    @cached_property
    def path(self):
        return penprec.solve_path(self.S, L1(), self.alpha * np.geomspace(2, 1, 10))

    @property
    def model(self):
        """A fitted estimator that has not yet computed anything lazy."""
        model = copy(self._estimator)
        model.solution_ = copy(model.solution_)
        return model

    def joint(self, coupling, family=L1):
        penalties = family(self.alpha), coupling(family(self.alpha / 2))
        return penprec.JointPrecision(*penalties, diagonal="auto").fit(self.X, self.y)

    def latent(self, family=L1, **parameters):
        options = {"latent": LowRank(**parameters), "diagonal": "auto"}
        return penprec.PenalisedPrecision(family(self.alpha), **options).fit(self.X)

    def resample(self, function, **options):
        return function(self._estimator, self.X, n_resamples=20, random_state=0, **options)

    def save_and_load(self):
        with tempfile.TemporaryDirectory() as folder:
            self.model.save(path := f"{folder}/model.npz")
            penprec.load(path)

    @cached_property
    def groups(self):
        return self.joint(Fused)

    @cached_property
    def factors(self):
        return self.latent(rank=2)

    @cached_property
    def bootstrapped(self):
        return self.resample(inference.bootstrap)

    @cached_property
    def dropped(self):
        return self.resample(inference.case_dropping, statistics=["strength", "edge"])

    @cached_property
    def counts(self):
        return np.floor(np.exp(1 + self.X))

    def verify(self):
        assert replace(self._report, evidence=copy(self._report.evidence)).verify()


def _render(axes):
    figure = np.ravel(axes)[0].figure
    figure.draw_without_rendering()
    pyplot.close(figure)


def _fitted(make):
    return lambda d: make().fit(d.X).precision_


def _chosen(selector, **options):
    return _fitted(partial(selector, progress=False, **options))


FEATURES = {
    **{f"check_existence({f.__name__})": partial(Problem.check, family=f) for f in (L1, MCP, Log)},
    "print(report)": lambda d: str(d.check(MCP)),
    "verify": Problem.verify,
    **{f"solve({name})": partial(Problem.solve_family, name=name) for name in FAMILIES},
    "solve(MTP2)": lambda d: d.solve(penalties.MTP2()),
    "solve(L1,weights)": lambda d: d.solve(L1(d.alpha, weights=d.weights)),
    "solve(L1,Log1pDiagonal)": lambda d: d.solve(L1(d.alpha), penalties.Log1pDiagonal(0.1)),
    "graphical_lasso": lambda d: penprec.graphical_lasso(d.S, d.alpha),
    "GraphicalLasso": lambda d: penprec.GraphicalLasso(d.alpha).fit(d.X).covariance_,
    "covariance": lambda d: d.model.solution_.covariance,
    "objective": lambda d: d.model.solution_.objective,
    "score": lambda d: d.model.score(d.X),
    "transform": lambda d: d.model.transform(d.X),
    "sample": lambda d: d.model.sample(d.n, random_state=0),
    "conditional_mean": lambda d: d.model.conditional_mean({0: 1.0, 1: -1.0}),
    "edges": lambda d: d.model.edges(),
    "summary": lambda d: str(d.model.summary()),
    "PenalisedPrecisionCV": _chosen(penprec.PenalisedPrecisionCV),
    "PenalisedPrecisionStARS": _chosen(penprec.PenalisedPrecisionStARS, random_state=0),
    "PenalisedPrecisionEdges": _fitted(penprec.PenalisedPrecisionEdges),
    "debias": lambda d: inference.debias(d.model).adjusted_p_values(),
    "check_propriety": lambda d: bayes.check_propriety(d.S, "horseshoe", n_samples=d.n),
    "project": lambda d: moments.project(d.S * (np.abs(d.S) > d.alpha / 2)).matrix,
    "pc": lambda d: structured.pc(d.X, max_depth=3),
    "partial_correlation_tests": lambda d: structured.partial_correlation_tests(d.X),
    "LinearConcentrationModel": lambda d: structured.LinearConcentrationModel(d.toeplitz).fit(d.X),
    "LinearCovarianceModel": lambda d: structured.LinearCovarianceModel(d.toeplitz).fit(d.X),
    "CorrelationModel": lambda d: structured.CorrelationModel(d.band).fit(d.X),
    "EquicorrelationModel": lambda d: structured.EquicorrelationModel().fit(d.X),
    "plot_network": lambda d: d.draw(plotting.plot_network, d.model),
    "plot_heatmap": lambda d: d.draw(plotting.plot_heatmap, d.model),
    "plot_path": lambda d: d.draw(plotting.plot_path, d.path),
    "JointPrecision(Group)": lambda d: d.joint(Group),
    "JointPrecision(Fused)": lambda d: d.joint(Fused),
    "JointPrecision(Group,MCP)": lambda d: d.joint(Group, MCP),
    "JointPrecisionCV": lambda d: penprec.JointPrecisionCV(progress=False).fit(d.X, d.y),
    "JointPrecisionIC": lambda d: penprec.JointPrecisionIC(progress=False).fit(d.X, d.y),
    "compare": lambda d: inference.compare(d.model, d.X, d.y, n_permutations=19, random_state=0),
    "LowRank(beta)": lambda d: d.latent(beta=d.alpha * d.p**0.5),
    "LowRank(rank)": lambda d: d.latent(rank=2),
    "LowRank(rank),MCP": lambda d: d.latent(MCP, rank=2),
    "PenalisedPrecisionIC(LowRank)": _chosen(penprec.PenalisedPrecisionIC, latent=LowRank()),
    "covariates": lambda d: d.model.fit(d.X, covariates=d.Z),
    "clr": lambda d: moments.clr(d.counts).matrix,
    "truncated": lambda d: moments.truncated(d.counts).matrix,
    "Rescaled": lambda d: moments.estimate(moments.read_table(d.X), moments.Rescaled()).matrix,
    "save,load": Problem.save_and_load,
    "nodes": lambda d: d.model.nodes(),
    "communities": lambda d: d.model.communities(),
    "to_networkx": lambda d: d.model.to_networkx(),
    "bootstrap(20)": lambda d: d.resample(inference.bootstrap),
    "case_dropping(20)": lambda d: d.resample(inference.case_dropping),
    "Bootstrap.nodes": lambda d: copy(d.bootstrapped).nodes(),
    "plot_centrality": lambda d: _render(plotting.plot_centrality(d.model)),
    "plot_case_dropping": lambda d: d.draw(plotting.plot_case_dropping, d.dropped),
    "plot_difference_tests": lambda d: d.draw(plotting.plot_difference_tests, d.bootstrapped),
    "plot_groups": lambda d: _render(plotting.plot_groups(d.groups)),
    "plot_edges_over_time": lambda d: d.draw(plotting.plot_edges_over_time, d.groups),
    "plot_loadings": lambda d: d.draw(plotting.plot_loadings, d.factors),
    "make_random": lambda d: datasets.make_random(d.n, d.p, random_state=0),
}


def prepare(feature, **inputs):
    """A fit that does not converge fails."""
    warnings.simplefilter("error", ConvergenceWarning)
    problem = Problem(**inputs)

    def run():
        FEATURES[feature](problem)
        return 0

    run()
    return run
