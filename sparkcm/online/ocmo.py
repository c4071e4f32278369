"""Learn the probabilities and the rule together, in one pass over rows in memory."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.special import softmax

from sparkcm.core.arrays import Floats, Ints, divide, tally
from sparkcm.core.errors import DataError, OptionError, listing
from sparkcm.core.inputs.amounts import Costs
from sparkcm.core.inputs.sparse_rows import SparseRows
from sparkcm.core.labels import Classes, as_label, refuse_non_classes, refuse_one_class
from sparkcm.core.metrics.base import Metric
from sparkcm.core.metrics.catalogue import choose_metric
from sparkcm.core.metrics.recalls import RecallMetric, is_minimum, minimum
from sparkcm.core.problem.goal import Goal
from sparkcm.core.rules.kinds.base import Atom
from sparkcm.core.rules.kinds.class_weights import most_probable
from sparkcm.core.rules.kinds.threshold import Threshold
from sparkcm.core.rules.plug_in import plug_in
from sparkcm.core.rules.policy import Policy
from sparkcm.learners.adagrad import Coefficients, Learning
from sparkcm.online.retuning import Retuning
from sparkcm.online.sample import fading
from sparkcm.options.spec import OPTIONS
from sparkcm.rule import Rule

# The metric's gradient is worked out afresh whenever the rows have grown by this share.
_REFRESH, _FEWEST_ROWS = 0.01, 16
_CENTRING_ROWS, _FIRST_ROWS, _ROWS_AT_ONCE = 2_000, 128, 65_536


class _Learning(Learning):
    @property
    def intercepts(self) -> Floats:
        """One for each class, without the cost of `coefficients`."""
        own = self._intercepts[0]
        return np.r_[0, own] if len(own) == 1 else own.copy()


class OCMO:
    """Online logistic regression with a rule that follows the metric's gradient.

    Each row is scored, decided and counted before it is learned from. For two classes the
    threshold takes a signed step at each row (Yan, Zhong, Koyejo and Ravikumar 2016). For more, the
    rule is the plug-in rule of the gradient at the running matrix (Kotłowski et al. 2024).
    If a rule tuned on a sample of past scores is clearly better, `rule` and `predict` use that.

    >>> model = OCMO("f1").partial_fit(features, labels, classes=[0, 1])

    With a `half_life`, a row's weight halves after so many more rows.
    """

    def __init__(
        self,
        metric: str | Metric,
        *,
        positive_label: object = None,
        costs: Costs | None = None,
        half_life: float | None = None,
    ) -> None:
        OPTIONS["half_life"].type.checked("half_life", half_life)
        self._choice = choose_metric(metric, costs)
        self._positive_label, self._half_life = positive_label, half_life
        self._learning: _Learning | None = None
        self._width: int | None = None  # of dense rows; sparse ones may grow

    @property
    def rule(self) -> Rule:
        """The decision rule as it stands."""
        self._started()
        return Rule(self._retuning.better or self._policy)

    @property
    def confusion(self) -> Floats:
        """The running counts, with true classes down and predicted classes across."""
        self._started()
        return self._counts.copy()

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> "OCMO":
        """Start afresh, and take the rows in a seeded random order."""
        features, labels = _as_matrix(X), np.asarray(y)
        weights = _as_weights(sample_weight, labels, features)
        order, self._learning = np.random.default_rng(0).permutation(len(labels)), None
        self._width = None if sparse.issparse(X) else features.shape[1]
        return self.partial_fit(features[order], labels[order], sample_weight=weights[order])

    def partial_fit(
        self,
        X: Any,
        y: ArrayLike,
        classes: Sequence[object] | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> "OCMO":
        """Learn from more rows, in their order. The first call needs `classes` if it lacks any."""
        features, labels = self._like_earlier(X), np.asarray(y)
        weights = _as_weights(sample_weight, labels, features)
        if self._learning is None:
            self._start(features, labels if classes is None else np.asarray(classes))
        known = np.array(self._classes.labels)
        places = np.searchsorted(known, labels).clip(0, len(known) - 1)
        if len(strangers := np.unique(labels[known[places] != labels])):
            raise DataError(
                f"The labels ({listing(strangers)}) are not among the classes ({listing(known)}). "
                "Name every class in the first call, with classes=."
            )
        for part in self._parts(len(labels)):
            self._totals += [weights[part].sum(), len(weights[part])]
            relative = divide(weights[part] * self._totals[1], self._totals[0])
            scores = self._started().learn(_rows(features, part), places[part], relative)
            self._follow(scores, places[part], weights[part])
            self._retuning.add(scores, places[part], relative, self._started().intercepts)
            if self._half_life:
                self._started().fade(fading(len(scores), self._half_life))
        self._retuning.check(self._policy, self._counts.sum(axis=1), self._seen)
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Return a column for each of `rule.classes`."""
        learned, features = self._started().coefficients(), self._like_earlier(X)
        weights, intercepts = learned.as_linear()
        slots = features.indices & (learned.slots - 1)
        table = np.zeros(
            (max(slots.max(initial=0), learned.kept.max(initial=0)) + 1, learned.outputs)
        )
        table[learned.kept] = weights.T
        shape = features.shape[0], len(table)
        margins = (
            sparse.csr_array((features.data, slots, features.indptr), shape) @ table + intercepts
        )
        return softmax(np.c_[0 * margins, margins] if learned.outputs == 1 else margins, axis=1)

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the label for each row."""
        return self.rule.predict(self.predict_proba(X))

    @property
    def _policy(self) -> Policy:
        return Policy.of_atom(self._classes, self._atom)

    def _parts(self, rows: int) -> Iterator[slice]:
        """Yield parts so short that neither the fading nor the intercepts move much within one."""
        start, most = 0, min(_ROWS_AT_ONCE, (self._half_life or np.inf) / 4 + 1)
        while start < rows:
            part = slice(start, start + int(min(self._seen / 10 + _FIRST_ROWS, most)))
            yield part
            start = part.stop

    def _like_earlier(self, X: Any) -> sparse.csr_array:
        features = _as_matrix(X)
        if not sparse.issparse(X):
            self._width = self._width or features.shape[1]
            if features.shape[1] != self._width:
                raise DataError(
                    f"`X` has {features.shape[1]:,} columns, and earlier rows had {self._width:,}. "
                    "Pass the same columns."
                )
        return features

    def _started(self) -> _Learning:
        if self._learning is None:
            raise OptionError("This OCMO has seen no rows. Call fit or partial_fit first.")
        return self._learning

    def _start(self, features: sparse.csr_array, labels: NDArray[Any]) -> None:
        seen = tuple(map(as_label, np.unique(labels)))
        refuse_non_classes(seen, "`y`")
        refuse_one_class(seen, "the first rows, and `classes` names no others")
        self._classes, count = Classes(seen).with_positive(self._positive_label), len(seen)
        self._metric = self._choice.bind(self._classes)
        self._counts, self._seen = np.zeros((count, count)), 0.0
        self._atom: Atom = (
            Threshold(0.5, self._classes.scored) if count == 2 else most_probable(count)
        )
        self._retuning = Retuning(Goal(self._choice), self._half_life)
        self._totals = np.zeros(2)  # of the weights and of the rows
        sample = _rows(features, slice(0, _CENTRING_ROWS))
        self._learning = _Learning(Coefficients.blank(1 if count == 2 else count, sample))

    def _follow(self, scores: Floats, labels: Ints, weights: Floats) -> None:
        count, start = len(self._classes), 0
        while start < len(labels):
            part = slice(start, start + max(int(self._seen * _REFRESH), _FEWEST_ROWS))
            decisions = self._decide(scores[part])
            left = fading(len(decisions), self._half_life)
            added = tally(labels[part] * count + decisions, weights[part], count**2)
            self._counts = self._counts * left + added.reshape(count, count)
            self._seen, start = self._seen * left + len(decisions), part.stop

    def _decide(self, scores: Floats) -> Ints:
        from sparkcm.learners.adagrad_kernel import step_threshold

        gains = self._gradient()
        if not isinstance(self._atom, Threshold):
            self._atom = plug_in(-gains)
            return self._atom.decide(scores)
        yes, no = self._atom.scored, 1 - self._atom.scored
        slopes = gains[yes, yes] - gains[yes, no], gains[no, no] - gains[no, yes]
        reached = np.empty(len(scores), np.intp)
        cut = step_threshold(scores[:, yes].copy(), reached, self._atom.value, *slopes, self._seen)
        self._atom = Threshold(cut, yes)
        return reached if yes else 1 - reached

    def _gradient(self) -> Floats:
        # A row of each kind keeps the gradient finite, and steady while the counts are few.
        unit = self._counts.sum() / self._seen if self._counts.any() else 1.0
        padded, metric = self._counts + unit / len(self._counts), self._metric
        if is_minimum(metric):
            # At a sharp kink the rule would swing to whichever class is last. So it is rounded
            # to the noise of the rarest class's recall.
            rarest = padded.sum(axis=1).min() / unit
            metric = RecallMetric(name=metric.name, mean=minimum(softness=1 / np.sqrt(rarest)))
        return metric.gradient(padded / padded.sum(), unit / 2 / padded.sum())


def _as_matrix(features: Any) -> sparse.csr_array:
    try:
        matrix = sparse.csr_array(
            features if sparse.issparse(features) else np.asarray(features, float)
        )
    except (TypeError, ValueError) as error:
        raise DataError(f"`X` must be a matrix of numbers, dense or sparse ({error}).") from error
    if matrix.ndim != 2 or not np.isfinite(matrix.data).all():
        raise DataError(
            "`X` must have two dimensions, and no NaN or infinity. Fill those cells in."
        )
    return matrix


def _as_weights(
    weights: ArrayLike | None, labels: NDArray[Any], features: sparse.csr_array
) -> Floats:
    amounts = np.ones(features.shape[0]) if weights is None else np.asarray(weights, float)
    if not labels.shape == amounts.shape == features.shape[:1]:
        raise DataError(f"`X` has {features.shape[0]:,} rows. Give one label and weight for each.")
    if not (np.isfinite(amounts) & (amounts >= 0)).all():
        raise DataError("A weight is NaN, infinite or negative. Fix it.")
    return amounts


def _rows(features: sparse.csr_array, part: slice) -> SparseRows:
    offsets = features.indptr[part.start : part.stop + 1]
    entries = slice(offsets[0], offsets[-1])
    return SparseRows(offsets - offsets[0], features.indices[entries], features.data[entries])
