import numpy as np
import pytest
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions as F
from scipy.special import softmax

from sparkcm.learners.kept_features import KeptFeatures
from sparkcm.learners.linear_scorer import LinearScorer

KEPT = np.arange(0, 60, 2, dtype=np.int32)


def random_matrix(rows):
    random = np.random.default_rng(0)
    return random.normal(size=(rows, 60)) * (random.random((rows, 60)) < 0.6)


def sparse(row):
    return Vectors.sparse(len(row), np.flatnonzero(row), row[row != 0])


def scores(spark, vectors, coefficients, intercepts):
    frame = spark.createDataFrame([(vector,) for vector in vectors], ["v"])
    scorer = LinearScorer(KEPT, coefficients, intercepts, unit_rows=False)
    return [row.p for row in scorer.score(frame, F.col("v"), "p").collect()]


@pytest.mark.parametrize("classes", [2, 3])
def test_raw_features_score_as_compacted_ones_do_in_mllib(spark, classes):
    rows = [(float(i % classes), sparse(row)) for i, row in enumerate(random_matrix(40))]
    frame = spark.createDataFrame(rows, ["label", "raw"])
    frame = KeptFeatures(KEPT).with_vectors(frame, F.col("raw"), "features")
    model = LogisticRegression(maxIter=3).fit(frame)
    weights = model.coefficientMatrix.toArray(), model.interceptVector.toArray()
    scored = LinearScorer(KEPT, *weights, False).score(model.transform(frame), F.col("raw"), "p")
    both = np.array(scored.select("p", "probability").collect())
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
