"""Labels, metrics, rules, solvers and reports: NumPy and SciPy, and no Spark.

SciPy is imported where it is called: executors need not have it, and short commands start sooner.
"""
