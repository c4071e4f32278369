import json

import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.classification import DecisionTreeClassifier

import sparkcm
from sparkcm import ConfusionEvaluator, DecisionModel, DecisionTuner, SparkcmError, TunedClassifier
from tests.frames import predictions, scored
from tests.problems import calibrated

P, Y = calibrated(300, 3, seed=0)


@pytest.mark.parametrize("kind", [DecisionTuner, TunedClassifier, ConfusionEvaluator])
def test_params_come_back_with_their_types(spark, tmp_path, kind):
    stage = kind(metric="cost", costs={1: {0: 5.0}}, classes=[1, 0], positiveLabel=0)
    kind(metric="f1").save(str(tmp_path / "stage"))
    stage.write().overwrite().save(str(tmp_path / "stage"))
    assert kind.load(str(tmp_path / "stage")).extractParamMap() == stage.extractParamMap()


def test_an_inner_classifier_is_saved(spark, tmp_path):
    TunedClassifier(classifier=DecisionTreeClassifier(maxDepth=9)).save(str(tmp_path / "stage"))
    assert TunedClassifier.load(str(tmp_path / "stage")).getClassifier().getMaxDepth() == 9


def test_a_pipeline_keeps_a_custom_metrics_rule_and_name(spark, tmp_path):
    rows = scored(spark, P, Y)
    metric = sparkcm.metrics.custom(lambda c: c.diagonal().prod(), name="gmean")
    fitted = Pipeline(stages=[DecisionTuner(metric=metric)]).fit(rows)
    fitted.save(str(tmp_path / "pipeline"))
    loaded = PipelineModel.load(str(tmp_path / "pipeline"))
    assert (predictions(loaded.transform(rows)) == predictions(fitted.transform(rows))).all()
    (model,) = loaded.stages
    assert model.report.to_dict() == fitted.stages[0].report.to_dict()
    with pytest.raises(SparkcmError, match="only the name"):
        model.evaluate(rows)
    assert model.setMetric(metric).evaluate(rows).metrics()["test_value"] == pytest.approx(
        model.report.metrics()["tuning_value"]
    )


def test_a_missing_other_or_newer_stage_is_refused(spark, tmp_path):
    path = tmp_path / "stage"
    with pytest.raises(SparkcmError, match="no saved DecisionModel"):
        DecisionModel.load(str(path))
    DecisionTuner().save(str(path))
    with pytest.raises(SparkcmError, match=r"holds a sparkcm\.DecisionTuner"):
        DecisionModel.load(str(path))
    for checksum in path.glob("metadata/.*.crc"):
        checksum.unlink()
    (file,) = path.glob("metadata/part-*")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"sparkcm": {"version": 99}}))
    with pytest.raises(SparkcmError, match="Upgrade sparkcm"):
        DecisionTuner.load(str(path))
