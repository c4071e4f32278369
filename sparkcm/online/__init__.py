"""Learning and tuning as the rows arrive: in memory, and on Structured Streaming."""
