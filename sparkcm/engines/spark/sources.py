"""Files as DataFrames. Spark parses Parquet and ORC, and only fetches the bytes of text."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from math import ceil
from typing import TypeVar

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import TimestampType

from sparkcm.engines.spark import compat, tasks, tree
from sparkcm.engines.spark.failures import explained
from sparkcm.engines.spark.sql import column
from sparkcm.files.locations import Location, as_pattern, compression_of, partition_keys
from sparkcm.files.text import RAW_SEPARATOR, SPARKS_CODECS, TextFile

File = TypeVar("File")

# One scan takes its files by size, and a scan for each is slow to plan: so the order of the files
# is kept while they are few. The order within a file always is.
_MOST_ORDERED_FILES = 32
_WHOLE_BYTES, _SMALL_BYTES, _BYTES_A_TASK = 128 << 20, 4 << 20, 64 << 20
_MOST_COMPRESSION = 20  # beyond which the last task gets more than the others

# A cluster's own settings may otherwise have Spark pass over a file without a word.
_STRICT = {"ignoreMissingFiles": "false", "ignoreCorruptFiles": "false"}
_PATH = "_metadata.file_path AS path"


def text_frame(spark: SparkSession, files: Sequence[TextFile]) -> DataFrame:
    """Read text files in the form that `tasks.chunked` takes."""

    def manner(file: TextFile) -> tuple[str | None, str | None]:
        """Return the line end to read it by, or None for all at once; and its name if one task
        must read it.
        """
        if file.line_end is None:  # a cell holds 2 GiB, so a large one comes as raw pieces
            is_raw = file.size >= _WHOLE_BYTES and compression_of(file.name) not in SPARKS_CODECS
            return (RAW_SEPARATOR, file.uri) if is_raw else (None, None)
        if file.size < (_SMALL_BYTES if file.can_split else _WHOLE_BYTES):
            return None, None
        is_large_stream = compression_of(file.name) == "gz" and file.size >= _WHOLE_BYTES
        return file.line_end, file.uri if is_large_stream or not file.can_split else None

    def scan(group: list[TextFile]) -> DataFrame:
        (line_end, alone), paths = manner(group[0]), [as_pattern(file.uri) for file in group]
        reader = spark.read.options(**_STRICT)
        if line_end is None:
            whole = reader.format("binaryFile").load(paths)
            return whole.selectExpr(_PATH, f"{tasks.FILE} AS form", "content")
        lines = reader.text(paths, lineSep=line_end)
        lines = lines.selectExpr(_PATH, f"{tasks.LINE} AS form", "binary(value) AS content")
        return _cut_and_dealt(lines, group[0]) if alone else lines

    with explained():
        return _stacked(files, manner, scan)


def _cut_and_dealt(lines: DataFrame, file: TextFile) -> DataFrame:
    """Have one task find where the records end, and deal its chunks out, in order, to be parsed."""
    size = file.size * (_MOST_COMPRESSION if compression_of(file.name) else 1)
    chunks = lines.coalesce(1).mapInArrow(partial(tasks.cut, file), tasks.CUT)
    dealt = tree.dealt(chunks, ceil(size / _BYTES_A_TASK), f"start DIV {_BYTES_A_TASK}")
    return dealt.sortWithinPartitions("start").selectExpr(
        "path", f"{tasks.CHUNK} AS form", "content"
    )


def columnar_frame(
    spark: SparkSession, root: Location, files: Sequence[Location], format: str
) -> DataFrame:
    """Read the files under one schema for them all."""
    settings = {"mergeSchema": "true", **_STRICT}
    if partition_keys(root, files[0]):
        settings["basePath"] = root.uri
    else:
        settings["recursiveFileLookup"] = "true"
    with explained(str(root)):
        is_ordered = 1 < len(files) <= _MOST_ORDERED_FILES
        places = [root] if len(files) > _MOST_ORDERED_FILES and _are_all(root, files) else files
        whole = spark.read.load([each.pattern for each in places], format, **settings)

        def scan(group: list[Location]) -> DataFrame:
            paths = [file.pattern for file in group]
            return spark.read.load(paths, format, whole.schema, **settings)

        frame = _stacked(files, lambda _: None, scan) if is_ordered else whole
        return _in_any_zone(frame, list(partition_keys(root, files[0])), format)


def _are_all(root: Location, files: Sequence[Location]) -> bool:
    """Tell whether Spark may list the folder itself. It asks after each file that it is given."""
    below = root.files_below().values() if root.is_folder() else ()
    return {file.uri for file in below} == {file.uri for file in files}


def _in_any_zone(frame: DataFrame, keys: list[str], format: str) -> DataFrame:
    """Read times in UTC. In a folder's name or in ORC, Spark would give them the machine's zone."""
    changed = {}
    for name in (each.name for each in frame.schema if each.dataType == TimestampType()):
        if name in keys:
            changed[name] = column(name).cast("string")
        elif format == "orc":
            zone = F.lit(compat.machine_zone(frame.sparkSession))
            changed[name] = F.convert_timezone(None, zone, column(name).cast("timestamp_ntz"))
    return frame.withColumns(changed) if changed else frame


def _stacked(
    files: Sequence[File], kind: Callable[[File], object], scan: Callable[[list[File]], DataFrame]
) -> DataFrame:
    groups: dict[object, list[File]] = {}
    for number, file in enumerate(files):
        groups.setdefault(number if len(files) <= _MOST_ORDERED_FILES else kind(file), []).append(
            file
        )
    return reduce(lambda above, below: above.unionByName(below), map(scan, groups.values()))
