"""What one class a row has, for label sets. Each figure is recounted from the decisions."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_score, recall_score
from sklearn.multioutput import MultiOutputClassifier

import sparkcm
from sparkcm.sklearn import TunedDecisionClassifier
from tests.label_sets import NAMES, as_lists, as_matrix, featured, reference, scored

TEAMS = NAMES[:3]
SCORES, TRUTH = scored(4_000)
GROUPS = np.where(SCORES[:, 0] + np.random.default_rng(1).random(4_000) > 0.9, "north", "south")


def tickets(rows=1_500, seed=0):
    features, truth = featured(rows, seed)
    frame = pd.DataFrame(features, columns=["x", "y", "z"])
    region = np.where(frame.x + np.random.default_rng(seed + 9).normal(size=rows) > 0, "n", "s")
    return frame.assign(
        tags=[",".join(x) or "[]" for x in as_lists(truth, TEAMS)], region=region
    ), truth


def trained(metric="micro_f1", **options):
    return sparkcm.train(tickets()[0], metric, labels=["tags"], features=["x", "y", "z"], **options)


def test_a_bound_on_the_gap_between_groups_holds_for_every_label():
    bound = {"constraints": ["demographic_parity <= 0.03"], "group_rule": "per_group"}
    rule = sparkcm.tune(SCORES, TRUTH, "macro_f1", groups=GROUPS, **bound)
    decided = sparkcm.Rule.from_json(rule.to_json()).predict(SCORES, groups=GROUPS)
    gaps = np.abs(decided[GROUPS == "north"].mean(axis=0) - decided[GROUPS == "south"].mean(axis=0))
    part = rule.report.to_dict()["tuning"]
    assert part["constraints"][0]["value"] == pytest.approx(gaps.max())
    assert gaps.max() <= 0.03 + 1e-9
    for each in part["groups"]:
        own = each["group"] == GROUPS
        assert each["value"] == pytest.approx(reference("macro_f1", TRUTH[own], decided[own]))


def test_costs_give_each_label_the_threshold_of_least_cost():
    costs = {1: {0: 3}, 0: {1: 1}, "legal": {"not legal": 20}}
    rule = sparkcm.tune(SCORES, TRUTH, "cost", costs=costs, classes=NAMES)
    misses = np.array([3, 20, 3, 3, 3])

    def cost(decided):
        return (misses * (decided < TRUTH) + (decided > TRUTH)).sum(axis=0) / len(TRUTH)

    least = np.min([cost(cut <= SCORES) for cut in np.linspace(0, 1, 500)], axis=0)
    assert (cost(rule.predict(SCORES)) <= least + 1e-12).all()
    assert rule.report.metrics()["tuning_value"] == pytest.approx(cost(rule.predict(SCORES)).sum())


def test_a_prior_does_what_weights_on_its_label_would():
    share = TRUTH[:, 0].mean()
    weights = np.where(TRUTH[:, 0], 0.05 / share, 0.95 / (1 - share))
    alone = sparkcm.tune(SCORES[:, 0], TRUTH[:, 0], "f1", weights=weights)
    rule = sparkcm.tune(SCORES, TRUTH, "macro_f1", priors={0: 0.05})
    assert (rule.predict(SCORES)[:, 0] == alone.predict(SCORES[:, 0])).all()


def test_confidence_keeps_a_floor_on_fresh_rows():
    fresh, true = scored(100_000, seed=99)
    options = {"constraints": ["precision >= 0.7"], "confidence": 0.9}
    rules = (sparkcm.tune(*scored(2_000, seed=seed), "micro_f1", **options) for seed in range(20))
    held = [(true * (given := x.predict(fresh))).sum() >= 0.7 * given.sum() > 0 for x in rules]
    assert sum(held) >= 16


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_reviewed_rows_get_their_true_labels(form):
    rule = sparkcm.tune(form(SCORES), TRUTH, "micro_f1", constraints=["review_rate <= 10%"])
    decided, figures = rule.decide(form(SCORES)), rule.report.to_dict()["tuning"]
    final = np.where(decided[["review"]], TRUTH, as_matrix(decided.prediction, range(5)))
    assert 0.09 < decided.review.mean() == pytest.approx(figures["review_rate"])
    assert figures["review_rate"] <= 0.1
    assert figures["value"] == pytest.approx(reference("micro_f1", TRUTH, final))
    at_random = np.where(np.arange(len(TRUTH))[:, None] % 10, rule.predict(SCORES), TRUTH)
    assert figures["value"] > reference("micro_f1", TRUTH, at_random) + 0.005


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("learner", ["additive", "xgboost", "online", "auto"])
def test_every_learner_is_saved_and_gives_each_label_its_reason(tmp_path, learner):
    trained(learner=learner, holdout=0.3).save(tmp_path / "model")
    model, (rows, truth) = sparkcm.load(tmp_path / "model"), tickets(seed=1)
    decided = model.decide(rows, reasons=1)
    value = reference("micro_f1", truth, as_matrix(decided.prediction, TEAMS))
    assert 0.72 < value == pytest.approx(model.evaluate(rows).metrics()["test_value"])
    reasons = decided.reason_1.explode().dropna()
    drivers = reasons.str.partition(":")[0].map(dict(zip(TEAMS, "xyz", strict=True)))
    is_driver = reasons.str[-1].to_numpy() == drivers.to_numpy()
    is_clear = np.array([rows.at[row, column] > 1 for row, column in drivers.items()])
    assert is_driver[is_clear].mean() > 0.99
    if learner != "xgboost":  # its trees also fit noise, which truly tips some rows near the cut
        assert is_driver.mean() > 0.97
    assert len(reasons) > 0.95 * decided.prediction.map(len).sum()


@pytest.mark.slow
def test_the_trees_of_mllib_learn_each_label(spark_cli, as_csv, tmp_path):
    rows, truth = tickets(600)
    flags = (
        "--labels",
        "tags",
        "--metric",
        "micro_f1",
        "--learner",
        "gbt",
        "--out",
        tmp_path / "model",
    )
    assert spark_cli("train", as_csv(rows), *flags, "--json").report["test"]["value"] > 0.65
    assert (
        spark_cli("predict", tmp_path / "model", as_csv(rows), "--out", tmp_path / "out.csv").status
        == 0
    )
    given = pd.read_csv(tmp_path / "out.csv", keep_default_na=False).prediction.str.split(",")
    value = spark_cli("evaluate", tmp_path / "model", as_csv(rows), "--json").report["test"][
        "value"
    ]
    assert value == pytest.approx(reference("micro_f1", truth, as_matrix(given, TEAMS)))


def test_groups_review_and_reasons_reach_the_file_on_either_engine(cli, as_csv, tmp_path):
    rows, truth = tickets()
    flags = (
        "--labels",
        "tags",
        "--metric",
        "macro_f1",
        "--group",
        "region",
        "--group-rule",
        "per_group",
    )
    flags += "--constraint", "review_rate <= 5%", "--out", tmp_path / "model"
    assert cli("train", as_csv(rows), *flags, "--json").report["tuning"]["review_rate"] <= 0.05
    outcome = cli(
        "predict", tmp_path / "model", as_csv(rows), "--reasons", 1, "--out", tmp_path / "out.csv"
    )
    assert "(to review)" in outcome.out
    out = pd.read_csv(tmp_path / "out.csv", keep_default_na=False)
    final = np.where(out[["review"]], truth, as_matrix(out.prediction.str.split(","), TEAMS))
    found = cli("evaluate", tmp_path / "model", as_csv(rows), "--json").report["test"]
    assert found["value"] == pytest.approx(reference("macro_f1", truth, final))
    assert set(out.reason_1[out.prediction == "billing,legal"].head(20)) == {"billing: x,legal: y"}


def test_a_model_is_compared_with_a_column_another_model_and_itself(cli, as_csv, tmp_path):
    (rows, truth), ours, theirs = tickets(seed=1), trained(), trained("subset_accuracy")
    ours.save(tmp_path / "ours")
    theirs.save(tmp_path / "theirs")
    mine, other = (as_matrix(each.predict(rows), TEAMS) for each in (ours, theirs))
    file = as_csv(rows.assign(old=[",".join(each) for each in as_lists(other, TEAMS)]))
    for flags in (("--against", tmp_path / "theirs"), ("--baseline", "old")):
        report = cli("evaluate", tmp_path / "ours", file, *flags, "--json").report
        assert report["test"]["baseline"] == pytest.approx(reference("micro_f1", truth, other))
        assert report["comparison"]["changed_rows"] == (mine != other).any(axis=1).sum() > 0
    assert ours.evaluate(rows, against=ours).to_dict()["test"]["gain_interval"] == [0, 0]
    assert "not billing" in ours.evaluate(rows, against=theirs).to_html()
    with pytest.raises(sparkcm.SparkcmError, match=r"\('vip'\) are not among"):
        ours.evaluate(rows.assign(old="legal,vip"), baseline="old")


def test_monitoring_estimates_without_labels_and_counts_those_that_came(cli, as_csv, tmp_path):
    model, (rows, truth) = trained(constraints=["precision >= 0.7"]), tickets(6_000, seed=2)
    model.save(tmp_path / "model")
    rows["month"] = np.arange(len(rows)) % 2
    decided, file = (
        as_matrix(model.predict(rows), TEAMS),
        as_csv(rows.assign(tags=rows.tags.where(rows.month == 0))),
    )
    flags = "--by", "month", "--json", "--out", tmp_path / "page.html"
    known, open_ = cli("monitor", tmp_path / "model", file, *flags).report["periods"]
    assert known["value"] == pytest.approx(reference("micro_f1", truth[::2], decided[::2]))
    assert known["constraints"][0]["value"] == pytest.approx(
        precision_score(truth[::2], decided[::2], average="micro")
    )
    assert (open_["value"], open_["labelled_rows"]) == (None, 0)
    low, high = open_["estimate_interval"]
    assert low < reference("micro_f1", truth[1::2], decided[1::2]) < high < low + 0.15
    assert "micro_f1" in str(model.monitor(rows.drop(columns="tags")))


def test_a_repeated_customer_is_not_learned_from():
    random = np.random.default_rng(0)
    sets = as_lists(random.random((200, 3)) < 0.4, TEAMS)
    rows = pd.DataFrame({"customer_id": [f"c{at}" for at in range(200)], "label": sets})
    rows = pd.concat([rows] * 10).assign(x=random.normal(size=2_000))
    report = sparkcm.train(rows, "micro_f1").report.to_dict()
    assert (report["features"], report["test"]["value"] < 0.7) == (["x"], True)


def test_the_scikit_learn_class_takes_a_matrix_of_labels():
    features, truth = featured()
    inner = MultiOutputClassifier(LogisticRegression())
    model = TunedDecisionClassifier(inner, metric="macro_f1", constraints=["recall >= 0.9"]).fit(
        features, truth
    )
    features, truth = featured(seed=1)
    decided = model.predict(features)
    assert recall_score(truth, decided, average="micro") > 0.85
    assert model.score(features, truth) == pytest.approx(reference("macro_f1", truth, decided))


@pytest.mark.parametrize("metric", ["sample_f1", "subset_accuracy"])
def test_the_estimate_of_a_metric_of_rows_is_what_the_labels_show(metric):
    (period,) = trained(metric).monitor(tickets(20_000, seed=2)[0]).to_dict()["periods"]
    assert period["estimate"] == pytest.approx(period["value"], abs=0.025)


def test_the_estimate_is_of_the_priors_that_the_rule_was_tuned_for():
    rows, truth = tickets(30_000, seed=2)
    is_kept = (truth[:, 1] == 0) | (np.random.default_rng(0).random(len(rows)) < 0.1)
    costs = {1: {0: 3}, 0: {1: 1}, "legal": {"not legal": 20}}
    model = trained("cost", costs=costs, priors={"legal": truth[is_kept, 1].mean()})
    (period,) = model.monitor(rows[is_kept]).to_dict()["periods"]
    assert period["estimate"] == pytest.approx(period["value"], rel=0.15)


def test_a_solver_of_label_sets_is_taken_for_a_column_of_lists():
    rows, truth = tickets()
    rows = rows[["x", "y", "z"]].assign(label=as_lists(truth, TEAMS))
    model = sparkcm.train(rows, "macro_f1", priors={"legal": 0.05}, solver="each_label")
    assert model.report.to_dict()["solver"] == "each_label"


def test_the_scikit_learn_class_knows_labels_by_a_frames_columns():
    features, truth = featured()
    rates = []
    for priors in (None, {"legal": 0.02}):
        tuned = TunedDecisionClassifier(
            MultiOutputClassifier(LogisticRegression()), metric="macro_f1", priors=priors
        )
        rates.append(
            tuned.fit(features, pd.DataFrame(truth, columns=TEAMS)).predict(features)[:, 1].mean()
        )
    assert rates[1] < rates[0] / 1.5
