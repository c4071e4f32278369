"""The passes over scores on Spark: executors count, and the driver sums."""
