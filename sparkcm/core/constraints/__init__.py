"""Bounds that a rule must keep, and the searches that keep them."""
