"""One job on both engines: the same splits, features and decisions, in few Spark actions."""

import time

import numpy as np
import pandas as pd
import pytest

from sparkcm.engines.local.engine import LocalEngine
from sparkcm.engines.reading import read_table
from sparkcm.engines.spark.engine import SparkEngine
from sparkcm.options.spec import Spec
from sparkcm.pipeline.steps.job import Job
from sparkcm.pipeline.train import train
from tests.test_saved import SAVED


def visits(rows):
    random = np.random.default_rng(0)
    hours = random.integers(0, 24 * 400, rows)
    frame = pd.DataFrame(
        {
            "amount": np.where(random.random(rows) < 0.1, np.nan, random.normal(size=rows)),
            "shop": random.choice(["web", "café", "app"], rows),
            "when": (pd.Timestamp("2024-01-01", tz="UTC") + pd.to_timedelta(hours, "h")),
        }
    ).round({"amount": 3})
    risk = frame.amount.fillna(0) + 2 * (hours % 24 < 6) + random.normal(size=rows)
    return frame.assign(label=np.digitize(risk, [1, 2.5]))


def trained(engine, path):
    job = Job(spec=Spec(learns=True, metric="gmean", holdout=0.3, reg_param=0.01))
    return train(job, lambda _: read_table(engine, str(path)), None, print)


def sizes(model):
    """A row that went to another split would show in these sums."""
    report = model.report
    return model.schema, [
        [each["rows"] for each in report[x]["per_class"]] for x in ("tuning", "test")
    ]


@pytest.mark.slow
def test_tasks_on_spark_learn_the_model_that_one_process_does(spark, tmp_path):
    visits(900).to_csv(path := tmp_path / "rows.csv", index=False)
    local = trained(LocalEngine(), path)
    with SparkEngine(spark, driver_rows=0) as engine:
        remote = trained(engine, path)
    assert sizes(remote) == sizes(local)
    assert remote.scorer.coefficients == pytest.approx(local.scorer.coefficients, abs=0.01)
    usual = [np.array(each.report["test"]["baseline_confusion"]) for each in (local, remote)]
    assert np.abs(usual[0] - usual[1]).sum() <= 2


def test_the_order_of_rows_and_columns_and_their_spelling_move_no_row(tmp_path):
    rows = visits(900)
    rows.to_csv(tmp_path / "plain.csv", index=False)
    german = rows.assign(when=rows.when.dt.strftime("%d.%m.%Y %H:%M")).iloc[::-1, ::-1]
    german.to_csv(tmp_path / "german.csv", sep=";", decimal=",", float_format="%.5f", index=False)
    rows.to_parquet(tmp_path / "typed.parquet")
    first, *others = (trained(LocalEngine(), path).report for path in tmp_path.iterdir())
    for other in others:
        assert other["test"]["confusion"] == first["test"]["confusion"]
        assert other["test"]["per_class"] == first["test"]["per_class"]


@pytest.fixture
def los_angeles(spark, monkeypatch):
    monkeypatch.setenv("TZ", "America/Los_Angeles")
    time.tzset()
    spark.conf.set("spark.sql.session.timeZone", "America/Los_Angeles")
    yield
    spark.conf.unset("spark.sql.session.timeZone")
    monkeypatch.undo()
    time.tzset()


def test_a_mixture_decides_alike_on_both_engines_in_any_time_zone(
    local_cli, spark_cli, tmp_path, request
):
    visits(900).to_parquet(rows := tmp_path / "rows.parquet", coerce_timestamps="us")
    flags = "--metric", "min_recall", "--randomized", "--out", tmp_path / "model", "--json"
    assert len(local_cli("train", rows, *flags).report["rule"]["atoms"]) > 1
    command = "predict", tmp_path / "model", rows, "--probabilities", "--out"
    assert local_cli(*command, tmp_path / "utc.csv").status == 0
    request.getfixturevalue("los_angeles")
    for name, cli in (("local.csv", local_cli), ("spark.csv", spark_cli)):
        assert cli(*command, tmp_path / name).status == 0
        assert (tmp_path / name).read_text() == (tmp_path / "utc.csv").read_text()


@pytest.fixture
def actions(spark):
    """Gives the plan of each SQL action since the test began, as Spark's own UI has them."""
    store, bus = spark._jsparkSession.sharedState().statusStore(), spark._jsc.sc().listenerBus()

    def executions():
        bus.waitUntilEmpty()
        listed = store.executionsList()
        return [listed.apply(at) for at in range(listed.size())][::-1]

    last = max((each.executionId() for each in executions()), default=-1)
    return lambda: [x.physicalPlanDescription() for x in executions() if x.executionId() > last]


def test_train_makes_two_actions_beside_mllibs_one_fit(spark_cli, actions, tmp_path, monkeypatch):
    from pyspark.ml.classification import LogisticRegression

    fits, fit = [], LogisticRegression.fit

    def counted_fit(estimator, rows):
        before = len(actions())
        model = fit(estimator, rows)
        fits.append(len(actions()) - before)
        return model

    monkeypatch.setattr(LogisticRegression, "fit", counted_fit)
    visits(900).to_csv(path := tmp_path / "rows.csv", index=False)
    report = spark_cli("train", path, "--metric", "gmean", "--out", tmp_path / "m", "--json").report
    assert (report["diagnostics"]["engine"], len(fits)) == ("spark", 1)
    assert len(actions()) - fits[0] == 2


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_predict_is_one_action_that_scans_its_input_once(spark_cli, actions, tmp_path, name):
    command = "predict", SAVED / "dense-1", SAVED / "rows.csv", "--out", tmp_path / name
    assert spark_cli(*command).status == 0
    (plan,) = actions()
    assert plan.count("rows.csv") == 1


def test_columns_of_every_type_pass_through_spark_unchanged(spark, spark_cli, local_cli, tmp_path):
    cells = [
        "timestamp'2024-03-31 01:30:00Z'",
        "timestamp_ntz'2024-03-31 01:30:00'",
        "date'2024-02-29'",
        "array(timestamp'2024-03-31 01:30:00Z')",
        "named_struct('at', timestamp'2024-03-31 01:30:00Z', 'tags', map('a', 1))",
        "map('a', array(1.5D))",
        "1.25BD",
        "1Y",
        "X'00ff'",
    ]
    columns = (f"IF(id = 0, NULL, {each}) AS c{at}" for at, each in enumerate(cells))
    rows = spark.range(0, 40, 1, 1).selectExpr("id / 40 AS p", "id > 29 AS label", *columns)
    data, model = tmp_path / "rows.parquet", tmp_path / "model"
    rows.write.parquet(str(data))
    assert spark_cli("tune", data, "--scores", "p", "--metric", "f1", "--out", model).status == 0
    for name, cli in (("spark.parquet", spark_cli), ("local.parquet", local_cli)):
        assert cli("predict", model, data, "--out", tmp_path / name).status == 0
        decided = spark.read.parquet(str(tmp_path / name))
        assert decided.collect() == rows.selectExpr("*", "label").collect()
