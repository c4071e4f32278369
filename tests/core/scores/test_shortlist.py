import numpy as np
import pytest

from sparkcm.core.rules.kinds.class_weights import ClassWeights, most_probable
from sparkcm.core.scores.blocks import Block, confusions
from sparkcm.core.scores.shortlist import Shortlist

RANDOM = np.random.default_rng(0)
SCORES = RANDOM.dirichlet(np.full(80, 0.03), 2_000)
ATOMS = [
    most_probable(80),
    ClassWeights.of(RANDOM.choice([0.5, 1.0], 80)),
    ClassWeights.of(RANDOM.uniform(0.5, 1, 80), RANDOM.uniform(0, 0.05, 80)),
]


@pytest.mark.parametrize(
    "scores", [SCORES, SCORES.round(1), np.asfortranarray(SCORES), SCORES / 50, SCORES * 0]
)
def test_decisions_are_the_rules_own_even_for_ties_and_for_rows_unlike_the_trial(scores):
    expected = [atom.decide(scores) for atom in ATOMS]
    np.testing.assert_array_equal(Shortlist.of(ATOMS, SCORES).decide(scores), expected)


@pytest.mark.parametrize("least", [0.5, 0, -1])
def test_counts_are_right_whatever_the_sign_of_a_weight(least):
    atom, labels = ClassWeights.of(np.linspace(least, 1, 80)), np.arange(2_000) % 80
    expected = np.bincount(80 * labels + atom.decide(SCORES), minlength=80**2)
    counts = confusions([atom], Block(SCORES, labels, np.ones(2_000)))
    np.testing.assert_array_equal(counts.ravel(), expected)


def test_flat_scores_get_no_shortlist():
    assert Shortlist.of(ATOMS, np.full((2_000, 80), 1 / 80)) is None
