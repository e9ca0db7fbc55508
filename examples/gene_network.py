"""A gene network from 83 tumours and 300 genes: fewer samples than variables.

Needs only penprec. `--plot FILE` also draws the network, which needs matplotlib.
"""

import argparse

import numpy as np

from penprec import ExistenceError, PenalisedPrecision
from penprec.datasets import load_khan
from penprec.penalties import MCP

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--genes", type=int, default=300, help="how many of the most variable genes")
parser.add_argument("--plot", metavar="FILE", help="save a picture of the network")
arguments = parser.parse_args()

khan = load_khan()
most_variable = np.argsort(-khan.X.var(axis=0))[: arguments.genes]
X, genes = khan.X[:, most_variable], [khan.names[index] for index in most_variable]
print(f"{X.shape[0]} tumours, {X.shape[1]} genes\n")

# MCP is bounded and the sample covariance is singular, so the objective has no maximum.
try:
    PenalisedPrecision(MCP(0.3), standardise=True).fit(X)
except ExistenceError as error:
    print(f"MCP alone is refused.\n{error}\n")

model = PenalisedPrecision(MCP(0.3), diagonal="auto", standardise=True).fit(X)
print('With diagonal="auto":')
print(model.summary(names=genes))

if arguments.plot:
    from penprec.plotting import plot_network

    plot_network(model, names=genes, max_edges=200).figure.savefig(arguments.plot, dpi=150)
