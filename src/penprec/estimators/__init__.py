"""scikit-learn estimators: glue, with no mathematics."""
