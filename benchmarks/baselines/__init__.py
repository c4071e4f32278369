"""Linear models that are trained on the metric itself, for two classes: the papers' baselines."""
