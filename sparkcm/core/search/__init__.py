"""The searches for a rule. `catalogue.py` lists them, and `tuning.py` runs them."""
