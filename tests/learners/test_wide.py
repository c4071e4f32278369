"""The methods for wide sparse rows, and the choice among them."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import softmax
from sklearn.datasets import dump_svmlight_file
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import normalize

from sparkcm.learners import method
from sparkcm.learners.dual_solver import DualObjective
from sparkcm.learners.examples import Examples


def documents(rows, classes, words=6_000):
    """Word counts. The commonest words say nothing of the class."""
    random = np.random.default_rng(0)
    labels, ranks = random.integers(classes, size=rows), np.arange(1, words + 1)
    topics = softmax(random.normal(size=(classes, words)) * (ranks > 50) - np.log(ranks), axis=1)
    counts = random.multinomial(60, topics[labels])
    return sparse.csr_array(counts.astype(float)), labels


@pytest.mark.parametrize("classes", [2, 5])
def test_the_dual_comes_to_scikit_learns_model_along_a_path_of_penalties(classes):
    features, labels = documents(900, classes)
    weights = np.random.default_rng(1).choice([0.5, 2.0], 600)
    objective = DualObjective(
        [Examples(features[:600], labels[:600], weights, weights)], classes, False
    )
    for c in (0.01, 0.1):
        model = objective.minimum(1 / c / weights.sum(), 100)
        found = np.exp(model.log_probabilities(features[600:])).T
        rival = LogisticRegression(C=c, max_iter=500).fit(features[:600], labels[:600], weights)
        expected = rival.predict_proba(features[600:])
        assert np.abs(found - expected).mean() < 0.03
        assert log_loss(labels[600:], found) < 1.05 * log_loss(labels[600:], expected)


def trained(cli, folder, features, labels):
    """The last 1,000 rows are the test."""
    features = sparse.csr_matrix(features)
    features.indices, features.indptr = features.indices.astype("i4"), features.indptr.astype("i4")
    train, test = folder / "train.libsvm", folder / "test.libsvm"
    dump_svmlight_file(features[:-1_000], labels[:-1_000], str(train))
    dump_svmlight_file(features[-1_000:], labels[-1_000:], str(test))
    flags = "--metric", "accuracy", "--out", folder / "model", "--json"
    return cli("train", train, "--test", test, *flags).report


@pytest.mark.parametrize("norm", [None, "l1", "l2"])
def test_damping_common_words_beats_the_plain_penalty_at_its_best(local_cli, tmp_path, norm):
    features, labels = documents(1_600, 5)
    features = normalize(features, norm) if norm else features
    report = trained(local_cli, tmp_path, features, labels)
    assert report["learner"]["method"] == "damped dual coordinate ascent"
    costs = np.array([0.1, 1]) / features.data.min() ** 2
    rivals = (
        LogisticRegression(C=c, max_iter=500).fit(features[:600], labels[:600]) for c in costs
    )
    assert report["test"]["baseline"] > max(x.score(features[600:], labels[600:]) for x in rivals)


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(("slack", "expected"), [(100, "AdaGrad"), (1, "dual coordinate ascent")])
def test_one_pass_is_taken_only_if_its_trial_comes_near_enough(
    local_cli, tmp_path, monkeypatch, slack, expected
):
    monkeypatch.setattr(method, "_MANY_ENTRIES", 0)
    monkeypatch.setattr(method, "_NEAR_ENOUGH", slack)
    report = trained(local_cli, tmp_path, *documents(4_000, 2))
    assert report["learner"]["method"].endswith(expected)
    assert "features" in report["learner"]["summary"]
    assert report["test"]["value"] > 0.9
