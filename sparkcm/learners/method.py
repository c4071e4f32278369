"""Whether one pass of AdaGrad does as well as L-BFGS, which takes dozens. A trial decides."""

from dataclasses import replace

import numpy as np

from sparkcm.core.arrays import Floats
from sparkcm.core.inputs.sparse_rows import SparseRows
from sparkcm.learners.adagrad import Coefficients, Learning, most_slots
from sparkcm.learners.linear import Linear, LinearScorer
from sparkcm.learners.online import Layout, one_pass
from sparkcm.learners.penalty_path import best_loss, held_out_loss
from sparkcm.learners.pilot import Pilot
from sparkcm.learners.training import Judge, Recipe, TrainingRows
from sparkcm.rows import Rows

_MANY_ENTRIES = 20_000_000  # with fewer, L-BFGS takes only seconds
_TRIAL_ENTRIES = 600_000
_NEAR_ENOUGH = 1.02


def one_pass_if_enough(training: TrainingRows, share: float, judge: Judge) -> Recipe | None:
    """Prepare one pass if a trial shows that it is enough. Few rows err towards L-BFGS."""
    is_open = training.is_sparse and not training.rows.engine.has_own_solver
    if not is_open or training.entries < _MANY_ENTRIES:
        return None
    weights = training.class_weights(judge.favours_balance)
    pilot = Pilot.draw(training, share, _TRIAL_ENTRIES, most_folds=1)
    if pilot is None or _loss_of_one_pass(pilot, weights) > _NEAR_ENOUGH * best_loss(
        pilot, weights
    ):
        return None
    if (layout := Layout.of(training)).slots > most_slots(training.outputs):
        return None
    blank = Coefficients.blank(training.outputs, None, layout.slots)
    must_shuffle = layout.is_by_class and not training.is_sorted
    recipe = one_pass(training, blank, must_shuffle, judge.favours_balance)

    def fit(rows: Rows, class_weights: Floats) -> LinearScorer:
        """Fit in one pass. An index that training never had must not fall into another's slot."""
        scorer = recipe.fit(rows, class_weights)
        assert isinstance(scorer, LinearScorer)
        return replace(scorer, slots=None)

    choices = recipe.choices | {"reg_param": 0.0, "scaling": "none"}
    return replace(recipe, fit=fit, choices=choices, keeps_all_features=True)


def _loss_of_one_pass(pilot: Pilot, class_weights: Floats) -> float:
    (is_held_out,), width = pilot.held_out(), pilot.examples.features.shape[1]
    rows, held_out = pilot.examples[~is_held_out], pilot.examples[is_held_out]
    outputs = 1 if pilot.classes == 2 else pilot.classes
    learning = Learning(Coefficients.blank(outputs, None, 1 << width.bit_length()))
    features = SparseRows(rows.features.indptr, rows.features.indices, rows.features.data)
    learning.learn(features, rows.labels, rows.weights * class_weights[rows.labels])
    learned, coefficients = learning.coefficients(), np.zeros((outputs, width))
    coefficients[:, learned.kept], intercepts = learned.as_linear()
    logs = Linear(coefficients, intercepts).log_probabilities(held_out.features)
    return held_out_loss(logs, held_out.labels, held_out.weights * class_weights[held_out.labels])
