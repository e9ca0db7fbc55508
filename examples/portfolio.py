"""A minimum-variance portfolio of 100 assets, from 150 days of simulated returns.

Needs pandas.
"""

import numpy as np
import pandas as pd
from sklearn.covariance import EmpiricalCovariance, LedoitWolf
from sklearn.model_selection import TimeSeriesSplit

from penprec import PenalisedPrecisionCV

# Simulate daily returns driven by the market and by ten sectors.
generator = np.random.default_rng(0)
n_days, n_assets = 2150, 100
market = generator.normal(size=(n_days, 1)) * generator.uniform(0.5, 1.5, n_assets)
sectors = np.repeat(generator.normal(0, 0.7, (n_days, 10)), n_assets // 10, axis=1)
own = generator.normal(size=(n_days, n_assets)) * generator.uniform(0.8, 2.0, n_assets)
returns = pd.DataFrame(0.01 * (market + sectors + own)).add_prefix("asset ")
past, future = returns[:150], returns[150:]


def minimum_variance(precision):
    """Return the weights of least variance that add up to 1: Θ1 / 1'Θ1."""
    return pd.Series(precision.sum(axis=1) / precision.sum(), index=returns.columns)


model = PenalisedPrecisionCV(cv=TimeSeriesSplit(3, test_size=25)).fit(past)
print(model.summary(top=0))

portfolios = {
    "equal weights": minimum_variance(np.eye(n_assets)),
    "sample covariance": minimum_variance(EmpiricalCovariance().fit(past).precision_),
    "Ledoit-Wolf": minimum_variance(LedoitWolf().fit(past).precision_),
    "penprec": minimum_variance(model.precision_),
}
print("\nAnnual volatility on later days")
for name, weights in portfolios.items():
    print(f"  {name:<18} {(future @ weights).std() * np.sqrt(252):.1%}")

print("\nLargest holdings")
print(portfolios["penprec"].nlargest(5).round(3).to_string())
