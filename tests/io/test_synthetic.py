import numpy as np
import pytest
from pyspark.sql import functions as F
from scipy.stats import multivariate_normal
from sklearn.linear_model import LogisticRegression

from sparkcm.core.errors import OptionError
from sparkcm.engine.versions import to_arrow
from sparkcm.io import synthetic
from sparkcm.io.synthetic import KDD_SHAPES, gaussian, kdd


def kdd_arrays(spark, name, rows, seed):
    frame = kdd(spark, name, rows, seed)
    table = to_arrow(frame.select("label", F.unwrap_udt("features")["indices"]))
    indices = table[1].combine_chunks().flatten().to_numpy()
    return table[0].to_numpy(), indices.reshape(rows, -1)


def test_gaussian_rows_follow_the_stated_model_and_carry_its_posterior(spark):
    rows = gaussian(spark, 100_000, seed=1).toPandas()
    assert list(rows) == ["x1", "x2", "label", "p0", "p1", "p2"]
    points, covariance, joint = rows[["x1", "x2"]].to_numpy(), [[5, 1], [1, 5]], []
    for label, (prior, mean) in enumerate([(0.85, 1), (0.10, 0), (0.05, -1)]):
        members = points[rows.label == label]
        assert len(members) / len(rows) == pytest.approx(prior, abs=0.004)
        np.testing.assert_allclose(members.mean(axis=0), mean, atol=0.1)
        np.testing.assert_allclose(np.cov(members.T), covariance, atol=0.3)
        joint.append(prior * multivariate_normal([mean, mean], covariance).pdf(points))
    np.testing.assert_allclose(rows[["p0", "p1", "p2"]].T, joint / np.sum(joint, axis=0))


def test_gaussian_rows_depend_on_the_seed_and_not_on_the_partitions(spark):
    rows = gaussian(spark, 50, seed=1).collect()
    spark.conf.set("spark.sql.leafNodeDefaultParallelism", "7")
    try:
        assert gaussian(spark, 50, seed=1).collect() == rows
    finally:
        spark.conf.unset("spark.sql.leafNodeDefaultParallelism")
    assert not set(gaussian(spark, 50, seed=2).collect()) & set(rows)


@pytest.mark.parametrize(
    ("name", "features_per_row", "nonzeros", "share"),
    [("kdda", 20_216_830 / 8_407_752, 36, 0.85), ("kddb", 29_890_095 / 19_264_097, 29, 0.86)],
)
def test_kdd_rows_have_the_published_shape_and_a_logistic_truth(
    spark, name, features_per_row, nonzeros, share
):
    rows = 45_000
    labels, indices = kdd_arrays(spark, name, rows, seed=0)
    assert indices.shape == (rows, nonzeros)
    assert (np.diff(indices) > 0).all()
    assert indices.min() == 1
    assert 0.99 < indices.max() / (rows * features_per_row) <= 1.0001
    assert labels.mean() == pytest.approx(share, abs=0.006)

    shape = KDD_SHAPES[name].scaled(rows)
    margins = shape.weights(indices).sum(axis=1, keepdims=True) + shape.intercept()
    calibration = LogisticRegression().fit(margins, labels)
    assert calibration.coef_.item() == pytest.approx(1, abs=0.05)
    assert calibration.intercept_.item() == pytest.approx(0, abs=0.06)


def test_about_two_million_features_of_kdda_are_seen_ten_times():
    shape, sample = KDD_SHAPES["kdda"], 100_000
    indices = shape.draw(np.random.default_rng(0), sample)
    near_two_million = np.count_nonzero(abs(indices - 2_000_000) < 100_000) / 200_000
    assert near_two_million * shape.rows / sample == pytest.approx(10, rel=0.1)


def test_kdd_rows_depend_on_the_seed_and_not_on_the_tasks(spark, monkeypatch):
    labels, indices = kdd_arrays(spark, "kdda", 25_000, seed=-3)
    assert (kdd_arrays(spark, "kdda", 25_000, seed=4)[1] != indices).any(axis=1).all()
    monkeypatch.setattr(synthetic, "_BLOCKS_PER_TASK", 1)
    np.testing.assert_equal(kdd_arrays(spark, "kdda", 25_000, seed=-3), (labels, indices))


def test_an_unknown_name_and_no_rows_are_refused(spark):
    with pytest.raises(OptionError, match="kdda, kddb"):
        kdd(spark, "kddc", 10, seed=0)
    with pytest.raises(OptionError, match="at least one"):
        gaussian(spark, 0, seed=0)
