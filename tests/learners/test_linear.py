import numpy as np
import pytest
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions as F
from scipy.special import softmax

from sparkcm.learners.compaction import compacted
from sparkcm.learners.linear import linear_probabilities

KEPT = np.arange(0, 60, 2, dtype=np.int32)


def random_matrix(rows):
    random = np.random.default_rng(0)
    return random.normal(size=(rows, 60)) * (random.random((rows, 60)) < 0.6)


def sparse(row):
    return Vectors.sparse(len(row), np.flatnonzero(row), row[row != 0])


def scores(spark, vectors, coefficients, intercepts):
    frame = spark.createDataFrame([(vector,) for vector in vectors], ["v"])
    column = linear_probabilities(F.col("v"), KEPT, coefficients, intercepts)
    return [row[0] for row in frame.select(column).collect()]


@pytest.mark.parametrize("classes", [2, 3])
def test_raw_features_score_as_compacted_ones_do_in_mllib(spark, classes):
    rows = [(float(i % classes), sparse(row)) for i, row in enumerate(random_matrix(40))]
    frame = spark.createDataFrame(rows, ["label", "raw"])
    frame = frame.withColumn("features", compacted(F.col("raw"), KEPT))
    model = LogisticRegression(maxIter=3).fit(frame)
    ours = linear_probabilities(
        F.col("raw"), KEPT, model.coefficientMatrix.toArray(), model.interceptVector.toArray()
    )
    both = np.array(model.transform(frame).select(ours, "probability").collect())
    np.testing.assert_allclose(both[:, 0], both[:, 1], atol=1e-12)


def test_scores_are_the_same_to_the_bit_in_any_batch_and_storage(spark):
    matrix, random = random_matrix(41), np.random.default_rng(1)
    coefficients, intercepts = random.normal(size=(20, len(KEPT))), random.normal(size=20)
    together = scores(spark, map(sparse, matrix), coefficients, intercepts)
    spark.conf.set("spark.sql.execution.arrow.maxRecordsPerBatch", "1")
    try:
        assert scores(spark, map(Vectors.dense, matrix), coefficients, intercepts) == together
    finally:
        spark.conf.unset("spark.sql.execution.arrow.maxRecordsPerBatch")
    expected = softmax(matrix[:, KEPT] @ coefficients.T + intercepts, axis=1)
    np.testing.assert_allclose(together, expected)


def test_null_empty_huge_and_nan_rows_score_sensibly(spark):
    entries = [{}, {0: 1e6}, {0: -1e6}, {0: np.nan}]
    vectors = [*(Vectors.sparse(60, each) for each in entries), None]
    *rows, null = scores(spark, vectors, np.ones((1, len(KEPT))), np.zeros(1))
    np.testing.assert_equal(rows, [[0.5, 0.5], [0, 1], [1, 0], [np.nan, np.nan]])
    assert null is None
