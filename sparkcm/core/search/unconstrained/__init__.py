"""Solvers without constraints: loops on the driver around an oracle or a curve."""
