from decimal import Decimal

import numpy as np
import pytest
from chispa import assert_df_equality
from pyspark.ml.feature import IndexToString, StringIndexer
from pyspark.ml.functions import array_to_vector
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions as F

import sparkcm
from sparkcm import DecisionModel, DecisionTuner, Rule, SparkcmError, confusion_matrix
from tests.frames import predictions, scored
from tests.problems import calibrated

P, Y = calibrated(900, 3, seed=0)
EXPECTED = sparkcm.tune(P, Y, "gmean").predict(P)
NAMES = np.array(["ok", "it's ${late}", "lost\\"])


@pytest.fixture(scope="module")
def frame(spark):
    return scored(spark, P, Y)


def in_columns(frame, names):
    return frame.withColumns({name: F.col("probability")[i] for i, name in enumerate(names)})


@pytest.mark.slow
def test_every_layout_gives_the_same_decisions(frame):
    names = ["a.b", "c d", "e`f"]
    for rows, params in [
        (frame, {}),
        (frame.repartition(11), {}),
        (frame.withColumn("probability", array_to_vector("probability")), {}),
        (in_columns(frame, names), {"probabilityCols": names}),
    ]:
        decided = DecisionTuner(metric="gmean", **params).fit(rows).transform(rows.drop("label"))
        assert (predictions(decided) == EXPECTED).all()


def test_a_sparse_vector_is_read_by_its_indices(spark):
    rows = spark.createDataFrame(
        [(0, Vectors.sparse(2, {1: 1.0})), (1, Vectors.sparse(2, {0: 1.0}))], ["id", "probability"]
    )
    assert predictions(
        DecisionModel.from_rule(Rule.from_threshold(0.5)).transform(rows)
    ).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("kind", "no", "yes"),
    [
        ("tinyint", -1, 1),
        ("float", 0.0, 1.0),
        ("boolean", False, True),
        ("string", "No", "YES"),
        ("decimal(3,1)", Decimal(0), Decimal(1)),
    ],
)
def test_predictions_have_the_labels_own_type_and_spelling(spark, kind, no, yes):
    rows = spark.createDataFrame([(no, 0.2), (yes, 0.3)], f"label {kind}, probability float")
    decided = DecisionTuner(metric="f1").fit(rows).transform(rows)
    assert_df_equality(decided, rows.withColumn("prediction", F.col("label")), ignore_nullable=True)


def test_text_labels_take_their_order_from_classes_or_from_column_names(spark):
    rows = scored(spark, P, NAMES[Y])
    with pytest.raises(SparkcmError, match=r"Pass classes=\["):
        DecisionTuner(metric="gmean").fit(rows)
    given = DecisionTuner(metric="gmean", classes=list(NAMES)).fit(rows)
    assert (predictions(given.transform(rows)) == NAMES[EXPECTED]).all()
    words, columns = np.array(["good", "vgood", "acc"]), ["p_good", "p_vgood", "p_acc"]
    named = DecisionTuner(metric="gmean", probabilityCols=columns)
    assert named.fit(in_columns(scored(spark, P, words[Y]), columns)).rule.classes == list(words)


@pytest.mark.focused
def test_after_a_string_indexer_names_serve_in_arguments_and_reports(spark):
    rows = scored(spark, P, NAMES[Y]).withColumnRenamed("label", "name")
    rows = StringIndexer(inputCol="name", outputCol="label").fit(rows).transform(rows)
    model = DecisionTuner(metric="micro_f1(default=ok)").fit(rows)
    decided = IndexToString(inputCol="prediction", outputCol="word").transform(
        model.transform(rows)
    )
    assert model.report.to_dict()["classes"] == list(NAMES)
    assert (
        predictions(decided, "word") == NAMES[sparkcm.tune(P, Y, "micro_f1(default=0)").predict(P)]
    ).all()
    other = StringIndexer(inputCol="name", outputCol="label", stringOrderType="alphabetAsc")
    with pytest.raises(SparkcmError, match="indexed in another order"):
        model.evaluate(other.fit(rows.drop("label")).transform(rows.drop("label")))


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("metric", ["gmean", "micro_f1(default=0)", "cost"])
def test_a_reports_matrix_is_that_of_transform(spark, metric):
    rows = scored(spark, P.round(1), Y, w=np.arange(900) % 4 / 2)
    costs = {0: {1: 1, 2: 0.3}, 1: {0: 3, 2: 0.1}, 2: {0: 7, 1: 2}} if metric == "cost" else None
    model = DecisionTuner(metric=metric, weightCol="w", costs=costs).fit(rows)
    counted = confusion_matrix(model.transform(rows), weightCol="w").to_numpy().tolist()
    assert model.report.to_dict()["tuning"]["confusion"] == counted
    assert model.evaluate(rows).to_dict()["test"]["confusion"] == counted


def test_a_weight_of_two_equals_a_repeated_row(spark):
    copies = np.arange(900) % 3
    weighted = DecisionTuner(metric="qmean", weightCol="w").fit(scored(spark, P, Y, w=copies))
    repeated = DecisionTuner(metric="qmean").fit(
        scored(spark, P.repeat(copies, 0), Y.repeat(copies))
    )
    assert (weighted.rule.predict(P) == repeated.rule.predict(P)).all()


@pytest.mark.slow
def test_a_mixture_draws_alike_however_the_rows_are_partitioned(spark):
    rows = scored(spark, np.full((2_000, 2), 0.5), np.arange(2_000) % 2)
    tuner = DecisionTuner(metric="gmean", randomized=True)
    with pytest.warns(sparkcm.SparkcmWarning, match="Set idCol"):
        tuner.fit(rows)
    model = tuner.setIdCol("id").fit(rows)
    decided = predictions(model.transform(rows))
    assert decided.mean() == pytest.approx(0.5, abs=0.04)
    assert (decided == predictions(model.transform(rows.repartition(7).drop("label")))).all()


def spoilt(frame, column, sql):
    return frame.withColumn(column, F.expr(f"IF(id < 3, {sql}, {column})"))


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize(
    ("column", "sql", "message"),
    [
        ("probability", "array(double('nan'), .5, .5)", "in 3 rows of column 'probability'"),
        ("probability", "array(-.1, .6, .5)", "negative.* in 3 rows"),
        ("probability", "array(NULL, .5, .5)", "missing.* in 3 rows"),
        ("probability", "NULL", "missing.* in 3 rows"),
        ("label", "NULL", "label is missing or NaN in 3 rows of column 'label'"),
        ("w", "-1", "in 3 rows of column 'w'"),
    ],
)
def test_invalid_rows_are_an_error_or_are_skipped_and_counted(frame, column, sql, message):
    rows = spoilt(frame.withColumn("w", F.lit(1.0)), column, sql)
    tuner = DecisionTuner(metric="accuracy", weightCol="w")
    with pytest.raises(SparkcmError, match=message):
        tuner.fit(rows)
    model = tuner.setHandleInvalid("skip").fit(rows)
    report = model.report.to_dict()
    assert (report["skipped_rows"], report["tuning"]["rows"]) == (3, 897)
    assert list(predictions(model.transform(rows))).count(None) == 3 * (column == "probability")


def test_transform_fails_on_an_invalid_row_unless_told_to_skip(frame):
    model = DecisionModel.from_rule(sparkcm.tune(P, Y, "gmean"))
    with pytest.raises(Exception, match="some rows of column 'probability'"):
        model.transform(spoilt(frame, "probability", "array(.5, .5)")).collect()


@pytest.mark.parametrize(
    ("change", "params", "message"),
    [
        (lambda f: f, {"labelCol": "lable"}, "no label column 'lable'. Did you mean 'label'"),
        (lambda f: f.limit(0), {}, "no rows"),
        (lambda f: f.where("label = 1"), {}, "only one class"),
        (lambda f: spoilt(f, "probability", "array(.5, .5)"), {}, "unequal length"),
        (lambda f: spoilt(f, "label", "7"), {}, "3 probabilities a row, but .* 4 classes"),
        (lambda f: f, {"labelCol": "id"}, "an id or a measurement"),
        (lambda f: f.withColumn("label", 2 - F.col("label")), {}, "fits the labels far better"),
        (lambda f: f.withColumn("probability", F.lit("x")), {}, "Cast it to a number"),
        (lambda f: f, {"solver": "bisection"}, "does not fit gmean"),
        (lambda f: f, {"metric": None}, "Set metric"),
        (lambda f: f, {"metrc": "f1"}, "Did you mean 'metric'"),
        (lambda f: f, {"maxDriverRows": -1}, "at least 0"),
        (lambda f: f.toPandas(), {}, "use sparkcm.tune"),
    ],
)
def test_bad_input_names_its_cause(frame, change, params, message):
    with pytest.raises(SparkcmError, match=message):
        DecisionTuner(**{"metric": "gmean", **params}).fit(change(frame))


def test_an_existing_prediction_column_names_the_fix(frame):
    model = DecisionModel.from_rule(sparkcm.tune(P, Y, "gmean"))
    with pytest.raises(SparkcmError, match="set predictionCol"):
        model.transform(model.transform(frame))


def test_transform_takes_a_stream(spark, frame, tmp_path):
    frame.write.parquet(str(tmp_path / "rows"))
    stream = spark.readStream.schema(frame.schema).parquet(str(tmp_path / "rows"))
    decided = DecisionModel.from_rule(sparkcm.tune(P, Y, "gmean")).transform(stream)
    query = decided.writeStream.format("memory").queryName("decided").trigger(availableNow=True)
    query.start().awaitTermination()
    assert (predictions(spark.table("decided")) == EXPECTED).all()


def test_none_unsets_a_param():
    tuner = DecisionTuner(maxDriverRows=5, probabilityCol=None).setMaxDriverRows(None)
    assert (tuner.getMaxDriverRows(), tuner.isSet("probabilityCol")) == (200_000, False)
