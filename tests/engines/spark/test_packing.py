import numpy as np
import pyarrow as pa
import pytest
from pyspark.ml.linalg import Vectors

from sparkcm.engines.spark.engine import SparkEngine
from sparkcm.engines.spark.packing import as_cell, from_cell
from sparkcm.files.libsvm import parse
from sparkcm.rows import collect
from sparkcm.table.kernels import rows_at
from sparkcm.table.vectors import sparse_vectors
from tests.frames import arrow_vectors


def parsed(value):
    line = b"1 " + b" ".join(b"%d:%s" % (index, value) for index in range(100))
    return sparse_vectors(parse(b"\n".join([line, b"0", b"1 7:" + value] * 20))[1], 100)


@pytest.mark.parametrize(
    "vectors",
    [
        parsed(b"1"),
        parsed(b"1")[4:9],
        parsed(b"0.5"),
        arrow_vectors([Vectors.dense(1, 1), None, Vectors.sparse(2, {1: 1})]),
    ],
)
def test_vectors_come_back_from_a_cell_whole_and_can_be_picked_from(vectors):
    back = from_cell(as_cell(pa.record_batch({"x": vectors}))[0].as_buffer())
    assert back["x"].to_pylist() == vectors.to_pylist()
    assert rows_at(back, np.array([2, 0]))["x"].to_pylist() == vectors.take([2, 0]).to_pylist()


def test_binary_features_take_less_than_half_the_bytes():
    ones, halves = (as_cell(pa.record_batch({"x": parsed(x)})).nbytes for x in (b"1", b"0.5"))
    assert ones < halves / 2


def test_cached_vectors_stay_in_the_jvm_when_only_other_columns_are_wanted(spark):
    table = pa.table({"a": range(60), "x": parsed(b"0.5"), "b": ["text"] * 60})
    with SparkEngine(spark, driver_rows=0) as engine:
        rows = engine.rows_of(table).cache()
        assert collect(rows, 60).to_pylist() == table.to_pylist()
        assert collect(narrow := rows.select(["b", "a"]), 60) == table.select(["b", "a"])
        assert narrow.source.columns == ["cell"]
        later = rows.map(lambda batch: batch[:5]).select(["a"])
        assert collect(later, 60) == table.select(["a"])[:5]
