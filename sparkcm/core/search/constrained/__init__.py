"""Solvers that keep bounds, or that decide with review or amounts."""
