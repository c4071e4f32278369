from unittest.mock import Mock

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.datasets import load_svmlight_file
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

import sparkcm
from sparkcm import OCMO
from sparkcm.core.scores.blocks import Block
from sparkcm.core.scores.reservoir import thinned
from sparkcm.online import retuning
from tests.problems import GAUSSIAN_OPTIMA, best_cut, bound, count, gaussian


def logistic_rows(rows, seed, intercept=-2.0):
    random = np.random.default_rng(seed)
    features = random.normal(size=(rows, 4))
    truth = expit(features @ [1.5, -1, 0.5, 0] + intercept)
    return (
        features * [1, 1e4, 1e-3, 1] + [0, 5e5, 0, 2020],
        (random.random(rows) < truth) * 1,
        truth,
    )


def regret(model, metric, intercept=-2.0):
    features, labels, truth = logistic_rows(60_000, 9, intercept)
    best = best_cut(bound(metric, 2), truth.round(2), labels)
    return best - bound(metric, 2)(count(labels, model.predict(features), 2))


@pytest.mark.parametrize("metric", ["f1", "hmean", "qmean", "mcc"])
def test_regret_falls_below_a_hundredth_whatever_the_features_scales(metric):
    features, labels, _ = logistic_rows(50_000, 0)
    model = OCMO(metric)
    for part in np.array_split(np.arange(50_000), 7):
        model.partial_fit(features[part], labels[part], classes=[0, 1])
    assert regret(model, metric) < 0.01
    assert model.confusion.sum() == 50_000


@pytest.mark.parametrize("metric", ["gmean", "hmean", "micro_f1(default=0)"])
def test_many_classes_come_within_a_hundredth_of_the_known_optimum(metric):
    (train, labels), (test, truth) = gaussian(200_000, 0), gaussian(400_000, 1)
    model = OCMO(metric).fit(np.log(train[:, 1:] / train[:, :1]), labels)
    decided = model.predict(np.log(test[:, 1:] / test[:, :1]))
    assert bound(metric, 3)(count(truth, decided, 3)) > GAUSSIAN_OPTIMA[metric] - 0.01


def axis_rows(rows, priors, seed):
    random = np.random.default_rng(seed)
    labels = random.choice(len(priors), rows, p=np.divide(priors, np.sum(priors)))
    return random.normal(1.5 * np.eye(len(priors))[labels]), labels


def beside_batch_tuning(metric, priors, batches):
    """The test values of OCMO and of `tune` on its final scores; and its running value."""
    (features, labels), (test, truth) = axis_rows(20_000, priors, 0), axis_rows(100_000, priors, 1)
    model, measure = OCMO(metric), bound(metric, len(priors))
    for part in np.array_split(np.arange(20_000), batches):
        model.partial_fit(features[part], labels[part], classes=range(len(priors)))
    rule = sparkcm.tune(model.predict_proba(features), labels, metric)
    decisions = model.predict(test), rule.predict(model.predict_proba(test))
    online, batch = (measure(count(truth, each, len(priors))) for each in decisions)
    return online, batch, measure(model.confusion)


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("batches", [1, 200])
@pytest.mark.parametrize("priors", [(98, 2), (80, 15, 5), (94, 4, 2), 0.75 ** np.arange(10)])
def test_the_least_recall_keeps_up_with_batch_tuning_as_it_runs_and_after(priors, batches):
    online, batch, running = beside_batch_tuning("min_recall", priors, batches)
    assert min(online, running) > batch - 0.04


def weakest_figure(shares):
    return (shares.diagonal() / np.maximum(shares.sum(axis=0), shares.sum(axis=1))).min()


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("batches", [1, 200])
@pytest.mark.parametrize(
    ("metric", "priors"),
    [("f1", (99, 1)), ("mcc", (99, 1)), (sparkcm.metrics.custom(weakest_figure), (80, 15, 5))],
)
def test_a_tuned_rule_takes_over_for_a_very_rare_class_or_a_users_kink(metric, priors, batches):
    online, batch, _ = beside_batch_tuning(metric, priors, batches)
    assert online > batch - 0.04


def test_the_gradients_rule_stays_where_tuning_gains_only_noise():
    model = OCMO("hmean").fit(*axis_rows(5_000, (90, 10), 0))
    recalls = model.confusion.diagonal() / model.confusion.sum(axis=1)
    weights = 1 / (recalls**2 * model.confusion.sum(axis=1))  # H-mean's gradient
    assert model.rule.threshold == pytest.approx(weights[0] / weights.sum(), abs=0.004)


def test_predicting_after_each_row_seldom_tunes_and_changes_nothing(monkeypatch):
    tune = Mock(wraps=retuning.tune_scores)
    monkeypatch.setattr(retuning, "tune_scores", tune)
    features, labels = axis_rows(3_000, (98, 2), 0)
    asked, silent = (OCMO("f1").fit(features[:2_500], labels[:2_500]) for _ in range(2))
    for row in range(2_500, 3_000):
        for model in (asked, silent):
            model.partial_fit(features[[row]], labels[[row]])
        rule = asked.rule
    assert tune.call_count == 2
    assert rule == silent.rule


def test_with_a_half_life_the_tuned_rule_forgets_too():
    metric, priors = sparkcm.metrics.custom(weakest_figure), (90, 10)
    model = OCMO(metric, half_life=2_000).fit(*axis_rows(40_000, priors[::-1], 0))
    model.partial_fit(*axis_rows(20_000, priors, 1))
    test, truth = axis_rows(50_000, priors, 2)
    best = best_cut(metric, (test[:, 1] - test[:, 0]).round(1), truth)
    assert metric(count(truth, model.predict(test), 2)) > best - 0.04


def test_rows_of_one_class_or_of_no_weight_leave_a_rule():
    model = OCMO("f1").partial_fit([[1.0], [2.0]], [0, 1], sample_weight=[0, 0])
    assert model.predict([[1.0]]).shape == (1,)
    assert model.partial_fit(np.ones((50, 1)), [1] * 50).predict([[1.0]]).tolist() == [1]


def test_with_a_half_life_it_recovers_after_the_class_shares_shift():
    regrets = []
    for half_life in (3_000, None):
        model = OCMO("hmean", half_life=half_life).fit(*logistic_rows(100_000, 0, intercept=1)[:2])
        model.partial_fit(*logistic_rows(30_000, 1, intercept=-4)[:2])
        regrets.append(regret(model, "hmean", intercept=-4))
    assert regrets[0] < 0.01 < regrets[1]


def test_a_row_is_scored_before_it_is_learned_from():
    labels = np.random.default_rng(0).integers(2, size=4_000)
    counts = OCMO("accuracy").fit(sparse.eye_array(4_000), labels).confusion
    assert counts.trace() / 4_000 == pytest.approx(0.5, abs=0.03)


def test_one_pass_comes_near_the_batch_fit_and_ignores_a_stray_index():
    features, labels, _ = logistic_rows(50_000, 0)
    scaled = (features - features.mean(axis=0)) / features.std(axis=0)
    best = log_loss(labels, LogisticRegression().fit(scaled, labels).predict_proba(scaled))
    model = OCMO("f1").fit(features, labels)
    model.partial_fit(
        sparse.csr_array(([1.0], [2_000_000_000], [0, 1]), (1, 2**31 - 1)), [0], sample_weight=[0]
    )
    assert log_loss(labels, model.predict_proba(features)) < 1.005 * best


@pytest.mark.parametrize("metric", ["f1", "hmean", "qmean"])
def test_rcv1_reaches_its_floor(data, metric):
    features, labels = load_svmlight_file(data / "sparse" / "rcv1_binary.libsvm.gz")
    train, test, known, truth = train_test_split(features, labels, test_size=0.2, random_state=0)
    decided = OCMO(metric).fit(train, known).predict(test)
    assert bound(metric, 2)(count(1 * (truth > 0), 1 * (decided > 0), 2)) >= 0.94


@pytest.mark.parametrize(
    ("features", "labels", "message"),
    [
        ([[1.0], [np.nan]], [0, 1], "no NaN"),
        ([[1.0], [2.0]], [0], "one label and weight for each"),
        ([[1.0], [2.0]], [0, 7], r"labels \(7\) are not among"),
    ],
)
def test_bad_rows_are_named(features, labels, message):
    with pytest.raises(sparkcm.SparkcmError, match=message):
        OCMO("f1").partial_fit(features, labels, classes=[0, 1])


def test_a_thinned_sample_is_bounded_keeps_a_rare_class_and_is_unbiased():
    random = np.random.default_rng(0)
    whole = Block(
        random.random((50_000, 1)),
        1 * (np.arange(50_000) % 1_000 == 0),
        random.gamma(1, size=50_000),
    )
    sample = whole[:0]
    for start in range(0, 50_000, 5_000):
        sample = thinned([sample, whole[start : start + 5_000]], 4_000, random)
    assert np.bincount(sample.labels).tolist() == [4_000, 50]
    assert sample.weights @ sample.scores == pytest.approx(whole.weights @ whole.scores, rel=0.04)


def test_neither_an_outlier_nor_the_scale_of_the_weights_stops_the_learning():
    features, labels, _ = logistic_rows(30_000, 0)
    features[2_500, 0] = 999_999
    model = OCMO("f1").partial_fit(features, labels, sample_weight=np.full(30_000, 1e-6))
    assert regret(model, "f1") < 0.01


def test_dense_rows_of_another_width_are_refused():
    model = sparkcm.OCMO("f1").fit(np.eye(4), [0, 1, 0, 1])
    with pytest.raises(sparkcm.SparkcmError, match="earlier rows had 4"):
        model.predict(np.eye(3))
