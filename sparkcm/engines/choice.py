"""Which engine runs a job."""

import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from sparkcm.core import machine
from sparkcm.core.errors import FileError, OptionError, listing, suggestion
from sparkcm.files.locations import LocalLocation, compression_of, data_files, is_local

NAMES = ("auto", "local", "spark")

# The memory that a job takes for each byte of its files.
_GROWTH_OF_TEXT, _GROWTH_IF_COMPRESSED = 4, 16


@dataclass(frozen=True)
class Choice:
    name: str
    reason: str | None = None  # why Spark, if the user may not expect it
    size: int | None = None  # of the data, in bytes, if it is in local files


def choose_engine(
    asked: str | None,
    data: Sequence[str],
    others: Iterable[str] = (),
    spark_only: str | None = None,
) -> Choice:
    """`others` are the job's further paths, and `spark_only` is a part of it that needs Spark."""
    if (asked := asked or "auto") not in NAMES:
        raise OptionError(
            f"There is no engine '{asked}'.{suggestion(str(asked), NAMES)} "
            f"The engines are: {listing(NAMES)}."
        )
    needs = spark_only or next((f"'{x}'" for x in (*data, *others) if not is_local(x)), None)
    if asked == "local":
        if needs:
            raise OptionError(f"{needs} needs Spark, and cannot run with --engine local.")
        return Choice("local")
    size, footprint = (None, 0) if needs else _sizes(data)
    if asked == "spark" or is_on_spark() or (size is None and "HADOOP_CONF_DIR" in os.environ):
        return Choice("spark", None, size)
    if needs:
        return Choice("spark", f"{needs} needs Spark")
    if footprint > (memory := machine.memory()) / 2:
        reason = (
            f"The data would take about {footprint / 2**30:,.1f} GiB, which is over half of this "
            f"machine's {memory / 2**30:,.1f} GiB, so it goes to Spark"
        )
        return Choice("spark", reason, size)
    return Choice("local")


def is_on_spark() -> bool:
    """Under `spark-submit`, or in an active session. Asking neither imports nor starts Spark."""
    if is_submitted():
        return True
    spark = sys.modules.get("pyspark.sql")
    return spark is not None and spark.SparkSession.getActiveSession() is not None


def is_submitted() -> bool:
    return "PYSPARK_GATEWAY_PORT" in os.environ


def _sizes(data: Sequence[str]) -> tuple[int | None, int]:
    """On disk and in memory. Reading a path that is missing will say so."""
    with suppress(FileError):
        files = [file for each in data for file in data_files(LocalLocation.of(each))]
        sizes = [(file.size(), _growth(file.name)) for file in files]
        return sum(size for size, _ in sizes), sum(size * growth for size, growth in sizes)
    return None, 0


def _growth(name: str) -> int:
    is_compressed = compression_of(name) or name.lower().endswith((".parquet", ".orc"))
    return _GROWTH_IF_COMPRESSED if is_compressed else _GROWTH_OF_TEXT
