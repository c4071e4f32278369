"""Logistic regression, fitted by whichever engine has the rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from sparkcm.core.arrays import Floats
from sparkcm.core.errors import SetupError
from sparkcm.learners.additive import AdditiveScorer, Basis
from sparkcm.learners.compaction import fit_compaction
from sparkcm.learners.kept_features import KeptFeatures
from sparkcm.learners.knots import PIECES
from sparkcm.learners.linear import LinearScorer, without_class_weights
from sparkcm.learners.logistic_solver import LogisticFit, usual_method
from sparkcm.learners.method import one_pass_if_enough
from sparkcm.learners.penalty_path import Settings, choose_settings
from sparkcm.learners.training import NARROW, Judge, Recipe, TrainingRows, between, weighted
from sparkcm.rows import Rows

_MOST_ITERATIONS, _FEWEST_ITERATIONS = 100, 10
_WORK = 2e9  # stored values × classes × iterations, within those bounds
_WIDE, _WIDE_ITERATIONS = 500_000, 40  # features; past them, moving the coefficients is the cost
_FEWEST_FEATURES = 10_000
_DEFAULT_STRENGTH = 1.0  # where there is no pilot

# Where iterations are slow already, the features past the first million cost minutes, and are too
# rare to move the loss.
_MANY_ENTRIES, _COEFFICIENTS_FOR_MANY_ENTRIES = 50_000_000, 1_000_000


def logistic(training: TrainingRows, share: float, judge: Judge, reg_param: float | None) -> Recipe:
    """Prepare the linear or the additive form, whichever does better in a trial."""
    if reg_param is not None:
        return _prepared(training, share, judge, reg_param, additive=False)
    # Beside n-grams or many categories, ramps also bring each number to their scale.
    is_mixed = training.is_sparse and training.kinds.has_numbers
    return _prepared(training, share, judge, None, additive=is_mixed or None)


def linear(training: TrainingRows, share: float, judge: Judge, reg_param: float | None) -> Recipe:
    """Prepare logistic regression on the features as they are."""
    return _prepared(training, share, judge, reg_param, additive=False)


def additive(training: TrainingRows, share: float, judge: Judge, reg_param: float | None) -> Recipe:
    """Prepare logistic regression on a piecewise linear curve of each number."""
    return _prepared(training, share, judge, reg_param, additive=True)


def _prepared(
    training: TrainingRows,
    share: float,
    judge: Judge,
    reg_param: float | None,
    additive: bool | None,
) -> Recipe:
    if reg_param is None and not additive and (one := one_pass_if_enough(training, share, judge)):
        return replace(one, choices=one.choices | {"name": "linear"})
    limit, why_limited = _feature_limit(training, PIECES if additive else 1)
    count, compaction = share * training.count, None
    if training.is_sparse:
        compaction = fit_compaction(between(training.rows, 0, share), limit)
    usual = Settings(reg_param and reg_param * count, judge.favours_balance, "standard")
    is_wide = compaction is not None and compaction.seen > NARROW
    if compaction and is_wide:
        usual = replace(usual, scaling="none")
        if reg_param is None and not training.rows.nearest().engine.has_own_solver:
            method = usual_method(count, len(compaction.kept), training.entries, training.classes)
            usual = replace(usual, method=method)
    settings = choose_settings(training, share, judge, usual, additive)
    features: KeptFeatures | Basis | None = None
    if settings.knots is not None:
        kept = compaction.kept if compaction else np.arange(training.width, dtype=np.int32)
        features = Basis.of(kept, settings.knots)
    elif compaction:
        features = KeptFeatures(compaction.kept, settings.scaling == "unit_rows")

    # Sparse fits come close in a few slow iterations. Dense ones need many, which are quick.
    affordable = _WORK / max(training.entries * (training.classes - 1), 1) if compaction else np.inf
    width = features.width if features else training.width
    most_iterations = _WIDE_ITERATIONS if width > _WIDE else _MOST_ITERATIONS
    wanted = LogisticFit(
        training.classes,
        width,
        training.entries + training.count * (PIECES - 1) * len(settings.knots or ()),
        (settings.strength or _DEFAULT_STRENGTH) / count if reg_param is None else reg_param,
        settings.scaling == "standard",
        int(np.clip(affordable, _FEWEST_ITERATIONS, most_iterations)),
        settings.method,
    )

    def fit(rows: Rows, class_weights: Floats) -> LinearScorer | AdditiveScorer:
        # A wide fit may stop short of its minimum, and MLlib's would then differ from the folds'.
        rows = rows.nearest() if is_wide else rows
        rows = weighted(rows.map(features.narrow) if features else rows, class_weights)
        model = rows.engine.fit_logistic(rows, wanted)
        coefficients, intercepts = model.coefficients, model.intercepts
        if not np.isfinite(intercepts).all():
            # MLlib saw one class. It is then sure of itself, and of two classes, of the second.
            shares = training.class_counts.priors * class_weights + 1e-300
            coefficients = np.zeros_like(coefficients)
            intercepts = without_class_weights(np.zeros(len(intercepts)), 1 / shares)
        intercepts = without_class_weights(intercepts, class_weights)
        if isinstance(features, Basis):
            return AdditiveScorer(
                features.features,
                features.lows,
                features.highs,
                coefficients[:, : len(features.features)],
                intercepts,
                None if compaction else training.width,
            )
        if not features:
            return LinearScorer.of_dense(coefficients, intercepts)
        kept = features.kept
        return LinearScorer(kept, coefficients[:, : len(kept)], intercepts, features.unit_rows)

    form = "linear" if settings.knots is None else "additive"
    choices: dict[str, Any] = {
        "name": "additive" if additive else form,
        "method": settings.method,
        "reg_param": wanted.reg_param,
        "balanced": settings.balanced,
        "scaling": settings.scaling,
    }
    summary = f"{form} logistic regression by {settings.method}, regParam {wanted.reg_param:.2g}"
    if settings.balanced:
        summary += ", balanced class weights"
    if settings.scaling == "unit_rows":
        summary += ", rows scaled to length 1"
    weights = training.class_weights(settings.balanced)
    is_serial = settings.method != "L-BFGS" and training.entries < _MANY_ENTRIES
    recipe = Recipe(fit, weights, summary, choices, is_serial=is_serial)
    return recipe.after(compaction, why_limited)


def _feature_limit(training: TrainingRows, terms_a_feature: int) -> tuple[int, str]:
    """Return the most features to keep, and why. A problem that cannot be cut to fit is refused."""
    outputs = training.outputs * (1 if training.is_sparse else terms_a_feature)
    coefficients, way_out = training.rows.engine.coefficient_limit()
    limit = coefficients // outputs
    fewest = _FEWEST_FEATURES if training.is_sparse else training.width
    if limit < (needed := min(training.width, int(training.entries), fewest)):
        raise SetupError(
            f"Logistic regression on {needed:,} features and {training.classes:,} classes has "
            f"{needed * outputs:,} coefficients, with memory for {coefficients:,}. {way_out}"
        )
    quick = max(_COEFFICIENTS_FOR_MANY_ENTRIES // outputs, 10 * _FEWEST_FEATURES)
    if training.entries > _MANY_ENTRIES and quick < limit:
        return quick, "since at this size they would slow every iteration for next to no gain."
    return limit, "to fit in memory. More memory keeps more."
