"""What earlier releases saved must open for good. Never edit or regenerate these samples."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from pyspark.ml.classification import DecisionTreeClassifier

import sparkcm
from sparkcm.engines.local.engine import LocalEngine
from sparkcm.engines.spark.compat import SPARK
from sparkcm.learners.booster_scorer import installed_release
from sparkcm.online.job import StreamJob
from sparkcm.online.state import State
from sparkcm.online.step import advance
from sparkcm.options.spec import Spec
from tests.conftest import ROOT
from tests.frames import table_of

SAVED = ROOT / "tests" / "saved"
FROM_SPARK_4_1 = pytest.mark.skipif(SPARK < (4, 1), reason="it cannot read a later Spark's trees")
FROM_XGBOOST_3_2 = pytest.mark.skipif(installed_release() < (3, 2), reason="an older XGBoost")


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        *((f"{kind}-1", "rows.csv") for kind in ("dense", "scores", "online", "spark35")),
        *((f"{kind}-2", "rows.csv") for kind in ("dense", "scores")),
        pytest.param("xgboost-2", "rows.csv", marks=FROM_XGBOOST_3_2),
        ("additive-3", "rows.csv"),
        ("dense-4", "rows.csv"),
        ("lightgbm-4", "rows.csv"),
        ("text-4", "messages.csv"),
        ("other-4", "logits.csv"),
        pytest.param("average-3", "rows.csv", marks=FROM_XGBOOST_3_2),
        ("sparse-2", "rows.libsvm"),
        pytest.param("xgboost-1", "rows.csv", marks=FROM_XGBOOST_3_2),
        ("sparse-1", "rows.libsvm"),
        ("groups-1", "groups.csv"),
    ],
)
def test_a_saved_folder_decides_as_it_did(cli, tmp_path, model, rows):
    check_decisions(cli, tmp_path, model, rows)


@FROM_SPARK_4_1
def test_saved_trees_of_mllib_decide_as_they_did_and_need_spark(spark_cli, local_cli, tmp_path):
    check_decisions(spark_cli, tmp_path, "gbt-1", "rows.csv")
    assert "gbt needs Spark" in local_cli("evaluate", SAVED / "gbt-1", SAVED / "rows.csv").err


@pytest.mark.parametrize("name", ["assembled", "numbers", "id", "scores", "scores-id", "sparse"])
def test_a_saved_mixture_draws_as_it_did(cli, tmp_path, name):
    folder = SAVED / "mixtures-1"
    rows = SAVED / "rows.libsvm" if name == "sparse" else folder / "rows.csv"
    assert cli("predict", folder / name, rows, "--out", tmp_path / "out.csv").status == 0
    decided = "".join(map(str, pd.read_csv(tmp_path / "out.csv")["prediction"]))
    assert decided == json.loads((folder / "decisions.json").read_text())[name]


def check_decisions(cli, tmp_path, model, rows):
    report = json.loads((SAVED / model / "report.json").read_text())
    assert sparkcm.load(SAVED / model).report.to_dict() == report
    assert cli("predict", SAVED / model, SAVED / rows, "--out", tmp_path / "out.csv").status == 0
    decided = pd.read_csv(tmp_path / "out.csv")
    counts = pd.crosstab(decided["label"], decided["prediction"])
    in_order = counts.loc[report["classes"], report["classes"]]
    assert in_order.to_numpy().tolist() == report["test"]["confusion"]


@pytest.mark.parametrize("name", ["priced", "band", "cutoffs", "cuts", "labels", "top"])
def test_a_saved_rule_of_a_later_kind_decides_as_it_did(cli, tmp_path, name):
    folder, out = SAVED / "kinds-3", tmp_path / "out.csv"
    report = json.loads((folder / name / "report.json").read_text())
    assert sparkcm.load(folder / name).report.to_dict() == report
    assert cli("predict", folder / name, folder / "rows.csv", "--out", out).status == 0
    expected = pd.read_csv(folder / f"{name}.csv")
    pd.testing.assert_frame_equal(pd.read_csv(out)[expected.columns], expected)


def test_a_saved_rule_for_label_sets_with_groups_and_review_decides_as_it_did(cli, tmp_path):
    folder, out = SAVED / "labels-2", tmp_path / "out.csv"
    assert cli("predict", folder / "model", folder / "rows.csv", "--out", out).status == 0
    expected = pd.read_csv(folder / "decided.csv")
    pd.testing.assert_frame_equal(pd.read_csv(out)[expected.columns], expected)


def test_a_saved_rule_with_actions_keeps_its_budget_and_knows_its_training_rows(cli, tmp_path):
    folder, out = SAVED / "actions-5", tmp_path / "out.csv"
    flags = "--budget", 9_000, "--per", "day", "--out", out
    assert cli("predict", folder / "model", folder / "rows.csv", *flags).status == 0
    expected = pd.read_csv(folder / "decided.csv")
    pd.testing.assert_frame_equal(pd.read_csv(out)[expected.columns], expected)
    for rows in (seen := pd.read_csv(folder / "rows.csv"), seen.drop(columns="id")):
        with pytest.raises(sparkcm.SparkcmError, match="trained on about 100%"):
            sparkcm.load(folder / "model").retune(rows)


def test_an_older_xgboost_is_refused(local_cli, monkeypatch):
    monkeypatch.setattr("xgboost.__version__", "2.1.0")
    assert "'xgboost>=3.2'" in local_cli("evaluate", SAVED / "xgboost-1", SAVED / "rows.csv").err


@pytest.mark.skipif(SPARK < (4, 3), reason="its classifier has a Param of Spark 4.3")
def test_a_saved_estimator_keeps_its_params(spark):
    estimator = sparkcm.TunedClassifier.load(str(SAVED / "estimator-1"))
    assert (estimator.getMetric(), estimator.getCosts()) == ("cost", {1: {0: 5.0}})
    assert estimator.getClassifier().getMaxDepth() == 3


def test_a_classifier_from_a_later_spark_is_named_as_the_cause(spark, tmp_path):
    sparkcm.TunedClassifier(classifier=DecisionTreeClassifier()).save(str(tmp_path / "saved"))
    (part,) = (tmp_path / "saved/classifier/metadata").glob("part-*")
    metadata = json.loads(part.read_text())
    metadata["defaultParamMap"]["addedLater"] = True
    part.write_text(json.dumps(metadata))
    part.with_name(f".{part.name}.crc").unlink()
    with pytest.raises(sparkcm.SparkcmError, match=r"later Spark \(.*addedLater"):
        sparkcm.TunedClassifier.load(str(tmp_path / "saved"))


def test_a_saved_stream_opens_with_all_that_it_had_learned(spark):
    model = sparkcm.load(SAVED / "stream-1")
    state = State.from_bytes(
        (SAVED / "stream-1" / "batch-000000000" / "state.npz").read_bytes(), ""
    )
    assert (state.batch, sparkcm.Rule(state.learned.policy)) == (0, model.rule)
    assert state.learned.outcomes[:, 3].sum() == len(state.learned.sample) == 200
    assert state.learned.coefficients.as_linear()[0].shape == (2, 2)
    rows = spark.createDataFrame([([3.0, 0.0],), ([-3.0, 0.0],)], "features array<double>")
    assert [row.prediction for row in model.transform(rows).collect()] == [True, False]


def test_a_saved_stream_goes_on_from_its_state():
    state = State.from_bytes((SAVED / "stream-1/batch-000000000/state.npz").read_bytes(), "")
    job = StreamJob(Spec(learns=True, metric="f1", features=["features"]))
    assert job.settings == state.settings
    rows = {"features": [[3.0, 0.0], [-3.0, 0.0]] * 5, "label": [True, False] * 5}
    report = job.report(advance(job, state, table_of(LocalEngine(), rows, "table")))
    before = json.loads((SAVED / "stream-1" / "report.json").read_text())["test"]["confusion"]
    assert report["test"]["confusion"] == (before + 5 * np.eye(2)).tolist()


def test_a_saved_stream_of_raw_columns_opens():
    state = State.from_bytes((SAVED / "stream-2/batch-000000000/state.npz").read_bytes(), "")
    rows = pd.read_csv(SAVED / "rows.csv")
    assert state.learned.outcomes[:, 3].sum() == len(rows)
    assert set(sparkcm.load(SAVED / "stream-2").predict(rows)) == {"no", "yes"}


@pytest.mark.parametrize(
    "path", sorted((SAVED / "pickles-1").glob("*.pickle")), ids=lambda x: x.stem
)
def test_a_pickled_rule_or_classifier_decides_as_it_did(path):
    if path.stem == "classifier":  # scikit-learn does not read the pickles of its later releases
        pytest.importorskip("sklearn", "1.9")
    saved = pickle.loads(path.read_bytes())
    for each in (saved["model"], pickle.loads(pickle.dumps(saved["model"]))):
        assert each.predict(*saved["arguments"], **saved["options"]).tolist() == saved["decisions"]
        rule = getattr(each, "rule_", each)
        assert rule == sparkcm.Rule.from_json(saved["json"])
        assert rule.report.to_dict()["rule"] == json.loads(saved["json"])
