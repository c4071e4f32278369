"""How well a rule does, with intervals, as plain data."""
