"""Saved mixtures were drawn with Spark's `xxhash64`, so ours must equal it to the bit."""

import numpy as np
import pyarrow as pa
import pytest
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.linalg import Vectors

import sparkcm
from sparkcm.core.runtime import hashing
from sparkcm.engines.spark.compat import SPARK
from sparkcm.pipeline import saving
from sparkcm.table import cells, draws
from sparkcm.table.encoder import Encoder, Feature
from sparkcm.table.text_hashing import hashed_texts
from sparkcm.table.vectors import dense_vectors
from tests.frames import from_arrow
from tests.test_saved import SAVED

RANDOM = np.random.default_rng(0)
COLUMNS = {
    "text": ["".join(RANDOM.choice(list("aé😀 "), size)) for size in range(100)],
    "long": RANDOM.integers(-(2**63), 2**63, 100),
    "double": np.r_[0.0, -0.0, RANDOM.normal(size=98) * 10.0 ** RANDOM.integers(-9, 12, 98)],
    "list": [RANDOM.normal(size=size % 5).tolist() for size in range(100)],
}


@pytest.fixture(scope="module")
def frame(spark):
    return from_arrow(spark, pa.table(COLUMNS))


def test_hashes_are_sparks(frame):
    theirs = np.array(frame.selectExpr(*(f"xxhash64({name})" for name in COLUMNS)).collect())
    lists, start = pa.array(COLUMNS["list"]), hashing.start()
    ours = [
        hashed_texts(pa.array(COLUMNS["text"])),
        hashing.hashed(COLUMNS["long"], start),
        hashing.hashed(COLUMNS["double"], start),
        hashing.hashed_lists(lists.offsets.to_numpy(), lists.values.to_numpy(), start),
    ]
    np.testing.assert_array_equal(np.array(ours).view(np.int64).T, theirs)


def test_numbers_become_the_text_that_spark_gives_them(frame):
    theirs = [row[0] for row in frame.selectExpr("string(double)").collect()]
    assert cells.as_text(pa.array(COLUMNS["double"])).to_pylist() == theirs


def test_draws_are_uniform_and_ignore_the_type_of_the_id():
    ids, scores = pa.array(range(20_000)), np.zeros((20_000, 1))
    long, *others = (draws.of_scores(0, scores, ids.cast(x)) for x in ("int64", "int32", "string"))
    assert all((each == long).all() for each in others)
    assert np.histogram(long, 10, (0, 1))[0] == pytest.approx([2_000] * 10, abs=170)


@pytest.mark.parametrize("width", [4, 5, 8])
def test_assembled_features_draw_by_the_storage_that_this_spark_gives_them(spark, width):
    matrix = np.tril(RANDOM.normal(size=(width + 1, width)), -1)
    rows = spark.createDataFrame([(Vectors.dense(row),) for row in matrix], ["parts"])
    assembled = VectorAssembler(inputCols=["parts"], outputCol="v").transform(rows)
    hashed = f"xxhash64(7L, {hashing.DRAW}, xxhash64(v))"
    theirs = assembled.selectExpr(f"shiftrightunsigned({hashed}, 11)")
    encoder = Encoder((Feature("shop", "category"),), before_spark_4_1=SPARK < (4, 1))
    ours = draws.of_features(7, dense_vectors(matrix), encoder, None)
    assert (ours * 2**53).tolist() == [row[0] for row in theirs.collect()]


def test_a_model_remembers_that_an_older_spark_saved_it(tmp_path):
    for name, is_older in (("spark35-1", True), ("dense-1", False)):
        sparkcm.load(SAVED / name).save(tmp_path / name)
        assert saving.load(tmp_path / name).schema.encoder.before_spark_4_1 == is_older
