import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparkcm import Rule, SparkcmError
from sparkcm.core.rules.kinds.class_weights import ClassWeights
from sparkcm.core.rules.kinds.loss_matrix import LossMatrix
from sparkcm.core.rules.kinds.threshold import Threshold
from sparkcm.core.rules.plug_in import plug_in
from sparkcm.rule import policy_of
from tests.problems import calibrated

SAMPLE = Path(__file__).parent / "saved" / "rule-1.json"


@given(seed=st.integers(0, 10_000), classes=st.integers(2, 6), one_against_rest=st.booleans())
def test_a_plug_in_rule_has_the_least_expected_loss(seed, classes, one_against_rest):
    random = np.random.default_rng(seed)
    loss = random.normal(size=(classes, classes))
    if one_against_rest:
        loss = np.diag(loss.diagonal()) + loss[0] + loss[:, 1:2]
    probabilities, _ = calibrated(200, classes, seed)
    atom = plug_in(loss, scored=seed % 2)
    assert (atom.decide(probabilities) == (probabilities @ loss).argmin(axis=1)).all()
    assert (plug_in(atom.as_loss()).decide(probabilities) == atom.decide(probabilities)).all()
    assert isinstance(atom, LossMatrix) == (classes > 2 and not one_against_rest)


def test_ties_go_to_the_smaller_index():
    tied = np.array([[0.2, 0.4, 0.4]])
    assert ClassWeights((1, 1, 1)).decide(tied) == 1
    assert LossMatrix.of(((0, 1, 1), (1, 0, 1), (1, 1, 0))).decide(tied) == 1


def test_a_score_at_the_threshold_is_positive():
    rule = Rule.from_threshold(0.5, classes=["yes", "no"])
    assert rule.predict([0.5, 0.4999]).tolist() == ["yes", "no"]
    assert policy_of(rule).mixtures[0].atoms == (Threshold(0.5, scored=0),)
    assert str(rule) == "Predict yes if its score is at least 0.5, else no."


def test_the_saved_sample_opens_whole():
    rule = Rule.from_json(SAMPLE.read_text())
    row = [[0.5, 0.3, 0.2]]
    assert [rule.predict(row, draw=u)[0] for u in (0.0, 0.49, 0.5, 0.8)] == ["b", "b", "c", "a"]
    assert rule.threshold is None
    assert Rule.from_json(rule.to_json()) == rule
    assert "draw one of 3 rules" in str(rule)


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_json_keeps_the_last_bit(threshold):
    assert Rule.from_json(Rule.from_threshold(threshold).to_json()).threshold == threshold


def test_a_mixture_asks_for_its_draw():
    with pytest.raises(SparkcmError, match="needs draw="):
        Rule.from_json(SAMPLE.read_text()).predict([[0.5, 0.3, 0.2]])


@pytest.mark.parametrize(
    ("scores", "message"), [([np.nan], "NaN"), ([[0.2, 0.3, 0.5]], "3 scores")]
)
def test_predict_refuses_bad_scores(scores, message):
    with pytest.raises(SparkcmError, match=message):
        Rule.from_threshold(0.5).predict(scores)


def test_a_newer_rule_asks_for_an_upgrade():
    with pytest.raises(SparkcmError, match="Upgrade sparkcm"):
        Rule.from_json(json.dumps(json.loads(SAMPLE.read_text()) | {"version": 99}))


@pytest.mark.parametrize("junk", [None, "x", -1, [], [[]], {}, [float("nan")] * 3, 1e999])
@pytest.mark.parametrize("key", ["classes", "atoms", "version", "weights", "share", "kind"])
def test_a_damaged_rule_is_refused(key, junk):
    saved = json.loads(SAMPLE.read_text())
    (saved if key in saved else saved["atoms"][0])[key] = junk
    with pytest.raises(SparkcmError, match="damaged"):
        Rule.from_json(json.dumps(saved))


@pytest.mark.parametrize("text", ["", "[]", "{", "[" * 100_000, b"\xff"])
def test_other_text_is_refused(text):
    with pytest.raises(SparkcmError, match="damaged"):
        Rule.from_json(text)
