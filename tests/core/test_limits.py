import numpy as np
import pandas as pd
import pytest

import sparkcm
from sparkcm import Rule, SparkcmError

SCORES, LABELS = np.linspace(0, 1, 4_004), np.arange(4_004) > 2_000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "recall(class=" + "(" * 2_000}, "2,000"),
        ({"constraints": ["fpr <= 0." + "1" * 2_000]}, "at most 2,000 characters"),
        ({"constraints": ["fpr <= 0.5"] * 2_001}, "the limit is 2,000"),
        ({"groups": np.arange(4_004) % 1_001}, "more than 1,000 groups"),
        ({"labels": np.arange(4_004) % 2_001}, "more than 2,000 distinct values"),
        ({"randomized": "false"}, "True or False"),
    ],
)
def test_an_option_out_of_bounds_is_refused(options, message):
    with pytest.raises(SparkcmError, match=message):
        sparkcm.tune(SCORES, **{"labels": LABELS, "metric": "f1", **options})


@pytest.mark.parametrize("depth", [20, 200_000])
def test_a_deeply_nested_rule_is_refused(depth):
    text = Rule.from_threshold(0.5).to_json()[:-1] + ', "note": ' + "[" * depth + "]" * depth + "}"
    with pytest.raises(SparkcmError, match="nested"):
        Rule.from_json(text)


def test_a_huge_rule_is_refused_before_it_is_parsed(monkeypatch):
    monkeypatch.setattr("sparkcm.core.rules.saved_form.MAX_CHARACTERS", 10)
    with pytest.raises(SparkcmError, match="the limit is 10"):
        Rule.from_json("not even JSON")


def test_a_group_matches_exactly_as_on_spark():
    groups = np.where(np.arange(4_004) % 2, "7", "8")
    rule = sparkcm.tune(SCORES, LABELS, "f1", groups=groups, group_rule="per_group")
    with pytest.raises(SparkcmError, match="'007'"):
        rule.predict([0.5], groups=["007"])


def test_columns_named_in_reverse_are_refused_even_if_a_class_has_no_rows():
    scores = pd.DataFrame([[0.1, 0.4, 0.5], [0.1, 0.5, 0.4]], columns=["p2", "p1", "p0"])
    with pytest.raises(SparkcmError, match="suggest another order"):
        sparkcm.tune(scores, [0, 1], "gmean")
