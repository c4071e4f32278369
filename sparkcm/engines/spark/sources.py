"""Files as DataFrames. Spark parses Parquet and ORC, and only fetches the bytes of text."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import TypeVar

from pyspark.sql import DataFrame, SparkSession

from sparkcm.engines.spark.failures import explained
from sparkcm.files.locations import Location, as_pattern, partition_keys
from sparkcm.files.text import TextFile

File = TypeVar("File")

# One scan takes its files by size, and a scan for each is slow to plan: so the order of the files
# is kept while they are few. The order within a file always is.
_MOST_ORDERED_FILES = 32
_WHOLE_BYTES, _SMALL_BYTES = 128 << 20, 4 << 20


def text_frame(spark: SparkSession, files: Sequence[TextFile]) -> DataFrame:
    """In the form that `tasks.chunked` takes."""

    def manner(file: TextFile) -> tuple[str | None, str | None]:
        """The line end to read it by, or None for all at once; and its name if it needs a scan."""
        if file.line_end is None or file.size < (_SMALL_BYTES if file.can_split else _WHOLE_BYTES):
            return None, None
        return file.line_end, None if file.can_split else file.uri

    def scan(group: list[TextFile]) -> DataFrame:
        (line_end, alone), paths = manner(group[0]), [as_pattern(file.uri) for file in group]
        if line_end is None:
            whole = spark.read.format("binaryFile").load(paths)
            return whole.selectExpr("_metadata.file_path AS path", "true AS is_whole", "content")
        lines = spark.read.text(paths, lineSep=line_end).selectExpr(
            "_metadata.file_path AS path", "false AS is_whole", "binary(value) AS content"
        )
        return lines.coalesce(1) if alone else lines

    with explained():
        return _stacked(files, manner, scan)


def columnar_frame(
    spark: SparkSession, root: Location, files: Sequence[Location], format: str
) -> DataFrame:
    """Under one schema for all the files."""
    settings = {"mergeSchema": "true"}
    if partition_keys(root, files[0]):
        settings["basePath"] = root.uri
    else:
        settings["recursiveFileLookup"] = "true"
    with explained(str(root)):
        whole = spark.read.load([file.pattern for file in files], format, **settings)
        if len(files) == 1:
            return whole

        def scan(group: list[Location]) -> DataFrame:
            paths = [file.pattern for file in group]
            return spark.read.load(paths, format, whole.schema, **settings)

        return _stacked(files, lambda _: None, scan)


def _stacked(
    files: Sequence[File], kind: Callable[[File], object], scan: Callable[[list[File]], DataFrame]
) -> DataFrame:
    groups: dict[object, list[File]] = {}
    for number, file in enumerate(files):
        groups.setdefault(number if len(files) <= _MOST_ORDERED_FILES else kind(file), []).append(
            file
        )
    return reduce(lambda above, below: above.unionByName(below), map(scan, groups.values()))
