"""LIBSVM files as frames of `label` and `features`, parsed and written on executors."""

import lzma
from collections.abc import Iterator
from functools import reduce
from urllib.parse import unquote

import pyarrow as pa
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import DoubleType, StructType

from sparkcm.core.errors import DataError, FileError
from sparkcm.io.files import MAX_ORDERED_FILES
from sparkcm.io.libsvm_text import VECTOR_SIZE, BadLine, parse, unparse
from sparkcm.learners.sparse_rows import SparseRows

LABELLED_VECTORS = StructType().add("label", DoubleType()).add("features", VectorUDT())

_XZ_CHUNK_BYTES = 4 << 20


def read_libsvm(spark: SparkSession, paths: list[str]) -> DataFrame:
    """The rows of these files, plain or `.gz`, `.bz2` or `.xz`, in order.

    Indices stay as written, and every vector has `VECTOR_SIZE`: compact the features before
    anything makes them dense. The frame is lazy, so a bad line fails the action that reaches it.
    """
    if len(paths) <= MAX_ORDERED_FILES:
        groups = [[path] for path in paths]
    else:
        groups = [[path for path in paths if _is_xz(path) == xz] for xz in (False, True)]
    scans = [_read(spark, group) for group in groups if group]
    return reduce(lambda first, second: first.union(second), scans)


def libsvm_lines(frame: DataFrame) -> DataFrame:
    """A column `value` with a line for each row of `label` and `features`; indices as they are."""
    rows = frame.select(F.col("label").cast("double"), F.unwrap_udt("features").alias("features"))
    return rows.mapInArrow(_write_lines, "value string")


def _is_xz(path: str) -> bool:
    return path.lower().endswith(".xz")


def _read(spark: SparkSession, paths: list[str]) -> DataFrame:
    if _is_xz(paths[0]):
        # Hadoop has no codec for xz, so such a file reaches Python whole and still compressed.
        files = spark.read.format("binaryFile").load(paths).select("content", "path")
        return files.mapInArrow(_parse_xz, LABELLED_VECTORS)
    lines = spark.read.text(paths).select("value", "_metadata.file_path")
    return lines.mapInArrow(_parse_text, LABELLED_VECTORS)


def _parse_text(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        yield _rows(batch["value"], batch["file_path"])


def _parse_xz(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        for content, path in zip(batch["content"], batch["path"], strict=True):
            try:
                with lzma.open(pa.BufferReader(content.as_buffer())) as file:
                    while chunk := file.read(_XZ_CHUNK_BYTES) + file.readline():
                        lines = pa.array(chunk.splitlines(), pa.large_binary())
                        yield _rows(lines, pa.repeat(path, len(lines)))
            except (lzma.LZMAError, EOFError) as error:
                raise FileError(
                    f"{_readable(path)} is not a whole xz file ({error}). Fetch it again."
                ) from None


def _rows(lines: pa.Array, paths: pa.Array) -> pa.RecordBatch:
    parsed = parse(lines)
    if isinstance(parsed, BadLine):
        raise DataError(
            f"{_readable(paths[parsed.position])} has a line that is not LIBSVM, {parsed.text}: "
            f"{parsed.fault}"
        )
    labels, rows = parsed
    return pa.record_batch({"label": labels, "features": rows.to_arrow(VECTOR_SIZE)})


def _readable(uri: pa.StringScalar) -> str:
    return unquote(uri.as_py()).removeprefix("file://").removeprefix("file:")


def _write_lines(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        for name in ("label", "features"):
            if batch[name].null_count:
                raise DataError(
                    f"Column '{name}' has nulls, which LIBSVM cannot hold. "
                    "Drop those rows, or write Parquet."
                )
        lines = unparse(batch["label"], SparseRows.from_arrow(batch["features"]))
        yield pa.record_batch({"value": lines})
