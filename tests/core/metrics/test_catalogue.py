import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

import sparkcm
from sparkcm.core.labels import Classes
from sparkcm.core.metrics.catalogue import NAMES, choose_metric
from sparkcm.core.metrics.expression import parse_call
from tests.problems import bound, count

COSTS = {0: {1: 1.0, 2: 4.0}, 1: {0: 9.0}, 2: {0: 2.5, 2: -1.0}}
AMOUNTS = np.array([[0, 1, 4], [9, 0, 0], [2.5, 0, -1]])


def recalls(y, d, w):
    return reference.recall_score(y, d, sample_weight=w, average=None)


def one(score, **options):
    """A scikit-learn score of class 2 against the rest."""
    return lambda y, d, w: score(y == 2, d == 2, sample_weight=w, **options)


def whole(score, **options):
    return lambda y, d, w: score(y, d, sample_weight=w, **options)


def sokal_sneath(y, d, w):
    right = np.average((y == 2) == (d == 2), weights=w)
    return 2 * right / (1 + right)


def parambath(y, d, w):
    found = np.average((y == d) & (y != 0), weights=w)
    return 2 * found / (1 + found - np.average((y == 0) & (d == 0), weights=w))


REFERENCES = {
    "accuracy": whole(reference.accuracy_score),
    "cost": lambda y, d, w: np.average(AMOUNTS[y, d], weights=w),
    "utility": lambda y, d, w: np.average(AMOUNTS[y, d], weights=w),
    "balanced_accuracy": whole(reference.balanced_accuracy_score),
    "gmean": lambda *rows: np.prod(recalls(*rows)) ** (1 / 3),
    "hmean": lambda *rows: 3 / np.sum(1 / recalls(*rows)),
    "qmean": lambda *rows: 1 - np.sqrt(np.mean((1 - recalls(*rows)) ** 2)),
    "min_recall": lambda *rows: recalls(*rows).min(),
    "micro_f1(default=0)": whole(reference.f1_score, average="micro", labels=[1, 2]),
    "micro_f1_parambath(default=0)": parambath,
    "f1(class=2)": one(reference.f1_score),
    "fbeta(beta=2, class=2)": one(reference.fbeta_score, beta=2),
    "jaccard(class=2)": one(reference.jaccard_score),
    "sokal_sneath(class=2)": sokal_sneath,
    "precision(class=2)": one(reference.precision_score),
    "recall(class=2)": one(reference.recall_score),
    "specificity(class=2)": one(reference.recall_score, pos_label=False),
    "npv(class=2)": one(reference.precision_score, pos_label=False),
    "fpr(class=2)": lambda *rows: 1 - one(reference.recall_score, pos_label=False)(*rows),
    "fnr(class=2)": lambda *rows: 1 - one(reference.recall_score)(*rows),
    "predicted_rate(class=2)": lambda y, d, w: np.average(d == 2, weights=w),
    "rate(action=2)": lambda y, d, w: np.average(d == 2, weights=w),
    "share(class=1, action=2)": lambda y, d, w: np.average(y == 1, weights=w * (d == 2)),
    "net_benefit(threshold=0.2, class=2)": lambda y, d, w: np.average(
        (d == 2) * np.where(y == 2, 1, -0.2 / 0.8), weights=w
    ),
    "macro_f1": whole(reference.f1_score, average="macro"),
    "weighted_f1": whole(reference.f1_score, average="weighted"),
    "mcc": whole(reference.matthews_corrcoef),
    "kappa": whole(reference.cohen_kappa_score),
    "quadratic_kappa": whole(reference.cohen_kappa_score, weights="quadratic"),
}


def metric_of(name):
    return bound(name, 3, costs=COSTS if name in ("cost", "utility") else None)


def test_every_metric_has_a_reference():
    elsewhere = {"review_rate", "spend"}  # test_review and test_actions recount them
    assert {parse_call(text)[0] for text in REFERENCES} == set(NAMES) - elsewhere


@pytest.mark.parametrize("name", REFERENCES)
@pytest.mark.parametrize("seed", range(3))
def test_value_equals_the_reference(name, seed):
    random = np.random.default_rng(seed)
    labels, weights = random.choice(3, 200, p=[0.6, 0.3, 0.1]), random.random(200)
    decisions = np.where(random.random(200) < 0.5, labels, random.integers(3, size=200))
    found = metric_of(name)(count(labels, decisions, 3, weights))
    assert found == pytest.approx(REFERENCES[name](labels, decisions, weights))


@pytest.mark.parametrize("name", [*REFERENCES, "custom"])
@given(seed=st.integers(0, 10_000), smoothing=st.sampled_from([1e-6, 1e-2]))
def test_gradient_equals_finite_differences(name, seed, smoothing):
    own = sparkcm.metrics.custom(lambda c: c[0, 0] * c[1, 1] - c[2, 0] ** 2)
    metric = own if name == "custom" else metric_of(name)
    random = np.random.default_rng(seed)
    shares = random.random((3, 3)) + 0.1
    shares /= shares.sum()
    move = random.normal(size=(3, 3))
    move -= move.mean(axis=1, keepdims=True)  # no rule changes the priors
    above, below = (metric.smoothed(shares + step * move, smoothing) for step in (1e-7, -1e-7))
    slope = (metric.gradient(shares, smoothing) * move).sum()
    assert slope == pytest.approx((above - below) / 2e-7, rel=1e-4, abs=1e-6)


@pytest.mark.parametrize("name", REFERENCES)
@pytest.mark.parametrize("only", range(3))
def test_predicting_one_class_gives_numbers(name, only):
    counts = np.outer([7.0, 2, 1], np.arange(3) == only)
    metric = metric_of(name)
    assert np.isfinite(metric(counts))
    assert np.isfinite(metric.gradient(counts / 10, 0.05)).all()


def test_nothing_predicted_is_a_precision_of_zero():
    assert bound("precision", 2)(np.array([[5.0, 0], [3, 0]])) == 0


def test_a_class_without_rows_is_left_out_of_a_mean_of_recalls():
    counts = np.array([[8.0, 1, 1], [0, 0, 0], [5, 0, 5]])
    assert bound("gmean", 3)(counts) == pytest.approx(np.sqrt(0.8 * 0.5))


def test_quadratic_kappa_ranks_numbers_by_value_and_not_by_column():
    counts, order = np.array([[8.0, 1, 1], [2, 6, 0], [1, 3, 5]]), [2, 0, 1]
    shuffled = choose_metric("quadratic_kappa").bind(Classes(tuple(order)))
    assert shuffled(counts[np.ix_(order, order)]) == pytest.approx(
        bound("quadratic_kappa", 3)(counts)
    )


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        (" GMean ", {}),
        ("f1()", {}),
        ("fbeta( beta = 2 , class = a b )", {"beta": "2", "class": "a b"}),
        ("recall(class='Billing, (EU)')", {"class": "Billing, (EU)"}),
        ("recall(class='it''s')", {"class": "it's"}),
    ],
)
def test_arguments_are_read_as_text(text, arguments):
    assert parse_call(text)[1] == arguments


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gmaen", "Did you mean 'gmean'"),
        ("roc_auc", "no decision rule changes it"),
        ("micro_f1", "needs 'default'"),
        ("fbeta(bta=2)", "Did you mean 'beta'"),
        ("fbeta(beta=-1)", "above 0"),
        ("f1", "class=0"),
        ("f1(class=7)", "not one of the classes"),
        ("f1(2)", "Cannot read"),
        ("__import__('os').getcwd()", "Cannot read"),
        ("cost", "needs costs"),
        (None, "Set metric"),
    ],
)
def test_a_bad_metric_names_its_cause(text, message):
    with pytest.raises(sparkcm.SparkcmError, match=message):
        bound(text, 3)


@given(st.text(alphabet="f1betaclass=(),'\" 2.-", max_size=30))
def test_any_text_is_a_metric_or_a_clear_error(text):
    try:
        assert np.isfinite(bound(f"f{text}", 2)(np.ones((2, 2))))
    except sparkcm.SparkcmError as error:
        message = str(error)
        assert message.endswith((".", "?"))


def test_quadratic_kappa_ranks_indexed_numbers_by_their_names():
    counts = np.array([[8.0, 1, 1], [2, 6, 0], [1, 3, 5]])
    indexed, plain = Classes((0.0, 1.0, 2.0), ("2", "10", "1")), Classes((2, 10, 1))
    kappa = choose_metric("quadratic_kappa")
    assert kappa.bind(indexed)(counts) == kappa.bind(plain)(counts)
