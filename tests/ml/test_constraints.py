import numpy as np
import pandas as pd
import pytest

import sparkcm
from sparkcm import DecisionModel, DecisionTuner, SparkcmError, TunedClassifier
from tests.core.search.constrained.reference import figures, meets, two_groups
from tests.frames import predictions, scored
from tests.problems import calibrated, counts_by_group

SCORES, LABELS, GROUPS = two_groups(30_000, 0)
SEXES = np.array(["f", "m"])[GROUPS]


@pytest.fixture(scope="module")
def frame(spark):
    return scored(spark, SCORES, LABELS, sex=SEXES).localCheckpoint()


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    ("constraint", "options", "driver_rows"),
    [
        ("precision >= 0.85", {}, 0),
        ("precision >= 0.85", {"confidence": 0.95}, 200_000),
        ("demographic_parity <= 0.1", {"group_rule": "shared"}, 0),
    ],
)
def test_a_threshold_is_the_one_found_in_memory(frame, constraint, options, driver_rows):
    wanted = sparkcm.tune(SCORES, LABELS, "f1", constraints=[constraint], groups=SEXES, **options)
    tuner = DecisionTuner(
        metric="f1", constraints=[constraint], groupCol="sex", maxDriverRows=driver_rows
    )
    tuner.setParams(confidence=options.get("confidence"), groupRule=options.get("group_rule"))
    assert tuner.fit(frame).rule == wanted


@pytest.fixture(scope="module")
def fair(frame):
    params = {
        "groupCol": "sex",
        "groupRule": "per_group",
        "constraints": ["demographic_parity <= 0.01"],
    }
    return DecisionTuner(metric="accuracy", **params).fit(frame)


@pytest.mark.slow
def test_a_rule_for_each_group_is_saved_and_its_report_is_a_recount(fair, frame, tmp_path):
    fair.save(str(tmp_path / "model"))
    loaded = DecisionModel.load(str(tmp_path / "model"))
    decided = predictions(loaded.transform(frame))
    counts = np.array([pd.crosstab(LABELS[g == GROUPS], decided[g == GROUPS]) for g in (0, 1)])
    gap = figures(counts)["demographic_parity"]
    assert 0.008 < gap <= 0.01
    for part in (fair.report.to_dict()["tuning"], loaded.evaluate(frame).to_dict()["test"]):
        assert {g["group"]: g["confusion"] for g in part["groups"]} == dict(
            zip("fm", counts.tolist(), strict=True)
        )
        (verdict,) = part["constraints"]
        assert (verdict["value"], verdict["met"]) == (pytest.approx(gap), True)
        assert verdict["interval"] == pytest.approx([0, gap + 0.011], abs=0.003)
    free = sparkcm.tune(SCORES, LABELS, "accuracy", groups=SEXES, group_rule="per_group")
    best = (free.predict(SCORES, groups=SEXES) == LABELS).mean()
    assert fair.report.to_dict()["unconstrained_value"] == pytest.approx(best, abs=1e-4)


def test_a_missing_or_unseen_group_is_invalid(fair, spark):
    rows = scored(spark, [0.99] * 3, [1] * 3, sex=["f", None, "x"])
    with pytest.raises(SparkcmError, match=r"missing in 1 row.*\('x'\) is not one .* in 1 row"):
        fair.evaluate(rows)
    with pytest.raises(Exception, match="not one that the rule was tuned for"):
        fair.transform(rows).collect()
    skipping = fair.copy().setHandleInvalid("skip")
    assert predictions(skipping.transform(rows)).tolist() == [1, None, None]
    assert skipping.evaluate(rows).to_dict()["skipped_rows"] == 2


def test_an_id_is_refused_as_a_group(frame):
    with pytest.raises(SparkcmError, match="more than 1,000 groups in column 'id'"):
        DecisionTuner(metric="f1", groupCol="id").fit(frame)


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    ("constraints", "params"),
    [
        (["min_recall >= 0.55", "precision(class=2) >= 0.45"], {}),
        (["equal_opportunity(class=2) <= 0.01"], {"groupRule": "per_group", "randomized": True}),
    ],
)
def test_a_rule_found_on_a_sample_keeps_the_constraints_on_all_rows(spark, constraints, params):
    probabilities, labels = calibrated(40_000, 3, seed=0)
    groups = (probabilities[:, 2] + np.random.default_rng(1).normal(0, 0.4, 40_000) > 0.2) * 1
    params |= {
        "metric": "accuracy",
        "constraints": constraints,
        "groupCol": "g",
        "maxDriverRows": 6_000,
    }
    model = DecisionTuner(**params).fit(scored(spark, probabilities, labels, g=groups))
    values = figures(counts_by_group(model.rule, probabilities, labels, groups), label=2)
    assert meets(constraints, values)
    options = {"group_rule": params.get("groupRule"), "randomized": True, "groups": groups}
    whole = sparkcm.tune(probabilities, labels, "accuracy", constraints=constraints, **options)
    best = figures(counts_by_group(whole, probabilities, labels, groups))["accuracy"]
    assert values["accuracy"] >= best - 0.005


def test_a_classifier_with_constraints_tunes_on_the_latest_rows_and_never_refits(spark):
    rows = spark.range(0, 2_000, 1, 2).selectExpr(
        "array(randn(0)) AS features", "timestamp_seconds(id * id) AS at", "id >= 1400 AS late"
    )
    rows = rows.selectExpr("*", "features[0] + randn(1) > 0 AS label")
    params = {"constraints": ["precision >= 0.9"], "timeCol": "at", "groupCol": "late"}
    model = TunedClassifier(metric="recall", **params).fit(rows)
    tuning = model.report.to_dict()["tuning"]
    assert [(group["group"], group["rows"]) for group in tuning["groups"]] == [(True, 600)]
    assert model.evaluate(rows.where("late")).to_dict()["test"]["confusion"] == tuning["confusion"]


def test_rows_of_one_group_cannot_judge_a_gap(fair, frame):
    report = fair.evaluate(frame.where("sex = 'f'")).to_dict()
    assert report["test"]["constraints"][0]["met"] is None
    assert [each["code"] for each in report["warnings"]] == ["unjudged_constraint"]
