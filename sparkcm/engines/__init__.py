"""What reads rows, runs kernels on them and writes them: one process, or Spark."""
