import numpy as np
import pytest

from sparkcm.core.inputs.sparse_rows import SparseRows
from sparkcm.learners.adagrad import Coefficients, Learning

BLANK = Coefficients.blank(1, None, slots=2**12)


def learned(indices, labels):
    learning = Learning(BLANK)
    rows = SparseRows.of_slots(indices, np.ones(indices.shape))
    learning.learn(rows, labels, np.ones(len(labels)))
    return learning.coefficients()


@pytest.mark.parametrize("features", [20, 2_000])
def test_many_tasks_learn_weights_about_as_large_as_one_does_of_common_and_rare_features(features):
    random = np.random.default_rng(0)
    truth, indices = random.normal(size=features), random.integers(features, size=(20_000, 4))
    labels = (truth[indices].sum(axis=1) > random.logistic(size=20_000)).astype(int)
    merged = BLANK.merged([learned(indices[at::8], labels[at::8]) for at in range(8)])
    sizes = [each.as_linear()[0].std() for each in (merged, learned(indices, labels))]
    assert sizes[0] == pytest.approx(sizes[1], rel=0.3)


def test_the_strongest_features_are_those_that_tell_the_classes_apart():
    labels = np.arange(1_000) % 2
    indices = np.c_[np.random.default_rng(0).integers(100, size=1_000), 200 + labels]
    assert learned(indices, labels).strongest(2).kept.tolist() == [200, 201]
