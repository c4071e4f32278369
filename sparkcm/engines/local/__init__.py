"""The local engine: a pool of threads over Arrow batches. It never starts a JVM."""
