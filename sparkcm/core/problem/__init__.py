"""What is asked for: a metric, constraints, and the options of the search."""
