"""Spark reads lazily, so a fault in a file surfaces as a failed job. This finds its cause."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import unquote

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException

from sparkcm.core import errors
from sparkcm.core.errors import DataError, FileError, SetupError, SparkcmError
from sparkcm.engines.spark.compat import full_text
from sparkcm.files.locations import DISK_FULL

_OURS = re.compile(
    r"sparkcm\.core\.errors\.(\w+): (.*?)(?= SQLSTATE|\n\s*\n|\n\s+at |\nJVM stack|\s*\Z)",
    re.DOTALL,
)
_FILE = re.compile(
    r"(?:while reading file|footer for file:?|Malformed ORC file|NotFoundException: File) "
    r"(?:\w*\{path=)?(\w+:/.*?)(?:\. |\.?$|; | SQLSTATE| does not exist)",
    re.MULTILINE,
)
_CAUSES: list[tuple[str, type[SparkcmError], str]] = [
    (
        "No space left on device|Disk quota exceeded",
        FileError,
        DISK_FULL,
    ),
    (
        "LOCATION_ALREADY_EXISTS",
        FileError,
        "The table's folder exists, but the catalogue does not list it. Configure a metastore, "
        "or write .parquet.",
    ),
    (
        "OutOfMemoryError",
        SetupError,
        "Spark ran out of memory. Give it more: SPARK_DRIVER_MEMORY=16g for a local run, or "
        "--driver-memory and --executor-memory for spark-submit.",
    ),
    ("Relative path in absolute URI", FileError, "Spark cannot take a colon in a file's name."),
    ("TABLE_OR_VIEW_ALREADY_EXISTS", FileError, "Another writer has created the table meanwhile."),
    (
        "exceeds the max length allowed",
        FileError,
        "{file} is too large to be read in one piece. Decompress it, or save it as UTF-8.",
    ),
    ("SCHEMA_NOT_FOUND", FileError, "The table's database does not exist. Create it first."),
    (
        "FILE_NOT_EXIST|underlying files have been updated",
        FileError,
        "{file} vanished while it was being read. Run again once nothing is writing to it.",
    ),
    (
        "CANNOT_MERGE_SCHEMAS|PARQUET_COLUMN_DATA_TYPE_MISMATCH|CONFLICTING_(PARTITION|DIRECTORY)",
        DataError,
        "{file} has files whose columns or types differ. Pass a glob for the files of one table.",
    ),
    (
        "PARQUET_TYPE_ILLEGAL",
        DataError,
        "{file} has a type that Spark cannot read, such as nanosecond timestamps. "
        "In pandas, save it with to_parquet(coerce_timestamps='us').",
    ),
    (
        "COLUMN_ALREADY_EXISTS(?s:.*)DataSource",
        DataError,
        "{file} has two columns of one name. Rename one of them.",
    ),
    (
        "(FAILED_READ_FILE|while reading file|Error reading from input)(?s:.*)"
        "(EOFException|end of (input )?stream|CRC|ZipException|Checksum)"
        "|CANNOT_READ_FILE_FOOTER|is not a Parquet file|Malformed ORC|Could not read footer",
        FileError,
        "{file} is cut short or damaged. Fetch or export it again.",
    ),
    (
        "FAILED_READ_FILE|error while reading file",
        FileError,
        "{file} cannot be read. Check that it is whole and readable.",
    ),
]


def explain_failure(error: Exception, source: str | None = None) -> SparkcmError | None:
    """Return the user's error behind one of Spark's, if there is one.

    `source` is what was being read.
    """
    text = full_text(error)
    if ours := _OURS.search(text):
        return getattr(errors, ours[1], DataError)(ours[2])
    if named := _FILE.search(text):
        source = re.sub("^file:/+", "/", unquote(named[1]))
    for pattern, kind, message in _CAUSES:
        if re.search(pattern, text):
            return kind(message.format(file=f"'{source}'" if source else "The input"))
    return None


@contextmanager
def explained(source: str | None = None) -> Iterator[None]:
    """Raise the user's error in place of Spark's."""
    try:
        yield
    except (PySparkException, Py4JError) as error:
        if cause := explain_failure(error, source):
            raise cause from error
        raise
