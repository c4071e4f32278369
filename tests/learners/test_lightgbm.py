import builtins
import json

import lightgbm
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.metrics import roc_auc_score

import sparkcm
from sparkcm.learners.residual_screen import misses_something
from sparkcm.pipeline.saving import load
from sparkcm.table.vectors import dense_vectors, sparse_rows_of, sparse_vectors


def crossed(rows, seed=0, classes=2):
    """The label hangs on a category times a number, and on whether another number is missing."""
    random = np.random.default_rng(seed)
    shop, size, age = (
        random.integers(0, 12, rows),
        random.normal(size=rows),
        random.normal(size=rows),
    )
    is_blank = random.random(rows) < 0.2
    margins = 4 * np.where(shop % 2, size, -size) + 6 * is_blank + random.logistic(size=rows)
    columns = {
        "shop": [f"s{x}" for x in shop],
        "size": size,
        "age": np.where(is_blank, np.nan, age),
    }
    return pd.DataFrame(columns).assign(label=np.digitize(margins, [1, 4][: classes - 1]))


def learner_of(model):
    return model.report.to_dict()["learner"]


def codes(model):
    return [each["code"] for each in model.report.to_dict()["warnings"]]


@pytest.mark.parametrize("classes", [2, 3])
def test_the_saved_text_is_lightgbms_own_with_native_categories_and_blanks(tmp_path, classes):
    rows, later = crossed(2_000, classes=classes), crossed(500, 1, classes)
    sparkcm.train(rows, "accuracy", learner="lightgbm").save(tmp_path / "m")
    booster = lightgbm.Booster(model_str=load(tmp_path / "m").scorer.model.decode())
    shops = sorted(rows["shop"].unique())
    expected = booster.predict(np.c_[later[["size", "age"]], later["shop"].map(shops.index) + 1])
    found = sparkcm.load(tmp_path / "m").predict_proba(later)
    assert found[:, -1] == pytest.approx(expected.reshape(len(later), -1)[:, -1])
    assert "cat_threshold" in booster.model_to_string()
    assert (found.argmax(axis=1) == later["label"]).mean() > 0.75


def test_both_engines_fit_the_same_trees_and_spark_scores_them(
    local_cli, spark_cli, as_csv, tmp_path
):
    path, decided = as_csv(crossed(1_500)), []
    for name, cli in (("here", local_cli), ("there", spark_cli)):
        flags = "--metric", "f1", "--learner", "lightgbm", "--out", tmp_path / name
        assert cli("train", path, *flags).status == 0
        out = tmp_path / f"{name}.csv"
        assert cli("predict", tmp_path / name, path, "--probabilities", "--out", out).status == 0
        decided.append(pd.read_csv(out))
    pd.testing.assert_frame_equal(*decided)


@pytest.mark.focused
def test_on_spark_it_learns_from_a_sample_and_says_so(spark):
    rows = crossed(3_000).fillna(9.0).assign(odd=lambda x: x["shop"].str[1:].astype(int) % 2.0)
    frame = spark.createDataFrame(rows).selectExpr("array(size, age, odd) AS features", "label")
    stage = sparkcm.TunedClassifier(metric="f1", learner="lightgbm", maxDriverRows=800, holdout=0.3)
    model = stage.fit(frame)
    assert "on a sample of 800 rows" in learner_of(model)["summary"]
    assert model.transform(frame).where("prediction = label").count() > 0.85 * len(rows)


def test_spark_keeps_logistic_regression_and_says_what_trees_would_gain(
    spark_cli, as_csv, tmp_path
):
    flags = "--metric", "f1", "--out", tmp_path / "m", "--json"
    report = spark_cli("train", as_csv(crossed(1_500)), *flags).report
    assert report["learner"]["name"] in ("linear", "additive")
    (hint,) = (x["message"] for x in report["warnings"] if x["code"] == "trees_do_better")
    assert "--learner auto" in hint


def test_the_default_takes_trees_where_they_win_and_drops_the_clear_loser():
    model, later = sparkcm.train(crossed(3_000), "f1"), crossed(3_000, 1)
    assert (learner_of(model)["name"], learner_of(model)["others"]) == ("lightgbm", [])
    assert roc_auc_score(later["label"], model.predict_proba(later)[:, 1]) > 0.95


def test_weights_count():
    rows = crossed(2_000)
    both = pd.concat([rows.assign(w=9), rows.assign(w=1, label=1 - rows["label"])])
    model = sparkcm.train(both, "f1", weight="w", learner="lightgbm")
    assert (model.predict(rows) == rows["label"]).mean() > 0.85


@pytest.mark.parametrize("learner", [None, "auto", "lightgbm"])
def test_without_openmp_one_line_says_what_to_install_and_the_run_goes_on(monkeypatch, learner):
    def importing(name, *rest, real=builtins.__import__, **more):
        if name == "lightgbm":
            raise OSError("libgomp.so.1: cannot open shared object file")
        return real(name, *rest, **more)

    monkeypatch.setattr(builtins, "__import__", importing)
    model = sparkcm.train(crossed(500), "f1", learner=learner)
    assert learner_of(model)["name"] in ("linear", "additive")
    assert codes(model).count("no_lightgbm") == 1
    assert "libgomp1" in json.dumps(model.report.to_dict()["warnings"])


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("width", [5, 600])
def test_rough_and_exact_contributions_add_up_to_the_margins(tmp_path, classes, width):
    random = np.random.default_rng(0)
    features = random.normal(size=(600, width)) * (np.arange(width) < 4)
    features[np.arange(600), np.arange(600) % (width - 4) + 4] = 1
    labels = np.digitize(features[:, 0] * features[:, 1], [0, 0.5][: classes - 1])
    vectors = dense_vectors(features)
    vectors = sparse_vectors(sparse_rows_of(vectors), width) if width > 5 else vectors
    rows = pa.table({"features": vectors, "label": labels})
    sparkcm.train(rows, "accuracy", learner="lightgbm").save(tmp_path / "m")
    scorer = load(tmp_path / "m").scorer
    logs = np.log(scorer.probabilities(vectors))
    for is_rough in (False, True):
        sums = scorer.contributions(vectors, is_rough).sum(axis=2)
        gaps = sums[:, -1] - (sums[:, 0] if classes > 2 else 0)
        assert np.ptp(logs[:, -1] - logs[:, 0] - gaps) < 1e-3


def test_reasons_come_from_the_trees():
    model = sparkcm.train(crossed(2_000), "f1", learner="lightgbm")
    decided = model.decide({"shop": "s1", "size": 0.0, "age": None}, reasons=1)
    assert decided.to_dict("records") == [{"prediction": 1, "reason_1": "age"}]


@pytest.mark.parametrize(
    ("extra", "is_missed"),
    [
        (lambda x: 0, False),
        (lambda x: 0.3 * x[:, 2] * x[:, 3], True),
        (lambda x: 0.7 * (np.abs(x[:, 4] - 1) < 0.1), True),
        (lambda x: 0.4 * (np.abs(x[:, 2]) - 0.8) * x[:, 5], True),
    ],
)
def test_the_screen_sees_what_a_linear_model_leaves(extra, is_missed):
    random = np.random.default_rng(0)
    columns = random.normal(size=(40_000, 8))
    linear = columns[:, 0] + columns[:, 1] - 1
    labels = (linear + extra(columns) + random.logistic(size=40_000) > 0).astype(int)
    positive = 1 / (1 + np.exp(-linear))
    probabilities = np.c_[1 - positive, positive]
    assert misses_something(columns, probabilities, labels, np.ones(40_000)) == is_missed


def test_thousands_of_categories_keep_their_signal():
    random = np.random.default_rng(0)
    effects, shops = random.normal(0, 2, 4_000), random.integers(0, 4_000, 60_000)
    labels = effects[shops] + random.logistic(size=len(shops)) > 0
    rows = pd.DataFrame({"shop": [f"s{x}" for x in shops], "label": labels})
    rows["amount"] = random.lognormal(8, 1, len(rows))
    later = rows[50_000:]
    scores = sparkcm.train(rows[:50_000], "f1", test_fraction=0).predict_proba(later)[:, 1]
    best = roc_auc_score(later["label"], effects[shops[50_000:]])
    assert roc_auc_score(later["label"], scores) > best - 0.04
