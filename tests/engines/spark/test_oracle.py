from functools import partial

import numpy as np
import pytest
from pyspark.errors import PySparkException
from pyspark.sql import functions as F

import sparkcm
from sparkcm import DecisionTuner, SparkcmError
from sparkcm.core.labels import Classes
from sparkcm.core.rules.plug_in import plug_in
from sparkcm.core.scores.blocks import confusions
from sparkcm.core.scores.sampling import Sampling
from sparkcm.engines.spark.compat import is_cheap
from sparkcm.engines.spark.engine import SparkEngine
from sparkcm.options.spec import Spec
from sparkcm.pipeline.steps.model import typed_schema
from sparkcm.pipeline.steps.scores import Surveyed
from tests.frames import scored
from tests.problems import bound, calibrated, count, finite_space, value

P, Y = calibrated(6_000, 4, seed=0)
W = np.random.default_rng(0).choice([0, 0.5, 3], len(Y))


def spark_scores(frame, engine, classes=4, weight=None, driver_rows=0):
    schema = typed_schema(Spec(learns=False, weight_col=weight))
    surveyed = Surveyed.of(engine.table_of(frame).rows.scored(schema, schema.origins), None, False)
    return surveyed.scores(Classes(tuple(range(classes))), Sampling(driver_rows))


def cached_frames(spark):
    return set(spark.sparkContext._jsc.getPersistentRDDs())


def test_the_oracle_counts_what_numpy_counts(spark):
    losses = np.random.default_rng(0).random((3, 4, 4))
    with SparkEngine(spark, 0) as engine:
        scores = spark_scores(scored(spark, P, Y, w=W), engine, weight="w")
        found = scores.oracle().total(partial(confusions, list(map(plug_in, losses))), "")
    assert found == pytest.approx(
        np.array([count(Y, (P @ L).argmin(axis=1), 4, W) for L in losses])
    )


def test_a_few_small_rules_are_counted_alike_in_sql(spark):
    losses = [
        np.random.default_rng(0).random((4, 4)),
        -np.diag([1, 2, 3, 4]),
        np.eye(4)[1] - np.eye(4),
    ]
    with SparkEngine(spark, 0) as engine:
        oracle = spark_scores(scored(spark, P, Y, w=W), engine, weight="w").oracle()
        oracle.total = None  # so that Python cannot be what counts
        found = oracle.count(list(map(plug_in, losses)))
    assert found == pytest.approx(
        np.array([count(Y, (P @ L).argmin(axis=1), 4, W) for L in losses])
    )


def test_the_sample_is_bounded_keeps_a_rare_class_and_ignores_partitioning(spark):
    labels = np.where((Y == 3) & (np.arange(len(Y)) > 500), 0, Y)
    frame = scored(spark, P, labels)
    with SparkEngine(spark, 0) as engine:
        first, second = (
            spark_scores(each, engine, driver_rows=1_000).sample().block
            for each in (frame, frame.repartition(5))
        )
    assert 700 < len(first) <= 1_000
    assert (first.labels == 3).sum() == (labels == 3).sum()
    assert np.bincount(first.labels, first.weights) == pytest.approx(np.bincount(labels), rel=1e-6)
    assert (first.scores == second.scores).all()
    assert (first.weights == second.weights).all()


def test_a_sample_of_few_distinct_rows_holds_them_all(spark):
    table, probabilities, labels = finite_space(0)
    frame = scored(spark, probabilities.repeat(20, axis=0), labels.repeat(20))
    with SparkEngine(spark, 0) as engine:
        block = spark_scores(frame, engine, classes=3, driver_rows=500).sample().block
    assert sorted(block.weights) == sorted(20 * table.ravel())


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    ("solver", "metric"),
    [
        ("frank_wolfe", "gmean"),
        ("frank_wolfe_classic", "qmean"),
        ("bisection", "micro_f1(default=0)"),
        ("soft_ascent", "macro_f1"),
    ],
)
def test_counts_alone_and_a_sample_do_as_well_as_all_rows(spark, solver, metric):
    """On new rows: with all rows in memory, line searches also win a few that are only noise."""
    # Among a few thousand rows, rules that tie on them differ by 0.003 on new ones.
    tuning, fresh = calibrated(60_000, 4, seed=0), calibrated(300_000, 4, seed=1)
    best = value(metric, sparkcm.tune(*tuning, metric, solver=solver), *fresh)
    for rows in (0, 30_000):
        tuner = DecisionTuner(metric=metric, solver=solver, maxDriverRows=rows)
        model = tuner.fit(scored(spark, *tuning, partitions=1))
        assert value(metric, model.rule, *fresh) > best - 1e-3
        reported = np.array(model.report.to_dict()["tuning"]["confusion"])
        assert bound(metric, 4)(reported) == pytest.approx(value(metric, model.rule, *tuning))


@pytest.mark.sessions("classic", "cluster")
def test_a_lazy_input_is_computed_once_and_the_cache_is_released(spark):
    calls = spark.sparkContext.accumulator(0)
    costly = F.udf(lambda p: calls.add(1) or p, "array<double>")
    mine = scored(spark, P[:500], Y[:500]).cache()
    assert mine.count() == 500
    before = cached_frames(spark)
    DecisionTuner(metric="gmean").fit(mine.withColumn("probability", costly("probability")))
    with pytest.raises(SparkcmError):
        DecisionTuner(metric="f1").fit(mine.repartition(2))
    assert calls.value == 500
    assert cached_frames(spark) <= before
    assert mine.storageLevel.useMemory
    mine.unpersist()


@pytest.mark.sessions("classic", "cluster", "connect")
def test_only_plain_scans_are_cheap(spark, tmp_path):
    scored(spark, P[:9], Y[:9]).write.parquet(str(tmp_path / "rows"))
    scan = spark.read.parquet(str(tmp_path / "rows"))
    cached = scan.repartition(2).cache()
    assert is_cheap(scan.where("id > 1").select("label"))
    assert is_cheap(scan.select(F.concat("id", F.lit("two\nlines"))))
    assert is_cheap(cached.select("label"))
    assert not is_cheap(scan.withColumn("u", F.rand()))
    assert not is_cheap(scan.join(cached, "id"))
    cached.unpersist()


def test_without_caching_it_still_works_and_notices_a_changing_input(spark, monkeypatch):
    def refuse(*_):
        raise PySparkException("PERSIST is not supported")

    frame = scored(spark, P[:800], Y[:800])
    monkeypatch.setattr(type(frame), "persist", refuse)
    tuner = DecisionTuner(metric="micro_f1(default=0)", maxDriverRows=0)
    assert tuner.fit(frame.repartition(2)).report.metrics()["tuning_rows"] == 800
    coin = F.udf(lambda: bool(np.random.default_rng().random() < 0.5), "boolean")
    with pytest.raises(SparkcmError, match="changed between two passes"):
        tuner.fit(frame.where(coin.asNondeterministic()()))


@pytest.mark.sessions("classic", "cluster")
def test_each_pass_is_described_and_the_users_description_comes_back(spark):
    context = spark.sparkContext
    context.setJobDescription("mine")
    DecisionTuner(metric="gmean").fit(scored(spark, P[:200], Y[:200]))
    context._jsc.sc().listenerBus().waitUntilEmpty()
    newest = context._jsc.sc().statusStore().jobsList(None).head()
    assert "sparkcm pass 3: count" in newest.description().get()
    assert context.getLocalProperty("spark.job.description") == "mine"
    context.setJobDescription(None)


@pytest.mark.slow
def test_a_thousand_tiny_or_empty_partitions_give_the_rule_of_one(spark):
    def rule(partitions):
        rows = spark.range(0, 600, 1, partitions).selectExpr(
            "int(id % 10 * id / 2000) AS label",
            "array(1 - id / 600, id / 1000, id / 1500) AS probability",
        )
        return DecisionTuner(metric="gmean", classes=[0, 1, 2]).fit(rows).rule

    assert rule(1_000) == rule(1)
