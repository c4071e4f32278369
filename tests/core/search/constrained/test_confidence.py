from functools import partial

import numpy as np
import pytest
from scipy.stats import beta

import sparkcm
from benchmarks.confidence import our_cut, simulate
from sparkcm.core.scores.array_curve import ArrayCurve
from tests.core.search.constrained.reference import two_groups


@pytest.mark.slow
@pytest.mark.parametrize("constraint", ["precision >= 0.8", "fpr <= 0.05"])
def test_a_bound_holds_in_the_population_as_often_as_promised(constraint):
    held, recall = simulate(constraint, 10_000, partial(our_cut, confidence=0.95), 400)
    plain_held, plain_recall = simulate(constraint, 10_000, partial(our_cut, confidence=None), 100)
    assert held >= 0.93
    assert plain_held < 0.7
    assert recall > 0.75 * plain_recall


def test_a_cap_allows_as_many_false_alarms_as_clopper_pearson_does():
    scores, labels, _ = two_groups(2_000, 0)
    negatives = (labels == 0).sum()
    alarms = np.arange(negatives)
    most = alarms[beta.ppf(0.9, alarms + 1, negatives - alarms) <= 0.1].max()
    rule = sparkcm.tune(
        scores, labels, "predicted_rate", constraints=["fpr <= 0.1"], confidence=0.9
    )
    assert rule.predict(scores)[labels == 0].sum() == most


def test_the_binning_does_not_move_a_certified_threshold(monkeypatch):
    scores, labels, _ = two_groups(6_000, 1)
    options = {"constraints": ["precision >= 0.75", "npv >= 0.7"], "confidence": 0.9}
    fine = sparkcm.tune(scores, labels, "recall", **options)
    monkeypatch.setattr(ArrayCurve, "_COARSE_BINS", 4)
    assert sparkcm.tune(scores, labels, "recall", **options) == fine


def test_too_few_rows_to_vouch_is_said():
    with pytest.raises(sparkcm.InfeasibleError, match="4 rows cannot guarantee"):
        sparkcm.tune(
            [0.1, 0.2, 0.8, 0.9],
            [0, 0, 1, 1],
            "recall",
            constraints=["precision >= 0.9"],
            confidence=0.95,
        )


def test_the_closest_bound_can_be_guaranteed():
    scores, labels, _ = two_groups(300, 0)
    with pytest.raises(sparkcm.InfeasibleError) as caught:
        sparkcm.tune(scores, labels, "recall", constraints=["fpr <= 0.001"], confidence=0.95)
    assert caught.value.closest == pytest.approx(1 - 0.05 ** (1 / (labels == 0).sum()), abs=0.004)
