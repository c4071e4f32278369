"""Labels, metrics, rules, solvers and reports: NumPy and SciPy, and no Spark."""
