"""Solvers: loops on the driver around an oracle or a curve. None of them knows of Spark."""
