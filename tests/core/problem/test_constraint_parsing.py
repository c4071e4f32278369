import numpy as np
import pytest

import sparkcm
from tests.core.search.constrained.reference import two_groups

SCORES, LABELS, GROUPS = two_groups(300, 0)
PARITY = {"constraints": ["demographic_parity <= 0.1"]}
FLOOR = {"constraints": ["precision >= 0.7"]}


def tune(**options):
    return sparkcm.tune(SCORES, LABELS, options.pop("metric", "recall"), **options)


@pytest.mark.parametrize(
    "text", ["precision>=.7", " Precision ≥ 70 % ", "precision(class='1') >= 7e-1"]
)
def test_a_constraint_may_be_spelt_in_several_ways(text):
    assert tune(constraints=[text]) == tune(**FLOOR)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"constraints": ["precision > 0.9"]}, "Write METRIC >= NUMBER"),
        ({"constraints": ["0.1 <= fpr <= 0.2"]}, "Cannot read the constraint"),
        ({"constraints": ["precision >= __import__('os')"]}, "Cannot read the constraint"),
        ({"constraints": ["precison >= 0.9"]}, "Did you mean 'precision'"),
        ({"constraints": ["equalised_odds <= 0.1"]}, "Did you mean 'equalized_odds'"),
        ({"constraints": ["precision >= 90"]}, "write 0.9 or 90%"),
        ({"constraints": ["fpr >= 0.3", "FPR <= 0.2"]}, "contradict each other"),
        ({"constraints": ["recall(class=7) >= 0.5"]}, "not one of the classes"),
        ({"constraints": ["mcc >= 0.3"]}, "cannot be a constraint"),
        ({"constraints": ["gmean <= 0.3"]}, "cannot be a constraint"),
        ({"constraints": ["demographic_parity >= 0.3"]}, "force the groups apart"),
        ({"metric": "demographic_parity"}, "Make it a constraint"),
        (PARITY, "Set groupCol"),
        (PARITY | {"groups": GROUPS}, "need groupRule"),
        ({"groups": np.where(GROUPS, None, "a")}, "The group is missing in"),
        (FLOOR | {"solver": "bisection"}, "takes no constraints"),
        ({"solver": "weighted_refit"}, "needs TunedClassifier"),
        ({"confidence": 0.9}, "there are none"),
        (FLOOR | {"confidence": 95}, "such as 0.95"),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(sparkcm.SparkcmError, match=message):
        tune(**options)


def test_too_many_groups_are_refused_with_the_limit():
    with pytest.raises(sparkcm.SparkcmError, match="more than 1,000 groups"):
        sparkcm.tune(np.linspace(0, 1, 2_000), np.arange(2_000) % 2, "f1", groups=np.arange(2_000))


def test_a_small_group_gets_a_warning_and_an_unseen_one_an_error():
    groups = np.where(np.arange(300) < 8, "tiny", "large")
    with pytest.warns(sparkcm.SparkcmWarning, match=r"group 'tiny' \(8 rows\)"):
        rule = tune(metric="f1", groups=groups, group_rule="per_group")
    assert sparkcm.Rule.from_json(rule.to_json()) == rule
    assert (rule.groups, rule.threshold) == (["large", "tiny"], None)
    with pytest.raises(sparkcm.SparkcmError, match=r"\('new'\) is not one that"):
        rule.predict([0.5], groups=["new"])
