import doctest

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import balanced_accuracy_score, f1_score, recall_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import sparkcm
from tests import priced_loans
from tests.loans import AXES, loans, teams

pytest.importorskip("sklearn", "1.6")

from sklearn.utils.estimator_checks import check_estimator

import sparkcm.sklearn
from sparkcm.sklearn import TunedDecisionClassifier

NUMBERS = ["age", "debt", "noise"]


@pytest.mark.parametrize(
    "metric",
    ["f1", *(pytest.param(x, marks=pytest.mark.slow) for x in ("macro_f1", "accuracy", "gmean"))],
)
def test_it_passes_scikit_learns_own_checks(metric):
    model, faulty = TunedDecisionClassifier(LogisticRegression(), metric=metric), {}
    if metric == "f1" and sklearn.__version__.startswith("1.6."):
        why = "to get two classes, it relabels the weighted and the repeated rows differently"
        faulty = {f"check_sample_weight_equivalence_on_{x}_data": why for x in ("dense", "sparse")}
    results = check_estimator(model, expected_failed_checks=faulty)
    assert sum(each["status"] == "passed" for each in results) > 50


def test_its_example_runs():
    assert doctest.testmod(sparkcm.sklearn) == (0, 4)


def test_a_prefit_classifier_gets_the_rule_of_tune():
    fitting, tuning = teams(500), teams(800, seed=1)
    inner = LogisticRegression().fit(fitting[AXES], fitting.label)
    weights, bounds = 1 + np.arange(800) % 3, ["recall(class=d) >= 0.8"]
    model = TunedDecisionClassifier(
        inner, metric="accuracy", constraints=bounds, prefit=True, probability=True
    )
    decided = model.fit(tuning[AXES], tuning.label, weights).predict(tuning[AXES])
    scores = inner.predict_proba(tuning[AXES])
    assert model.rule_ == sparkcm.tune(
        scores, tuning.label, "accuracy", constraints=bounds, weights=weights
    )
    assert recall_score(tuning.label == "d", decided == "d", sample_weight=weights) >= 0.8
    assert model.score(tuning[AXES], tuning.label, weights) == pytest.approx(
        model.report_.metrics()["tuning_value"]
    )
    assert (model.predict_proba(tuning[AXES]) == scores).all()


def test_in_a_search_over_a_pipeline_it_beats_the_plain_classifier_and_survives_joblib(tmp_path):
    rows, later = teams(1_500), teams(4_000, seed=1)
    tuned = TunedDecisionClassifier(LogisticRegression(), metric="balanced_accuracy", folds=3)
    grid = {"tuneddecisionclassifier__estimator__C": [1e-2, 1]}
    search = GridSearchCV(make_pipeline(StandardScaler(), tuned), grid, cv=2).fit(
        rows[AXES], rows.label
    )
    joblib.dump(search, tmp_path / "model.joblib")
    model, plain = (
        joblib.load(tmp_path / "model.joblib"),
        LogisticRegression().fit(rows[AXES], rows.label),
    )
    value = balanced_accuracy_score(later.label, model.predict(later[AXES]))
    assert value == pytest.approx(model.score(later[AXES], later.label))
    assert value > balanced_accuracy_score(later.label, plain.predict(later[AXES])) + 0.04
    assert "balanced_accuracy" in str(model.best_estimator_[-1].report_)


def test_it_is_tuned_on_rows_that_the_classifier_did_not_see_in_any_order():
    rows = loans(1_000)
    model = TunedDecisionClassifier(KNeighborsClassifier(1), metric="f1", positive_label="bad")
    value = model.fit(rows[NUMBERS], rows.label).report_.metrics()["tuning_value"]
    assert value < 0.6 < model.score(rows[NUMBERS], rows.label)
    assert (
        model.fit(rows[NUMBERS][::-1], rows.label[::-1]).report_.metrics()["tuning_value"] == value
    )


def test_few_distinct_rows_are_spread_over_the_folds():
    random = np.random.default_rng(0)
    X = random.integers(0, 2, (2_000, 2))
    y = (X[:, 0] != X[:, 1]) ^ (random.random(2_000) < 0.1)
    model = TunedDecisionClassifier(DecisionTreeClassifier(), metric="accuracy").fit(X, y)
    assert model.report_.metrics()["tuning_value"] == pytest.approx(0.9, abs=0.02)


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("routing", [False, True])
def test_weights_and_groups_reach_it_through_pipelines(routing):
    rows = loans(1_500).drop(columns="old")
    X, y, groups = rows.drop(columns="label"), rows.label == "bad", rows.shop
    weights = np.where(y, 1.0, 3.0)
    options = {"constraints": ["demographic_parity <= 0.03"], "group_rule": "per_group"}
    with sklearn.config_context(enable_metadata_routing=routing):
        encoder = make_column_transformer((OneHotEncoder(), ["shop"]), remainder="passthrough")
        inner = make_pipeline(encoder, LogisticRegression(max_iter=1_000))
        model = TunedDecisionClassifier(inner, metric="f1", **options)
        if routing:
            inner[-1].set_fit_request(sample_weight=True)
            model.set_fit_request(sample_weight=True, groups=True).set_predict_request(groups=True)
        outer, step = make_pipeline(model), "" if routing else "tuneddecisionclassifier__"
        outer.fit(X, y, **{f"{step}sample_weight": weights, f"{step}groups": groups})
        decided = outer.predict(X, groups=groups)
    chances = model.estimator_.predict_proba(X)[:, 1]
    assert np.average(chances, weights=weights) == pytest.approx(
        np.average(y, weights=weights), abs=0.005
    )
    rates = [np.average(decided[groups == x], weights=weights[groups == x]) for x in set(groups)]
    assert np.ptp(rates) < 0.05
    with pytest.raises(sparkcm.SparkcmError, match="needs groups="):
        model.predict(X)


def test_a_grid_search_routes_weights_groups_and_amounts_through_a_pipeline():
    pytest.importorskip("sklearn", "1.8")  # until then, `Pipeline.score` cannot route weights
    rows = priced_loans.loans(1_200, 0)
    X, y, weights = rows[["debt"]], rows["label"], 1.0 + rows["id"].to_numpy() % 3
    given = {
        "sample_weight": weights,
        "groups": rows["region"],
        "columns": rows[["line", "margin"]],
    }
    options = {"constraints": ["recall(group=*) >= 0.6"], "group_rule": "per_group"}
    asked, folds = dict.fromkeys(given, True), KFold(2)
    with sklearn.config_context(enable_metadata_routing=True):
        model = TunedDecisionClassifier(
            LogisticRegression(), metric="cost", costs=priced_loans.COSTS, **options
        )
        model.set_fit_request(**asked).set_score_request(**asked)
        model.set_predict_request(groups=True, columns=True)
        pipeline = make_pipeline(StandardScaler().set_fit_request(sample_weight=False), model)
        grid = {"tuneddecisionclassifier__estimator__C": [1.0]}
        search = GridSearchCV(pipeline, grid, cv=folds, error_score="raise").fit(X, y, **given)
        first, second = rows[:600], rows[600:]
        pipeline.fit(X[600:], y[600:], **{name: x[600:] for name, x in given.items()})
        refused = pipeline.predict(X[:600], groups=first["region"], columns=first)
    spent = np.average(priced_loans.row_costs(first, refused), weights=weights[:600])
    assert search.cv_results_["split0_test_score"] == pytest.approx([-spent])
    assert len(second) == model.report_.to_dict()["tuning"]["rows"]
    assert search.best_estimator_[-1].rule_.groups == ["north", "south"]


def test_margins_serve_for_two_classes_whichever_is_positive():
    rows = loans(1_000)
    X = sparse.csr_matrix(StandardScaler().fit_transform(rows[NUMBERS]))
    model = TunedDecisionClassifier(LinearSVC(), metric="f1", positive_label="bad").fit(
        X, rows.label
    )
    plain = model.estimator_
    assert (
        model.score(X, rows.label) > f1_score(rows.label, plain.predict(X), pos_label="bad") + 0.03
    )
    areas = [roc_auc_score(rows.label, each.decision_function(X)) for each in (model, plain)]
    assert areas[0] == pytest.approx(areas[1])


def test_a_list_of_texts_a_cost_and_a_mixture():
    texts, labels = [f"{word} {at}" for at in range(40) for word in ("pay", "hello")], [1, 0] * 40
    inner = make_pipeline(TfidfVectorizer(), LogisticRegression())
    model = TunedDecisionClassifier(inner, metric="cost", costs={1: {0: 5}, 0: {1: 1}})
    assert model.fit(texts, labels).score(["pay", "hello"], [1, 1]) == -2.5
    rows = teams(600)
    mixed = TunedDecisionClassifier(LogisticRegression(), metric="min_recall", randomized=True)
    decided = mixed.fit(rows[AXES], rows.label).predict(rows[AXES])
    assert mixed.rule_.randomized
    assert (mixed.predict(rows[AXES][::-1])[::-1] == decided).all()


@pytest.mark.parametrize(
    ("estimator", "options", "words"),
    [
        (LogisticRegression(), {"metric": "gmeen"}, "Did you mean 'gmean'"),
        (LogisticRegression(), {"metric": "f1"}, "Only binary"),
        (LogisticRegression(), {"metric": "gmean", "folds": 1}, "at least 2"),
        (
            LogisticRegression(),
            {"metric": "gmean", "confidence": 0.9, "constraints": ["recall >= 0.5"]},
            "prefit=True",
        ),
        (LinearRegression(), {"metric": "gmean"}, "no scores"),
        (LinearSVC(), {"metric": "gmean"}, "CalibratedClassifierCV"),
    ],
)
def test_a_mistake_gets_a_clear_error(estimator, options, words):
    rows = teams(200)
    with pytest.raises(sparkcm.SparkcmError, match=words):
        TunedDecisionClassifier(estimator, **options).fit(rows[AXES], rows.label)


def test_amounts_priors_and_ids_reach_the_rule():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"x": random.normal(size=900), "amount": random.lognormal(3, 1, 900)})
    y = (X.x + random.logistic(size=900) > 1).astype(int)
    costs, share = {1: {0: "amount"}, 0: {1: 10}}, y.mean()
    model = TunedDecisionClassifier(
        LogisticRegression(), metric="cost", costs=costs, priors={1: 0.1}
    )
    decided = model.fit(X, y, ids=np.arange(900) // 3).predict(X)
    weights = np.where(y, 0.1 / share, 0.9 / (1 - share))
    spent = np.where(y > decided, X.amount, 10 * (y < decided))
    assert -model.score(X, y) == pytest.approx(np.average(spent, weights=weights))
    assert X.amount[decided == 1].mean() > 2 * X.amount.mean()


def test_rows_with_one_id_share_a_fold():
    random = np.random.default_rng(0)
    ids = np.arange(600) // 6
    X, y = (
        random.normal(size=(100, 4))[ids] + random.normal(0, 1e-3, (600, 4)),
        (random.random(100) < 0.5)[ids],
    )
    model = TunedDecisionClassifier(KNeighborsClassifier(3), metric="accuracy")
    assert model.fit(X, y, ids=ids).report_.metrics()["tuning_value"] < 0.7
