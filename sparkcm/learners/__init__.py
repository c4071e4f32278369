"""Class probabilities from features."""
