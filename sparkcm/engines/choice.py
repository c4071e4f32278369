"""Which engine runs a job."""

import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from sparkcm.core.errors import FileError, OptionError, SparkcmError, listing, suggestion
from sparkcm.core.runtime import machine
from sparkcm.files.locations import LocalLocation, Location, compression_of, data_files, is_local

NAMES = ("auto", "local", "spark")

# The memory that a job takes for each byte of its files.
_GROWTH_OF_TEXT, _GROWTH_IF_COMPRESSED = 4, 16


@dataclass(frozen=True)
class Choice:
    name: str
    reason: str | None = None  # why Spark, if the user may not expect it
    size: int | None = None  # of the data, in bytes, if it is in local files
    is_text: bool = False  # as far as the names of such files tell


def choose_engine(
    asked: str | None,
    data: Sequence[str],
    others: Iterable[str] = (),
    spark_only: str | None = None,
) -> Choice:
    """Choose the engine. `others` are further paths, and `spark_only` is what needs Spark."""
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
    files = None if needs else _files(data)
    size = None if files is None else sum(each.size() for each in files)
    is_text = files is not None and not any(_is_columnar(each.name) for each in files)
    if asked == "spark" or is_on_spark() or (size is None and "HADOOP_CONF_DIR" in os.environ):
        return Choice("spark", None, size, is_text)
    if needs:
        return Choice("spark", f"{needs} needs Spark")
    memory = machine.memory()
    if (footprint := _footprint(files or (), memory / 2)) > memory / 2:
        reason = (
            f"The data would take about {footprint / 2**30:,.1f} GiB, which is over half of this "
            f"machine's {memory / 2**30:,.1f} GiB, so it goes to Spark"
        )
        return Choice("spark", reason, size, is_text)
    return Choice("local")


def is_on_spark() -> bool:
    """Tell whether Spark is running, without importing or starting it."""
    if is_submitted():
        return True
    spark = sys.modules.get("pyspark.sql")
    return spark is not None and spark.SparkSession.getActiveSession() is not None


def is_submitted() -> bool:
    return "PYSPARK_GATEWAY_PORT" in os.environ


def _files(data: Sequence[str]) -> list[Location] | None:
    """List the data's files. A missing path is left for the reader to report."""
    with suppress(FileError):
        return [file for each in data for file in data_files(LocalLocation.of(each))]
    return None


def _footprint(files: Sequence[Location], room: float) -> int:
    """Return the memory that a job takes.

    The files are looked into only where that could decide.
    """
    guesses = [file.size() * _growth(file.name) for file in files]
    if room < sum(guesses) < room * _GROWTH_IF_COMPRESSED:
        return sum(map(_by_content, files, guesses))
    return sum(guesses)


def _by_content(file: Location, guess: int) -> int:
    """LIBSVM's text shrinks as it is parsed, and Parquet's footer counts its values."""
    import pyarrow as pa
    from pyarrow import parquet

    from sparkcm.files.formats import ReadOptions, common_format

    with suppress(SparkcmError, pa.ArrowInvalid, OSError):
        if common_format([file], ReadOptions()) == "libsvm":
            return guess // 2
        footer = parquet.read_metadata(str(file))
        groups = map(footer.row_group, range(footer.num_row_groups))
        chunks = (group.column(at) for group in groups for at in range(group.num_columns))
        plain = sum(max(8 * each.num_values, each.total_uncompressed_size) for each in chunks)
        return plain * _GROWTH_OF_TEXT
    return guess


def _growth(name: str) -> int:
    is_compressed = compression_of(name) or _is_columnar(name)
    return _GROWTH_IF_COMPRESSED if is_compressed else _GROWTH_OF_TEXT


def _is_columnar(name: str) -> bool:
    return name.lower().endswith((".parquet", ".orc"))
