"""One search for a rule, of the kind that the scores and the goal call for."""
