"""Atoms are the deterministic rules that a policy is made of. Each kind is a class in its own file.

Every kind works in float64, adds in class order and sends ties to the smaller index, so that NumPy
and SQL reach the same decision on every row.
"""
