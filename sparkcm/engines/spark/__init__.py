"""The Spark engine: the same kernels on executors, MLlib, and fast paths in SQL."""
