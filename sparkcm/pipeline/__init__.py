"""The job, written once: train, tune, predict and evaluate, on the `Rows` of either engine."""
