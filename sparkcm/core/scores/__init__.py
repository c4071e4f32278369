"""Scores with their labels, and the questions that solvers ask of them."""
