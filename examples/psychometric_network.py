"""A network of questionnaire items: ordinal answers, some of them missing.

Needs pandas. `--plot FILE` also draws the network, which needs matplotlib.
"""

import argparse

import numpy as np
import pandas as pd

from penprec import PenalisedPrecisionIC

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--plot", metavar="FILE", help="save a picture of the network")
arguments = parser.parse_args()

# Simulate four scales of five items, answered from 1 to 6. Real data would come from pd.read_csv.
generator = np.random.default_rng(0)
scales = np.repeat(["Anxiety", "Mood", "Sleep", "Energy"], 5)
traits = generator.multivariate_normal(np.zeros(4), 0.3 + 0.7 * np.eye(4), size=1500)
loadings = np.tile([0.9, 1.0, 0.8, 1.1, -0.9], 4)  # The last item of each scale is reversed.
latent = np.repeat(traits, 5, axis=1) * loadings + generator.standard_normal((1500, 20))
items = [f"{scale[0]}{index % 5 + 1}" for index, scale in enumerate(scales)]
answers = pd.DataFrame(1 + np.digitize(latent, [-1.5, -0.5, 0.3, 1.0, 1.8]), columns=items)
answers = answers.mask(generator.random(answers.shape) < 0.03)

# The graphical lasso on polychoric correlations, with alpha chosen by the extended BIC.
model = PenalisedPrecisionIC(covariance="polychoric").fit(answers)
print(model.summary())
print("\nMost central items")
print(model.nodes().nlargest(5, "strength").round(2))

if arguments.plot:
    from penprec.plotting import plot_network

    plot_network(model, groups=scales).figure.savefig(arguments.plot, dpi=150)
