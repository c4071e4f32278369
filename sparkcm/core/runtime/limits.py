"""The bound on what is brought from a cluster to its driver."""

DRIVER_ROWS = 200_000  # by default; the option `max_driver_rows` sets another
