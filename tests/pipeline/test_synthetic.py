import numpy as np
import pytest
from scipy.stats import multivariate_normal
from sklearn.linear_model import LogisticRegression

from sparkcm.core.errors import OptionError
from sparkcm.engines.local.engine import LocalEngine
from sparkcm.engines.spark.engine import SparkEngine
from sparkcm.pipeline.synthetic import KDD_SHAPES, gaussian, kdd
from tests.frames import whole

LOCAL = LocalEngine()


def kdd_arrays(engine, name, rows, seed):
    table = whole(kdd(engine, name, rows, seed))
    indices = table[1].combine_chunks().field("indices").flatten().to_numpy()
    return table[0].to_numpy(), indices.reshape(rows, -1)


def test_gaussian_rows_follow_the_stated_model_and_carry_its_posterior():
    rows = whole(gaussian(LOCAL, 100_000, seed=1)).to_pandas()
    assert list(rows) == ["x1", "x2", "label", "p0", "p1", "p2"]
    points, covariance, joint = rows[["x1", "x2"]].to_numpy(), [[5, 1], [1, 5]], []
    for label, (prior, mean) in enumerate([(0.85, 1), (0.10, 0), (0.05, -1)]):
        members = points[rows.label == label]
        assert len(members) / len(rows) == pytest.approx(prior, abs=0.004)
        np.testing.assert_allclose(members.mean(axis=0), mean, atol=0.1)
        np.testing.assert_allclose(np.cov(members.T), covariance, atol=0.3)
        joint.append(prior * multivariate_normal([mean, mean], covariance).pdf(points))
    np.testing.assert_allclose(rows[["p0", "p1", "p2"]].T, joint / np.sum(joint, axis=0))


@pytest.mark.parametrize(
    ("name", "features_per_row", "nonzeros", "share"),
    [("kdda", 20_216_830 / 8_407_752, 36, 0.85), ("kddb", 29_890_095 / 19_264_097, 29, 0.86)],
)
def test_kdd_rows_have_the_published_shape_and_a_logistic_truth(
    name, features_per_row, nonzeros, share
):
    rows = 45_000
    labels, indices = kdd_arrays(LOCAL, name, rows, seed=0)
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


@pytest.mark.parametrize("make", [gaussian, lambda engine, *rest: kdd(engine, "kdda", *rest)])
def test_rows_depend_on_the_seed_and_not_on_the_engine_or_its_tasks(spark, monkeypatch, make):
    monkeypatch.setattr("sparkcm.engines.spark.engine._BLOCKS_A_TASK", 1)
    rows = whole(make(LOCAL, 25_000, 3))
    assert whole(make(SparkEngine(spark, 0), 25_000, 3)) == rows
    assert whole(make(LOCAL, 25_000, 4))[:5] != rows[:5]


def test_an_unknown_name_and_no_rows_are_refused():
    with pytest.raises(OptionError, match="kdda, kddb"):
        kdd(LOCAL, "kddc", 10, seed=0)
    with pytest.raises(OptionError, match="at least one"):
        gaussian(LOCAL, 0, seed=0)
