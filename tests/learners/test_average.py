import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

import sparkcm
from sparkcm.pipeline.saved_scorers import restored_scorer
from sparkcm.pipeline.saving import load
from sparkcm.table.vectors import dense_vectors
from tests.test_saved import SAVED


def mixed(rows, seed=0):
    """A smooth sum, which suits logistic regression, and an interaction, which suits trees."""
    random = np.random.default_rng(seed)
    features = random.normal(size=(rows, 8))
    margins = features[:, 2:].sum(axis=1) + 1.2 * np.sign(features[:, 0] * features[:, 1])
    labels = margins + random.logistic(size=rows) > 0
    return pd.DataFrame(features).add_prefix("x").assign(label=labels)


def test_auto_averages_where_each_learner_sees_a_part_of_the_truth(cli, engine_name, tmp_path):
    mixed(2_500).to_csv(path := tmp_path / "rows.csv", index=False)
    flags = "--metric", "f1", "--learner", "auto", "--out", tmp_path / "m", "--json"
    learner = cli("train", path, *flags).report["learner"]
    assert learner["name"] == "average"
    trees = "xgboost" if engine_name == "spark" else "lightgbm"
    assert [each["name"] for each in learner["parts"]] == ["linear", trees]
    later, scorer = mixed(5_000, seed=1), load(tmp_path / "m").scorer
    vectors = dense_vectors(later.to_numpy(float)[:, :-1])
    first, second = (each.probabilities(vectors) for each in (scorer.first, scorer.second))
    scores = sparkcm.load(tmp_path / "m").predict_proba(later)
    products = first ** learner["parts"][0]["share"] * second ** learner["parts"][1]["share"]
    assert scores == pytest.approx(products / products.sum(axis=1, keepdims=True), abs=1e-6)
    losses = [log_loss(later["label"], each) for each in (scores, first, second)]
    assert losses[0] < min(losses[1:])


@pytest.mark.slow
def test_an_average_is_saved_as_a_stage(spark, tmp_path):
    rows = mixed(2_000)
    frame = spark.createDataFrame(rows).selectExpr(
        f"array({', '.join(rows.columns[:-1])}) AS features", "label"
    )
    model = sparkcm.TunedClassifier(metric="f1", learner="auto").fit(frame)
    assert model.report.to_dict()["learner"]["name"] == "average"
    model.save(str(tmp_path / "model"))
    loaded = sparkcm.TunedClassifierModel.load(str(tmp_path / "model"))
    assert loaded.transform(frame).collect() == model.transform(frame).collect()


def test_nothing_is_averaged_for_a_bound_with_confidence():
    options = {"constraints": ["recall >= 0.5"], "confidence": 0.9, "learner": "auto"}
    learner = sparkcm.train(mixed(2_000), "f1", **options).report.to_dict()["learner"]
    assert "average" not in json.dumps(learner)


def test_the_checksum_covers_each_part():
    stage = SAVED / "average-3" / "spark"
    state = json.loads((stage / "metadata" / "part-00000").read_text())["sparkcm"]["scorer"]
    state["parts"][0]["intercepts"][0] += 1
    with pytest.raises(sparkcm.SparkcmError, match="checksum"):
        restored_scorer(state, {"scorer": (stage / "scorer" / "part-00000.parquet").read_bytes()})
