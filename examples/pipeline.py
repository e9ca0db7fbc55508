"""Classify tumours by discriminant analysis, with a sparse precision matrix tuned in a pipeline.

Needs only penprec.
"""

from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from penprec import PenalisedPrecision
from penprec.datasets import load_khan
from penprec.penalties import L1

khan = load_khan()
train, test = slice(63), slice(63, None)  # The study's own split.

# Each class has fewer tumours than the 40 genes, so its sample covariance has no inverse.
precision = PenalisedPrecision(L1(), standardise=True)
lda = LinearDiscriminantAnalysis(solver="lsqr", covariance_estimator=precision)
pipeline = Pipeline([("genes", SelectKBest(k=40)), ("lda", lda)])

grid = {"lda__covariance_estimator__penalty__alpha": [0.8, 0.4, 0.2]}
search = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(khan.X[train], khan.y[train])
print("Chosen:", search.best_estimator_["lda"].covariance_estimator.penalty)
print(f"Accuracy on 20 new tumours: {search.score(khan.X[test], khan.y[test]):.0%}")
