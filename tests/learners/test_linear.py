import numpy as np
import pyarrow as pa
import pytest
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.linalg import Vectors
from scipy.sparse import csr_array
from scipy.special import softmax

from sparkcm.learners.examples import Examples
from sparkcm.learners.linear import LinearScorer
from sparkcm.learners.logistic_solver import LogisticFit
from sparkcm.table.columns import FEATURES, SCORES
from tests.frames import arrow_vectors

KEPT = np.arange(0, 60, 2, dtype=np.int32)


def random_matrix(rows):
    random = np.random.default_rng(0)
    return random.normal(size=(rows, 60)) * (random.random((rows, 60)) < 0.6)


def sparse(row):
    return Vectors.sparse(len(row), np.flatnonzero(row), row[row != 0])


def scores(vectors, coefficients, intercepts, kept=KEPT, width=None):
    scorer = LinearScorer(kept, coefficients, intercepts, dense_width=width)
    return scorer.score(pa.record_batch({FEATURES: arrow_vectors(vectors)}))[SCORES].to_pylist()


@pytest.mark.parametrize(("classes", "standardised"), [(2, True), (3, True), (3, False)])
def test_the_local_solver_finds_mllibs_model(spark, classes, standardised):
    matrix, weights = random_matrix(300)[:, :6] * [1, 10, 0.1, 1, 0, 1], np.arange(300) % 4 + 1.0
    labels = (np.arange(300) + (matrix[:, 0] > 0)) // 2 % classes * (matrix[:, 1] < 5)
    rows = zip(labels.tolist(), map(sparse, matrix), weights.tolist(), strict=True)
    frame = spark.createDataFrame(rows, ["label", "features", "w"]).coalesce(1)
    mllib = LogisticRegression(weightCol="w", regParam=0.01, standardization=standardised, tol=1e-9)
    expected = [row.probability for row in mllib.fit(frame).transform(frame).collect()]
    for features in (matrix, csr_array(matrix)):
        fit = LogisticFit(classes, 6, matrix.size, 0.01, standardised, 100)
        model = fit.solve([Examples(features, labels, weights, weights)])
        found = scores(map(sparse, matrix), model.coefficients, model.intercepts, KEPT[:6] // 2)
        np.testing.assert_allclose(found, expected, atol=2e-3)


@pytest.mark.parametrize(("kept", "width"), [(KEPT, None), (np.arange(60, dtype=np.int32), 60)])
def test_scores_are_the_same_to_the_bit_in_any_batch_and_storage(kept, width):
    matrix, random = random_matrix(41), np.random.default_rng(1)
    model = random.normal(size=(20, len(kept))), random.normal(size=20), kept, width
    together = scores(map(sparse, matrix), *model)
    assert [scores([Vectors.dense(row)], *model)[0] for row in matrix] == together
    assert scores(map(Vectors.dense, matrix), *model) == together
    np.testing.assert_allclose(together, softmax(matrix[:, kept] @ model[0].T + model[1], axis=1))


def test_null_empty_huge_and_nan_rows_score_sensibly():
    vectors = [Vectors.sparse(60, each) for each in ({}, {0: 1e6}, {0: -1e6}, {0: np.nan})]
    found = scores([*vectors, None], np.ones((1, len(KEPT))), np.zeros(1))
    assert found == [[0.5, 0.5], [0, 1], [1, 0], None, None]
