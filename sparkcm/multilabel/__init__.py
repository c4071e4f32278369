"""Several labels a row: a 2 × 2 matrix for each label, and a rule that gives each row a set."""
