"""The `pyspark.ml` stages, their Params and their persistence."""
