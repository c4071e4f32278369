"""The stages from end to end, on whichever session the suite was given."""

import numpy as np
import psutil
import pytest
from pyspark.sql import functions as F
from sklearn.metrics import confusion_matrix

import sparkcm
from sparkcm import DecisionTuner, TunedClassifier, TunedClassifierModel
from sparkcm.engines.spark.passes import Passes
from tests.frames import predictions, scored, sparse_frame
from tests.problems import calibrated
from tests.processes import running

pytestmark = pytest.mark.focused

P, Y = calibrated(2_000, 3, seed=0)


@pytest.mark.parametrize("driver_rows", [0, 500])
def test_a_rule_is_tuned_and_counted_as_in_memory(spark, driver_rows):
    tuner = DecisionTuner(metric="micro_f1(default=0)", maxDriverRows=driver_rows)
    model = tuner.fit(scored(spark, P, Y).repartition(2))
    counts = confusion_matrix(Y, model.rule.predict(P)).tolist()
    assert model.report.to_dict()["tuning"]["confusion"] == counts
    assert sparkcm.confusion_matrix(model.transform(scored(spark, P, Y))).values.tolist() == counts


def test_the_exact_threshold_needs_no_rows_on_the_driver(spark):
    goal = {"metric": "recall", "constraints": ["precision >= 0.7"]}
    model = DecisionTuner(maxDriverRows=0, **goal).fit(scored(spark, P[:, 1], Y == 1))
    in_memory = sparkcm.tune(P[:, 1], Y == 1, **goal)
    assert (model.rule.predict(P[:, 1]) == in_memory.predict(P[:, 1])).all()


@pytest.mark.parametrize("learner", ["logistic", "online"])
def test_sparse_rows_are_learned_saved_overwritten_and_loaded(spark, tmp_path, learner):
    labels = np.arange(300) % 2
    rows = sparse_frame(spark, [{int(y): 1, 9 + i: 1} for i, y in enumerate(labels)], labels)
    model = TunedClassifier(metric="f1", learner=learner, holdout=0.3).fit(rows)
    DecisionTuner().save(path := str(tmp_path / "model"))
    model.write().overwrite().save(path)
    assert (predictions(TunedClassifierModel.load(path).transform(rows)) == labels).all()


def test_dense_rows_are_cross_fitted_saved_and_loaded(spark, tmp_path):
    rows = scored(spark, P, Y, partitions=1).withColumnRenamed("probability", "features")
    model = TunedClassifier(metric="gmean", folds=2).fit(rows)
    model.save(str(tmp_path / "model"))
    decided = predictions(TunedClassifierModel.load(str(tmp_path / "model")).transform(rows))
    test = model.evaluate(rows).to_dict()["test"]
    assert test["confusion"] == confusion_matrix(Y, decided).tolist()
    assert test["value"] > test["baseline"]


@pytest.mark.sessions("uncached")
def test_this_session_does_refuse_caching(spark):
    with pytest.raises(Exception, match=r"no\.such\.Serializer"):
        spark.range(1).persist()


@pytest.mark.sessions("cluster")
def test_a_failed_task_and_a_lost_executor_change_no_count(spark, tmp_path, monkeypatch):
    failed, lost, fetch = tmp_path / "failed", [], Passes.fetch

    @F.udf("long")
    def flaky(row, label):
        if row == 1_500 and not failed.exists():
            failed.touch()
            raise OSError("once")
        return label

    def fetch_after_a_loss(passes, *arguments):
        if passes.count == 3:  # the packed rows are cached by now
            ours = running(psutil.Process().children(recursive=True))
            lost.append(next(p for p, command in ours.items() if "ExecutorBackend" in command))
            lost[0].kill()
        return fetch(passes, *arguments)

    tuner = DecisionTuner(metric="micro_f1(default=0)", maxDriverRows=0)
    rows = scored(spark, P, Y).repartition(4)
    calm = tuner.fit(rows).report.to_dict()["tuning"]
    monkeypatch.setattr(Passes, "fetch", fetch_after_a_loss)
    troubled = tuner.fit(rows.withColumn("label", flaky("id", "label"))).report.to_dict()["tuning"]
    assert (failed.exists(), len(lost)) == (True, 1)
    assert troubled["confusion"] == calm["confusion"]
