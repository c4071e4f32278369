"""Decision rules: what they are made of, and their forms as JSON, SQL and words."""
