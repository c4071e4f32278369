import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import sparkcm
from sparkcm.learners.additive import Basis
from sparkcm.learners.examples import Examples
from sparkcm.learners.knots import _quantiles
from sparkcm.learners.logistic_solver import LogisticFit
from sparkcm.options.spec import Spec
from sparkcm.pipeline.fit import fit_typed
from sparkcm.table.vectors import dense_vectors, sparse_rows_of, sparse_vectors
from tests.frames import from_arrow, table_of
from tests.ml.test_classifier import probabilities


def loans(rows, seed=0, bend=3.0):
    """With a U-shaped effect, outliers, gaps, and constant and two-valued columns."""
    random = np.random.default_rng(seed)
    age, debt, flag = (
        random.uniform(-1, 1, rows),
        random.normal(size=rows),
        random.random(rows) < 0.3,
    )
    truth = 1 / (1 + np.exp(3 - bend * age**2 - debt - flag))
    label = random.random(rows) < truth
    if bend:
        debt[random.random(rows) < 0.002] = 1e9
        age[random.random(rows) < 0.02] = np.nan
    columns = {"age": age, "debt": debt, "flag": flag * 500.0, "same": 7.0, "label": label}
    return pd.DataFrame(columns), truth


def learner_of(model):
    return model.report.to_dict()["learner"]


@pytest.mark.quick_cases(1)
def test_the_default_is_additive_where_effects_bend_and_comes_near_the_truth(cli, tmp_path):
    loans(4_000)[0].to_csv(path := tmp_path / "rows.csv", index=False)
    report = cli("train", path, "--metric", "f1", "--out", tmp_path / "m", "--json").report
    assert report["learner"]["name"] == "additive"
    assert report["learner"]["summary"].startswith("additive logistic regression")
    rows, truth = loans(20_000, seed=1)
    scores = sparkcm.load(tmp_path / "m").predict_proba(rows)
    assert log_loss(rows["label"], scores) < log_loss(rows["label"], truth) + 0.015


@pytest.mark.parametrize(
    ("rows", "bend", "learner", "name"),
    [
        (1_000, 0, None, "linear"),
        (15_000, 0, None, "linear"),
        (15_000, 1, "logistic", "additive"),
        (1_000, 3, "logistic", "additive"),
        (1_000, 3, "linear", "linear"),
        (1_000, 0, "additive", "additive"),
        (25, 3, "additive", "additive"),
    ],
)
def test_the_report_names_the_learner_that_was_taken(rows, bend, learner, name):
    model = sparkcm.train(loans(rows, bend=bend)[0], "f1", learner=learner, test_fraction=0)
    assert learner_of(model)["name"] == name
    assert learner_of(model)["summary"].startswith(name)


@pytest.mark.quick_cases(1)
def test_the_fit_is_scikit_learns_on_the_same_ramps_with_no_row_on_the_driver(engine):
    random = np.random.default_rng(0)
    features = np.c_[random.lognormal(size=600), random.integers(0, 2, 600), np.ones(600)]
    labels = np.digitize(np.sin(features[:, 0]) + random.normal(0, 0.3, 600), [0.5, 0.9])
    table = table_of(engine, {"features": features.tolist(), "label": labels}, "table")
    options = {"learner": "additive", "reg_param": 0.01, "folds": 2, "max_driver_rows": 0}
    scorer = fit_typed(table, Spec(learns=True, metric="accuracy", **options)).scorer
    assert scorer.features.tolist() == [0, 0, 0, 0, 1, 2]
    ramps = features[:, scorer.features].clip(scorer.lows, scorer.highs)[:, :-1]
    ramps /= ramps.std(axis=0)
    reference = LogisticRegression(C=1 / (0.01 * 600), solver="newton-cg").fit(ramps, labels)
    ours = scorer.probabilities(dense_vectors(features))
    assert ours == pytest.approx(reference.predict_proba(ramps), abs=0.005)


@pytest.mark.slow
def test_the_stage_chooses_unless_the_penalty_is_set_and_is_saved(spark, tmp_path):
    rows = loans(1_000)[0].fillna(0)
    columns = {
        "id": rows.index,
        "features": list(rows.to_numpy(float)[:, :-1]),
        "label": rows["label"],
    }
    frame, estimator = from_arrow(spark, pa.table(columns)), sparkcm.TunedClassifier(metric="f1")
    (model := estimator.fit(frame)).save(str(tmp_path / "model"))
    assert learner_of(model)["name"] == "additive"
    loaded = sparkcm.TunedClassifierModel.load(str(tmp_path / "model"))
    assert (probabilities(loaded.transform(frame)) == probabilities(model.transform(frame))).all()
    assert learner_of(estimator.setRegParam(0.01).fit(frame))["name"] == "linear"


def test_the_order_of_the_rows_does_not_move_the_model():
    rows = loans(2_000)[0]
    one, other = (sparkcm.train(x, "f1").predict_proba(rows) for x in (rows, rows[::-1]))
    assert (one == other).all()


def test_numbers_beside_many_categories_get_ramps_and_stay_sparse():
    rows = loans(4_000)[0].assign(shop=[f"s{at % 400}" for at in range(4_000)])
    model = sparkcm.train(rows, "f1", learner="logistic")
    assert (learner_of(model)["name"], learner_of(model)["scaling"]) == ("additive", "none")
    later, truth = loans(5_000, seed=1)
    scores = model.predict_proba(later.assign(shop="new"))
    assert log_loss(later["label"], scores) < log_loss(later["label"], truth) + 0.03


@pytest.mark.parametrize("density", [0.02, 1])
def test_ramps_are_not_tried_on_hundreds_of_numeric_features(monkeypatch, density):
    random = np.random.default_rng(0)
    features = random.normal(size=(300, 400)) * (random.random((300, 400)) < density)
    vectors = sparse_vectors(sparse_rows_of(dense_vectors(features)), 400)
    monkeypatch.delattr("sparkcm.learners.additive.Basis.of")
    rows = pa.table({"features": vectors, "label": features.sum(axis=1) > 0})
    assert learner_of(sparkcm.train(rows, "f1"))["name"] == "linear"


def test_sparse_and_dense_rows_have_the_same_terms():
    features = np.array([[0, 1, -9, 0], [3, 0, 0, 0], [0, 0, 0, 0], [1e300, 1, 0.5, 2]])
    knots = {0: np.array([1.0, 2, 6]), 2: np.array([-1.0, 1]), 9: np.array([0.0, 1])}
    basis = Basis.of(np.arange(4, dtype=np.int32), knots)
    expected = [[0, 0, 1, -0.5, 0], [1, 0.25, 0, 0, 0], [0] * 5, [1, 1, 1, 0.25, 2]]
    assert basis.matrix(features).tolist() == expected
    terms = basis.matrix(csr_array(features))
    assert (terms.toarray().tolist(), terms.nnz) == (expected, np.count_nonzero(expected))


@pytest.mark.parametrize(
    ("column", "knots"),
    [
        (np.arange(1, 1_001), [5, 250, 500, 750, 995]),
        (np.r_[np.zeros(9_000), np.arange(1, 1_000)], [0, 333, 666, 950]),
        (np.r_[np.zeros(99_900), np.arange(1, 100)], [0, 33, 66, 95]),
        (np.r_[np.zeros(999), 8], [0, 8]),
    ],
)
def test_knots_are_quantiles_and_a_common_value_takes_only_one_piece(column, knots):
    assert _quantiles(column * 1.0, np.ones(len(column))).tolist() == knots


def test_a_rare_class_beyond_the_tail_is_not_clipped_away():
    amount = np.random.default_rng(0).exponential(size=12_000)
    rows = pd.DataFrame({"amount": amount, "label": amount > np.quantile(amount, 0.998)})
    model = sparkcm.train(rows, "f1", learner="additive", test_fraction=0)
    assert model.evaluate(rows).to_dict()["test"]["value"] > 0.9


def test_the_hessian_brings_a_hard_fit_to_scikit_learns_minimum_in_few_iterations():
    random = np.random.default_rng(0)
    features = random.normal(size=(3_000, 6))
    labels = (features[:, :4] * 8 + [9, 3, 0, -6] + random.gumbel(size=(3_000, 4))).argmax(axis=1)
    examples = Examples(features, labels, np.ones(3_000), random.random(3_000))
    model = LogisticFit(4, 6, features.size, 1e-6, True, 24).solve([examples])
    standard = features / features.std(axis=0)
    reference = LogisticRegression(C=1 / 3e-3, solver="newton-cg", tol=1e-9).fit(standard, labels)
    ours = np.exp(model.log_probabilities(features)).T
    assert ours == pytest.approx(reference.predict_proba(standard), abs=0.005)
