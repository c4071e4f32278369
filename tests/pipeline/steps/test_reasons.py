import numpy as np
import pandas as pd
import pytest
import xgboost

import sparkcm
from sparkcm.engines.local.frames import as_arrow
from sparkcm.learners.average import AverageScorer
from sparkcm.learners.contributions import Contributions
from sparkcm.ml.saved_model import model_of
from sparkcm.table.vectors import as_matrix
from tests.loans import AXES, OPTIONS, loans, teams
from tests.test_saved import FROM_SPARK_4_1, FROM_XGBOOST_3_2, SAVED

COLUMNS = ["age", "debt", "noise", "shop"]


def ranked(pushes, names):
    """For each row, the names by falling push, with None for those that do not push."""
    order = np.argsort(-pushes, axis=1, kind="stable")
    is_reason = np.take_along_axis(pushes, order, axis=1) > 1e-9
    return np.where(is_reason, np.array(names, object)[order], None).tolist()


def by_swapping(model, rows, training, columns):
    """Shape (rows, classes, columns): the log-probability, less its mean over training's cells."""
    logs = np.log(model.predict_proba(rows))
    others = rows.loc[rows.index.repeat(len(training))].reset_index(drop=True)
    swapped = (others.assign(**{x: np.tile(training[x], len(rows))}) for x in columns)
    means = [np.log(model.predict_proba(x)).reshape(len(rows), len(training), -1) for x in swapped]
    return logs[..., None] - np.stack(means, axis=-1).mean(axis=1)


def reasons_of(decided):
    return decided.filter(like="reason_").to_numpy().tolist()


@pytest.mark.parametrize("learner", ["linear", "additive"])
def test_reasons_are_the_exact_terms_measured_from_the_mean_row(learner):
    training, rows = loans(1_500), loans(60, seed=1)
    model = sparkcm.train(training, "f1", learner=learner, test_fraction=0, **OPTIONS)
    decided, effects = model.decide(rows, reasons=4), by_swapping(model, rows, training, COLUMNS)
    signs = np.where(decided.prediction == "bad", 1, -1)[:, None]
    assert reasons_of(decided) == ranked(signs * (effects[:, 0] - effects[:, 1]), COLUMNS)
    assert set(decided.prediction) == {"bad", "good"}


def test_among_many_classes_they_push_away_from_the_rules_own_next_best():
    training, rows = teams(1_500), teams(60, seed=1)
    model = sparkcm.train(training, "gmean", features=AXES, learner="linear", test_fraction=0)
    (atom,) = model.report.to_dict()["rule"]["atoms"]
    gains = model.predict_proba(rows) * atom["weights"] + (atom.get("offsets") or 0)
    best, second = np.argsort(-gains, axis=1).T[:2]
    effects, each = by_swapping(model, rows, training, AXES), np.arange(len(rows))
    expected = ranked(effects[each, best] - effects[each, second], AXES)
    assert reasons_of(model.decide(rows, reasons=4)) == expected
    assert (second != np.argsort(-model.predict_proba(rows), axis=1)[:, 1]).any()


def test_trees_give_xgboosts_own_contributions_summed_by_column():
    model, rows = sparkcm.train(loans(1_000), "f1", learner="xgboost", **OPTIONS), loans(100, 1)
    inner = model_of(model)
    table = as_arrow(rows).to_batches()[0]
    matrix = as_matrix(inner.schema.encoder.encode(table, "."))
    booster = xgboost.Booster(model_file=bytearray(inner.scorer.model))
    shap = booster.predict(xgboost.DMatrix(matrix), pred_contribs=True).astype(float)
    towards_good = np.c_[shap[:, :3], shap[:, 3:6].sum(axis=1)]
    decided = model.decide(rows, reasons=4)
    signs = np.where(decided.prediction == "good", 1, -1)[:, None]
    assert reasons_of(decided) == ranked(signs * towards_good, COLUMNS)


@FROM_XGBOOST_3_2
def test_an_averages_contributions_add_up_to_its_log_odds():
    model = model_of(sparkcm.load(SAVED / "average-3"))
    assert isinstance(model.scorer, AverageScorer)
    (rows,) = as_arrow(pd.read_csv(SAVED / "rows.csv")).to_batches()
    vectors, ones = model.schema.encoder.encode(rows, "."), np.ones(len(rows), int)
    (pushes,) = Contributions(model.scorer, model.schema.encoder).pushes(vectors, ones, 0 * ones)
    logs = np.log(model.scorer.probabilities(vectors))
    assert np.ptp(logs[:, 1] - logs[:, 0] - np.bincount(pushes.row_numbers(), pushes.values)) < 1e-4


def test_the_command_adds_what_decide_does_and_none_for_a_skipped_row(cli, as_csv, tmp_path):
    rows = loans(600).drop(columns="old").assign(team=["x", "y"] * 300)
    options = {"positive": "bad", "group": "team", "group_rule": "per_group"}
    (model := sparkcm.train(rows, "f1", **options)).save(tmp_path / "model")
    rows.loc[3, "team"] = "z"
    flags = "--reasons", 2, "--skip-invalid", "--out", tmp_path / "out.csv"
    assert cli("predict", tmp_path / "model", as_csv(rows), *flags).status == 0
    written = pd.read_csv(tmp_path / "out.csv", dtype=object).replace(np.nan, None)
    expected = model.setHandleInvalid("skip").decide(rows, reasons=2)
    pd.testing.assert_frame_equal(written.iloc[:, -3:], expected)
    assert written.iloc[3, -3:].tolist() == [None] * 3


@pytest.mark.parametrize("learner", ["linear", "online", "xgboost"])
def test_sparse_rows_name_the_index_as_it_was_written(local_cli, tmp_path, learner):
    noise = np.random.default_rng(0).integers(1, 500, 400)
    lines = [f"{at % 2} {x}:1 {(70_000, 90_000_000)[at % 2]}:1" for at, x in enumerate(noise)]
    (rows := tmp_path / "rows.libsvm").write_text("\n".join(lines))
    flags = "--metric", "f1", "--learner", learner, "--out", tmp_path / "model", "--json"
    importance = local_cli("train", rows, *flags).report["importance"]
    local_cli("predict", tmp_path / "model", rows, "--reasons", 1, "--out", tmp_path / "out.csv")
    reasons = pd.read_csv(tmp_path / "out.csv").groupby("label").reason_1.unique().map(list)
    names = ["features[70000]", "features[90000000]"]
    assert importance[0]["column"] in names
    # A tree needs only one of the two, whose absence is then the reason for the other class.
    assert reasons.sum() == names or (learner == "xgboost" and set(reasons.sum()) < set(names))


@pytest.mark.parametrize("name", ["dense-1", "dense-2", "additive-3", "online-1"])
def test_a_model_from_an_earlier_release_gives_reasons_too(name):
    model, rows = sparkcm.load(SAVED / name), pd.read_csv(SAVED / "rows.csv")
    given = model.decide(rows, reasons=1).reason_1.dropna()
    assert len(given) > len(rows) / 2
    assert set(given) <= set(model.report.to_dict()["features"])


@FROM_SPARK_4_1
def test_the_trees_of_mllib_give_none(spark):
    with pytest.raises(sparkcm.SparkcmError, match="MLlib's trees"):
        sparkcm.load(SAVED / "gbt-1").decide([], reasons=1)


def test_a_model_that_cannot_give_them_says_so(local_cli, lender, tmp_path):
    flags = "--reasons", 2, "--out", tmp_path / "out.csv"
    refused = local_cli("predict", SAVED / "scores-2", SAVED / "rows.csv", *flags)
    assert (refused.status, "cannot give reasons" in refused.err) == (2, True)
    assert not (tmp_path / "out.csv").exists()
    for count in (-1, 1.5, "2"):
        with pytest.raises(sparkcm.SparkcmError, match="whole number"):
            sparkcm.load(lender).decide([], reasons=count)
    assert list(sparkcm.load(lender).decide([], reasons=1)) == ["prediction", "reason_1"]


def test_a_column_that_would_be_overwritten_is_refused(local_cli, lender, as_csv, tmp_path):
    rows = as_csv(loans(5).assign(reason_2="x"))
    assert (
        "reason_2"
        in local_cli("predict", lender, rows, "--reasons", 2, "--out", tmp_path / "o.csv").err
    )


def test_the_report_ranks_the_columns_and_has_their_effects(lender):
    report = sparkcm.load(lender).report
    importance, (debt, _, shop, _) = report.to_dict()["importance"], report.to_dict()["effects"]
    assert [each["column"] for each in importance] == ["debt", "age", "shop", "noise"]
    assert importance[0]["importance"] == pytest.approx(1.5 * np.sqrt(2 / np.pi), rel=0.1)
    (line,) = debt["lines"]
    assert (line["class"], debt["against"]) == ("bad", "good")
    assert np.polyfit(debt["values"], line["log_odds"], 1)[0] == pytest.approx(1.5, rel=0.1)
    by_shop = dict(zip(shop["values"], shop["lines"][0]["log_odds"], strict=True))
    assert by_shop == pytest.approx({"app": -0.2, "branch": -0.2, "web": 0.8}, abs=0.2)
    assert "The effect of &#39;debt&#39;" in report.to_html()


def test_the_ranking_does_not_depend_on_the_order_of_the_rows():
    rows = loans(9_000)
    one, other = (
        sparkcm.train(each, "f1", learner="linear", **OPTIONS).report.to_dict()
        for each in (rows, rows[::-1])
    )
    assert one["reference"]["sample_rows"] < one["reference"]["rows"]
    assert (one["importance"], one["reference"]) == (other["importance"], other["reference"])
