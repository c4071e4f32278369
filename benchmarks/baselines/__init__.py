"""Linear models that are trained on the metric itself: the papers' baselines."""
