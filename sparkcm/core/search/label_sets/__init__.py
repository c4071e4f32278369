"""Solvers for rows that each have a set of labels."""
