"""Parquet and ORC through PyArrow, with the columns and types that Spark gives them."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from sparkcm.core.errors import DataError
from sparkcm.core.runtime.batching import gathered
from sparkcm.files.locations import Location, damaged, partition_keys, reporting
from sparkcm.table.types import usual_type
from sparkcm.table.vectors import is_ml_vector

_SPARK_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata"
_CELLS_A_BATCH, _FEWEST_ROWS, _MOST_ROWS = 1_000_000, 2_000, 262_144
_ROW_GROUP_BYTES = 64 << 20


@dataclass(frozen=True)
class ColumnarFiles:
    """Some Parquet or ORC files, under one schema that has every column of any of them."""

    files: Sequence[Location]
    keys: Sequence[dict[str, str | None]]  # the columns in each one's path
    format: str
    schema: pa.Schema
    metadata: dict[str, dict[str, Any]]

    @staticmethod
    def of(root: Location, files: Sequence[Location], format: str) -> "ColumnarFiles":
        schemas = [_schema(file, format) for file in files]
        if any(len({name.casefold() for name in each.names}) < len(each) for each in schemas):
            raise DataError(f"'{root}' has two columns of one name. Rename one of them.")
        try:
            schema = pa.unify_schemas(schemas, promote_options="permissive")
        except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
            raise DataError(
                f"'{root}' has files whose columns or types differ ({error}). "
                "Pass a glob for the files of one table."
            ) from None
        fields = json.loads((schema.metadata or {}).get(_SPARK_SCHEMA, "{}")).get("fields", [])
        keys = [partition_keys(root, file) for file in files]
        types = {each.name: each.type for each in schema}
        types |= {name: _key_type([each.get(name) for each in keys]) for name in keys[0]}
        metadata = {each["name"]: each["metadata"] for each in fields}
        return ColumnarFiles(files, keys, format, pa.schema(types), metadata)

    def batches(self, names: list[str]) -> Iterator[pa.RecordBatch]:
        for file, keys in zip(self.files, self.keys, strict=True):
            with _reading(file):
                for batch in self._stored(str(file), names):
                    stored = dict(zip(batch.schema.names, batch.columns, strict=True))
                    stored |= {x: pa.repeat(pa.scalar(keys[x], "string"), len(batch)) for x in keys}
                    columns = [
                        stored.get(name, pa.nulls(len(batch))).cast(self.schema.field(name).type)
                        for name in names
                    ]
                    yield pa.RecordBatch.from_arrays(columns, names)

    def _stored(self, path: str, names: list[str]) -> Iterator[pa.RecordBatch]:
        if self.format == "orc":
            from pyarrow import orc

            stripes = orc.ORCFile(path)
            return (stripes.read_stripe(at) for at in range(stripes.nstripes))
        reader = _parquet_file(path)
        rows = min(max(_CELLS_A_BATCH // len(names), _FEWEST_ROWS), _MOST_ROWS)
        present = [name for name in reader.schema_arrow.names if name in set(names)]
        # A group at a time, or the reader would hold on to all that it has read.
        return (
            batch
            for group in range(reader.num_row_groups)
            for batch in reader.iter_batches(rows, [group], present, use_threads=False)
        )


def write_parquet(batches: Iterator[pa.RecordBatch], schema: pa.Schema, folder: Location) -> None:
    from pyarrow import parquet

    if any(is_ml_vector(each.type) for each in schema):  # or Spark would see plain structs
        from sparkcm.engines.spark_types import spark_schema

        schema = schema.with_metadata({_SPARK_SCHEMA: spark_schema(schema).json()})
    folder.make_folder()
    path = str(folder / "part-00000.parquet")
    options = {"coerce_timestamps": "us", "allow_truncated_timestamps": True}  # as Spark has them
    with reporting(folder, "write"), parquet.ParquetWriter(path, schema, **options) as writer:
        for run in gathered(batches, lambda batch: batch.nbytes, _ROW_GROUP_BYTES):
            writer.write_table(pa.Table.from_batches(run))
    (folder / "_SUCCESS").write([])


def _parquet_file(path: str) -> Any:
    from pyarrow import parquet

    return parquet.ParquetFile(path, coerce_int96_timestamp_unit="us", buffer_size=1 << 20)


def _schema(file: Location, format: str) -> pa.Schema:
    with _reading(file):
        if format == "orc":
            from pyarrow import orc

            schema, instants = orc.ORCFile(str(file)).schema, set()
        else:
            reader = _parquet_file(str(file))
            schema = reader.schema_arrow
            instants = {each.path for each in reader.schema if each.physical_type == "INT96"}
    instant = pa.timestamp("us", "UTC")
    fields = [(f.name, instant if f.name in instants else usual_type(f.type)) for f in schema]
    return pa.schema(fields, schema.metadata)


def _key_type(values: list[str | None]) -> pa.DataType:
    for kind in (pa.int32(), pa.int64(), pa.float64(), pa.date32()):
        with suppress(pa.ArrowInvalid):
            return pa.array(values, pa.string()).cast(kind).type
    return pa.string()


@contextmanager
def _reading(file: Location) -> Iterator[None]:
    try:
        with reporting(file, "read"):
            yield
    except pa.ArrowInvalid as error:
        raise damaged(file) from error
