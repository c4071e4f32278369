"""How many features MLlib can fit in the memory at hand."""

import re

from pyspark.sql import SparkSession

from sparkcm.core.errors import SetupError
from sparkcm.engine.passes import classic_context
from sparkcm.learners.training import TrainingRows

# L-BFGS keeps some thirty dense copies of the coefficients, and the JVM needs as much room again.
_BYTES_A_COEFFICIENT = 500
_FEWEST_FEATURES = 10_000

# Each iteration sends every coefficient to every task and back. Where iterations are slow already,
# the features past the first million cost minutes, and are too rare to move the loss.
_MANY_ENTRIES, _COEFFICIENTS_FOR_MANY_ENTRIES = 50_000_000, 1_000_000


def feature_limit(rows: TrainingRows) -> tuple[int, str]:
    """The most features to keep, and why. A problem that cannot be cut to fit is refused."""
    heap = _driver_heap(rows.frame.sparkSession)
    outputs = 1 if rows.classes == 2 else rows.classes
    limit = heap // _BYTES_A_COEFFICIENT // outputs
    needed = min(rows.width, int(rows.entries), _FEWEST_FEATURES if rows.is_sparse else rows.width)
    if limit < needed:
        gigabytes = -(-needed * outputs * _BYTES_A_COEFFICIENT // 2**30) + 1
        raise SetupError(
            f"Logistic regression on {needed:,} features and {rows.classes:,} classes needs about "
            f"{gigabytes} GB on the driver, which has {heap / 2**30:.1f}. Set spark.driver.memory "
            f"(--driver-memory {gigabytes}g, or SPARK_DRIVER_MEMORY={gigabytes}g for a local run)."
        )
    quick = max(_COEFFICIENTS_FOR_MANY_ENTRIES // outputs, 10 * _FEWEST_FEATURES)
    if rows.entries > _MANY_ENTRIES and quick < limit:
        return quick, "since at this size they would slow every iteration for next to no gain."
    return limit, "to fit in memory. More driver memory keeps more."


def _driver_heap(spark: SparkSession) -> int:
    if (context := classic_context(spark)) is not None:
        return int(context._jvm.Runtime.getRuntime().maxMemory())
    setting = spark.conf.get("spark.driver.memory", None) or "1g"  # Spark's own default
    size = re.match(r"(\d+)([kmgt]?)", setting.lower())
    return int(size[1]) * 1024 ** ("kmgt".index(size[2] or "m") + 1) if size else 2**30
