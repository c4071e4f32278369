"""Money, review and limits through the commands and the stages."""

import json

import numpy as np
import pandas as pd
import pytest
from pyspark.ml import Pipeline, PipelineModel

import sparkcm
from tests.priced_loans import COST_FLAGS, COSTS, loans, row_costs

ROWS, LATER = loans(3_000, 0), loans(2_000, 1)
CAP = "review_rate <= 10%"
QUEUE = [*COST_FLAGS, "--metric", "cost", "--constraint", CAP, "--review-cost", 2]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loans")
    ROWS.to_csv(folder / "rows.csv", index=False)
    LATER.to_csv(folder / "later.csv", index=False)
    options = {"costs": COSTS, "features": ["debt"], "id": "id"}
    sparkcm.train(ROWS, "cost", constraints=[CAP], review_cost=2, **options).save(folder / "queue")
    sparkcm.train(ROWS, "cost", **options).save(folder / "plain")
    return folder


def predicted(cli, model, rows, out, *flags):
    outcome = cli("predict", model, rows, "--out", out, *flags)
    assert outcome.status == 0, outcome.err
    return pd.read_csv(out).sort_values("id", ignore_index=True)


def spent(decided):
    return row_costs(decided, decided["prediction"], decided.get("review", False), 2)


@pytest.mark.focused
def test_tune_predict_and_evaluate_agree_with_the_arrays(cli, folder, tmp_path):
    model, flags = tmp_path / "m", ["--scores", "score", "--test-fraction", 0, "--json"]
    report = cli("tune", folder / "rows.csv", *QUEUE, *flags, "--out", model).report
    options = {"costs": COSTS, "columns": ROWS, "constraints": [CAP], "review_cost": 2}
    in_memory = sparkcm.tune(ROWS["score"], ROWS["label"], "cost", **options)
    assert report["tuning"]["total"] == pytest.approx(in_memory.report.metrics()["tuning_total"])
    decided = predicted(cli, model, folder / "later.csv", tmp_path / "out.csv")
    assert 0.07 < decided["review"].mean() < 0.13
    tested = cli("evaluate", model, folder / "later.csv", "--json").report["test"]
    assert tested["total"] == pytest.approx(spent(decided).sum())
    assert sum(tested["reviewed"]) == decided["review"].sum()


@pytest.mark.quick_cases(1)
def test_amounts_are_features_too_and_a_costs_file_may_name_them(cli, tmp_path):
    ROWS[["debt", "line", "margin", "label"]].to_csv(tmp_path / "rows.csv", index=False)
    (tmp_path / "costs.csv").write_text("true,predicted,cost\n1,0,0.75 * line\n0,1,margin + 2\n")
    flags = "--metric", "cost", "--costs", tmp_path / "costs.csv", "--json"
    report = cli("train", tmp_path / "rows.csv", *flags, "--out", tmp_path / "m").report
    assert report["features"] == ["debt", "line", "margin"]
    assert report["test"]["savings"] > 0.3


@pytest.mark.parametrize("otherwise", [0.0, 1.0])
def test_an_amount_that_is_known_only_afterwards_is_no_feature(
    local_cli, as_csv, tmp_path, otherwise
):
    is_lost = (ROWS["label"] == 1) & (ROWS.index % 3 > 0)
    rows = ROWS[["debt", "margin", "label"]].assign(loss=ROWS["line"].where(is_lost, -otherwise))
    flags = "--metric", "cost", "--cost", 1, 0, "loss + 9", "--cost", 0, 1, "margin", "--json"
    report = local_cli("train", as_csv(rows), *flags, "--out", tmp_path / "m").report
    assert report["features"] == ["debt", "margin"]
    assert any("'loss'" in x["message"] for x in report["warnings"] if x["code"] == "label_leak")


def test_a_bad_amount_stops_a_job_or_is_skipped(cli, folder, tmp_path):
    rows = LATER.astype({"line": str})
    rows.loc[[3, 5, 8], "line"] = "", "inf", "a lot"
    rows.to_csv(tmp_path / "rows.csv", index=False)
    arguments = "tune", tmp_path / "rows.csv", *QUEUE, "--scores", "score", "--out", tmp_path / "m"
    refused = cli(*arguments)
    assert refused.status == 2
    assert "amount" in refused.err
    assert cli(*arguments, "--skip-invalid", "--json").report["skipped_rows"] == 3
    out = tmp_path / "out.csv"
    assert "amount" in cli("predict", folder / "queue", tmp_path / "rows.csv", "--out", out).err
    assert not out.exists()


def test_a_bad_cost_is_refused_before_any_row_is_read(local_cli, tmp_path):
    flags = "--metric", "cost", "--cost", 1, 0, "2 * * line", "--out", tmp_path / "m"
    assert "2 * * line" in local_cli("train", tmp_path / "absent.csv", *flags).err


@pytest.mark.focused
@pytest.mark.parametrize(("model", "column"), [("queue", "review"), ("plain", "prediction")])
def test_a_limit_keeps_the_greatest_gains_of_each_day(cli, folder, tmp_path, model, column):
    rows, flags = folder / "later.csv", ["--limit", 20, "--per", "day"]
    free = predicted(cli, folder / model, rows, tmp_path / "free.csv")
    capped = predicted(cli, folder / model, rows, tmp_path / "capped.csv", *flags)
    wanted = capped[free[column] == 1].sort_values("gain").groupby("day").tail(20)
    assert len(wanted) == 80
    assert set(capped["id"][capped[column] == 1]) == set(wanted["id"])

    report = cli("evaluate", folder / model, rows, *flags, "--json").report
    totals = pd.Series(spent(capped)).groupby(capped["day"]).sum()
    periods = pd.DataFrame(report["test"]["periods"]).set_index("period")
    assert periods["total"].to_dict() == pytest.approx(totals.to_dict())
    assert (periods["kept"] == 20).all()
    assert report["test"]["total"] == pytest.approx(totals.sum())
    assert "at a limit of 20" in cli("evaluate", folder / model, rows, *flags).out


def test_ties_under_a_limit_fall_alike_however_rows_are_partitioned(spark, folder):
    model = sparkcm.load(folder / "queue")
    rows = LATER[:400].assign(debt=0.5, line=400.0, margin=90.0)
    local = model.decide(rows, limit=7, per="day")
    wanted = set(rows["id"][local["review"]])
    assert len(wanted) == 28
    for parts in (1, 5):
        frame = spark.createDataFrame(rows[::-1]).repartition(parts)
        found = model.copy().setLimit(7, "day").transform(frame).where("review").toPandas()
        assert set(found["id"]) == wanted


def test_a_stage_gives_review_and_is_saved_whole(spark, tmp_path):
    frame = spark.createDataFrame(ROWS)
    stage = sparkcm.DecisionTuner(
        metric="cost", probabilityCol="score", costs=COSTS, constraints=[CAP], reviewCost=2
    )
    Pipeline(stages=[stage]).fit(frame).save(str(tmp_path / "p"))
    model = PipelineModel.load(str(tmp_path / "p"))
    decided = model.transform(frame).toPandas().sort_values("id", ignore_index=True)
    wanted = model.stages[0].rule.decide(ROWS["score"], columns=ROWS)
    assert 0.09 < decided["review"].mean() <= 0.1
    for name in ("prediction", "review"):
        np.testing.assert_array_equal(decided[name], wanted[name])


def test_monitoring_estimates_the_money_and_the_queue(cli, folder, tmp_path):
    later = loans(20_000, 2)
    later.to_csv(tmp_path / "later.csv", index=False)
    outcome = cli("monitor", folder / "queue", tmp_path / "later.csv", "--by", "day", "--json")
    decided = later.join(sparkcm.load(folder / "queue").decide(later))
    for period, (_, rows) in zip(outcome.report["periods"], decided.groupby("day"), strict=True):
        costs = spent(rows)
        assert period["value"] == pytest.approx(costs.mean())
        assert period["review_rate"] == pytest.approx(rows["review"].mean())
        assert period["estimate"] == pytest.approx(costs.mean(), rel=0.2)
        width = 2 * 1.96 * costs.std() / len(costs) ** 0.5
        assert np.diff(period["interval"])[0] == pytest.approx(width, rel=0.25)
    assert "reviewed" in cli("monitor", folder / "queue", tmp_path / "later.csv").out


def test_export_writes_the_queue_as_sql(local_cli, folder):
    outcome = local_cli("export", folder / "queue", "--format", "sql", "--output", "review")
    assert "line" in outcome.out
    assert json.loads(local_cli("export", folder / "queue", "--format", "json").out)["version"] == 2


def test_a_stream_says_what_it_cannot_do(spark_cli, folder, tmp_path):
    command = ["stream", folder, "--metric", "cost", "--scores", "score", "--out", tmp_path / "m"]
    assert "no amounts from columns" in spark_cli(*command, *COST_FLAGS).err
    assert (
        "`sparkcm stream` does not take --review-cost" in spark_cli(*command, "--review-cost").err
    )
