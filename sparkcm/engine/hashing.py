"""Uniform numbers from a seeded hash of a row, which no partitioning or rerun can change."""

from pyspark.sql import Column
from pyspark.sql import functions as F

# Each use has its own salt, so that a row's split says nothing of its draw.
SPLIT, TEST, DRAW, SAMPLE, SUBSET = range(1, 6)


def uniform(seed: int, salt: int, *keys: Column) -> Column:
    """A number in [0, 1) that depends on nothing but the arguments."""
    hashed = F.xxhash64(F.lit(seed).cast("long"), F.lit(salt), *keys)
    return F.shiftrightunsigned(hashed, 11) * F.lit(2.0**-53)
