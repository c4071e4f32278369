"""Logistic regression's settings, chosen by trials on the pilot's rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from sparkcm.core.arrays import Floats, Ints, divide, tally
from sparkcm.core.runtime import machine
from sparkcm.core.runtime.threads import in_threads
from sparkcm.learners.additive import Basis, Knots
from sparkcm.learners.examples import Examples
from sparkcm.learners.knots import PIECES, fetch_knots, find_knots
from sparkcm.learners.logistic_solver import Method, objective_of, usual_method
from sparkcm.learners.pilot import MOST_ENTRIES, Pilot
from sparkcm.learners.scorer import log_losses, unweighted
from sparkcm.learners.training import NARROW, Judge, TrainingRows

# Penalties on the summed loss, as scikit-learn's 1 / C, for features of unit scale.
_WEAKEST_POWER = -4
_ENTRIES_A_BLOCK, _TEXT_WORK = 400_000, 20_000_000
_ROWS_A_TERM, _SCREENED_ROWS, _FALSE_ALARMS = 2, 10_000, 0.1

Scaling = Literal["standard", "none", "unit_rows"]


@dataclass(frozen=True)
class Settings:
    strength: float | None  # the penalty on the summed loss; MLlib's regParam is on the mean
    balanced: bool
    scaling: Scaling
    method: Method = "L-BFGS"
    knots: Knots | None = None  # None: the model is linear


def choose_settings(
    training: TrainingRows, share: float, judge: Judge, usual: Settings, additive: bool | None
) -> Settings:
    """Choose the basis, penalty and scaling by log loss, and class weights by the tuned metric.

    `usual` are the settings for such features. If it has a strength, its scaling and method stay.
    """
    balanced, strength = usual.balanced, usual.strength
    # N-grams have one scale, and a few thousand texts show what penalty suits their labels.
    entries = MOST_ENTRIES if training.kinds.first_ngram is None else _TEXT_WORK // training.outputs
    if (pilot := Pilot.draw(training, share, min(entries, MOST_ENTRIES))) is None:
        knots = fetch_knots(training, share) if additive else None
        return replace(usual, method="L-BFGS", knots=knots)
    class_weights = training.class_weights(balanced)
    linear = _PenaltyPath(pilot, pilot.examples, usual.scaling, usual.method)
    paths = linear.variants() if strength is None else [linear]
    if additive:
        paths = [linear.with_knots(find_knots(training, pilot.examples, pilot.kept))]
    trials = list(in_threads(lambda each: each.best_trial(class_weights, strength), paths))
    path, best = min(zip(paths, trials, strict=True), key=lambda pair: pair[1].loss)
    if additive is None and (knots := _promising_knots(training, pilot, best)):
        bent = linear.with_knots(knots)
        if (trial := bent.best_trial(class_weights)).beats(best):
            path, best = bent, trial

    sizes = training.class_counts.weights[training.class_counts.weights > 0]
    if sizes.max() > 1.5 * sizes.min():
        # On sparse features or ramps, a second path of penalties would cost more than it gains.
        strength = strength if usual.scaling == "standard" and not path.knots else best.strength
        other = path.best_trial(training.class_weights(not balanced), strength)
        merits = [judge.merit(t.probabilities, t.labels, t.weights) for t in (best, other)]
        # The usual choice for the metric stands unless the other is better beyond the noise.
        if merits[1] > merits[0] + 0.5 * abs(merits[0]) / np.sqrt(len(best.labels)):
            best, balanced = other, not balanced
    return Settings(best.strength, balanced, path.scaling, path.method, path.knots)


def _promising_knots(training: TrainingRows, pilot: Pilot, linear: "_Trial") -> Knots:
    """Empty where the additive model cannot pay for its trial."""
    most = min(NARROW, len(pilot.examples) / PIECES / _ROWS_A_TERM)
    knots = find_knots(training, pilot.examples, pilot.kept, most)
    if all(len(each) <= 2 for each in knots.values()):
        return {}
    size = 8 * training.count * (training.entries_a_row + (PIECES - 1) * len(knots))
    if not training.rows.engine.has_own_solver and size > machine.memory() / 4:
        return {}
    is_quick = len(pilot.examples) < _SCREENED_ROWS
    return knots if is_quick or _misses_a_bend(pilot, linear, knots) else {}


def _misses_a_bend(pilot: Pilot, linear: "_Trial", knots: Knots) -> bool:
    """Tell by a score test whether any ramp correlates with the held-out residuals."""
    held_out = np.concatenate([np.flatnonzero(rows) for rows in pilot.held_out()])
    numeric = np.array(sorted(knots), np.int32)
    features = pilot.examples.features[held_out][:, pilot.kept.searchsorted(numeric)]
    ramps = Basis.of(numeric, knots).matrix(features)
    ramps = ramps if pilot.examples.is_dense else ramps.toarray()
    ramps -= ramps.mean(axis=0)
    expected, weights = linear.probabilities.T, linear.weights / linear.weights.max()
    residuals = (np.arange(pilot.classes)[:, None] == linear.labels) - expected
    variances = expected * (1 - expected) * weights**2 @ ramps**2
    tests = variances.size if pilot.classes > 2 else ramps.shape[1]
    by_chance = 2 * np.log(tests / _FALSE_ALARMS) * variances
    return bool(((residuals * weights @ ramps) ** 2 > by_chance).any())


def best_loss(pilot: Pilot, class_weights: Floats) -> float:
    """Return the held-out loss on sparse features, under the best penalty and scaling."""
    (rows, width), entries = pilot.examples.features.shape, pilot.examples.features.size
    method = usual_method(rows, width, entries, pilot.classes)
    paths = _PenaltyPath(pilot, pilot.examples, "none", method).variants()
    return min(each.best_trial(class_weights).loss for each in paths)


def held_out_loss(log_probabilities: Floats, labels: Ints, weights: Floats) -> float:
    return float(np.average(log_losses(log_probabilities, labels), weights=weights))


@dataclass(frozen=True, eq=False)
class _Trial:
    """Held-out probabilities under one penalty."""

    strength: float
    logs: Floats  # under the class weights; a column for each row, fold after fold
    labels: Ints
    weights: Floats
    class_weights: Floats

    @cached_property
    def loss(self) -> float:
        return held_out_loss(self.logs, self.labels, self.weights * self.class_weights[self.labels])

    def beats(self, other: "_Trial") -> bool:
        """Tell whether it is a standard error better, row for row.

        The other may have more folds.
        """
        gains = log_losses(other.logs, self.labels) - log_losses(self.logs, self.labels)
        weights = self.weights * self.class_weights[self.labels]
        deviations = weights * (gains - np.average(gains, weights=weights))
        return bool(weights @ gains > np.linalg.norm(deviations))

    @property
    def probabilities(self) -> Floats:
        return unweighted(np.exp(self.logs.T), self.class_weights)


@dataclass(frozen=True, eq=False)
class _PenaltyPath:
    pilot: Pilot
    examples: Examples  # the pilot's, under this scaling
    scaling: Scaling
    method: Method
    knots: Knots | None = None

    def with_knots(self, knots: Knots) -> "_PenaltyPath":
        terms = Basis.of(self.pilot.kept, knots).matrix(self.examples.features)
        return replace(self, examples=replace(self.examples, features=terms), knots=knots)

    def variants(self) -> list["_PenaltyPath"]:
        """Yield the scalings to try. Sparse features are left as they are, but for these signs."""
        features, paths = self.examples.features, [self]
        if self.scaling == "standard" or not features.size:
            return paths
        lengths = np.sqrt((features * features).sum(axis=1))
        if lengths.std() > lengths.mean() / 2:  # such as word counts
            scaled = type(features)(features.multiply(divide(1, lengths)[:, None]))
            examples = replace(self.examples, features=scaled)
            paths.append(replace(self, examples=examples, scaling="unit_rows"))
        if self.method != "L-BFGS" and _are_counts(features):
            paths.append(replace(paths[-1], method="damped dual coordinate ascent"))
        sizes, filled = np.abs(features.data), tally(features.indices, None)
        common = filled > features.shape[0] / 2
        means = tally(features.indices, sizes)[common] / filled[common]
        if (np.abs(np.log10(means / np.median(sizes))) > 1.3).any():  # amounts beside one-hot
            paths.append(replace(self, scaling="standard", method="L-BFGS"))
        return paths

    def best_trial(self, class_weights: Floats, strength: float | None = None) -> _Trial:
        """Weaken the penalty until the held-out loss stops falling; or try just `strength`."""
        examples, classes = self.examples, self.pilot.classes
        standardised, by_dual = self.scaling == "standard", self.method != "L-BFGS"
        reweighted = replace(examples, weights=examples.weights * class_weights[examples.labels])
        fits = []
        for rows in self.pilot.held_out(dearness=2 if self.knots else 1):
            blocks = [reweighted[~rows]] if by_dual else _blocks(reweighted[~rows])
            fits.append((objective_of(blocks, classes, standardised, self.method), examples[rows]))
        labels = np.concatenate([held_out.labels for _, held_out in fits])
        weights = np.concatenate([held_out.weights for _, held_out in fits])
        iterations = 80 if examples.features.shape[1] * (classes - 1) < 50_000 else 25
        iterations //= 2 if self.knots else 1

        def trial(strength: float) -> _Trial:
            def predicted(fit: tuple[Any, Examples]) -> Floats:
                objective, held_out = fit
                model = objective.minimum(strength / (len(examples) - len(held_out)), iterations)
                return model.log_probabilities(held_out.features)

            logs = np.hstack(list((in_threads if by_dual else map)(predicted, fits)))
            return _Trial(strength, logs, labels, weights, class_weights)

        if strength is not None:
            return trial(strength)
        trials: list[_Trial] = []
        for each in self._strengths:
            trials.append(trial(float(each)))
            if len(trials) > 1 and trials[-1].loss > trials[-2].loss * (1 - 2e-4):
                break
        if len(trials) > 2 and trials[-1].loss > trials[-2].loss:
            above, at, below = (each.loss for each in trials[-3:])
            vertex = (below - above) / (2 * (above - 2 * at + below))  # of the parabola, in decades
            trials.append(trial(trials[-2].strength * 10**vertex))
        return min(trials, key=lambda each: each.loss)

    @property
    def _strengths(self) -> Floats:
        """The penalties to try, by decades down from about the squared length of a typical row."""
        features = self.examples.features
        if self.scaling == "standard" or not features.size:
            strongest = max(2, round(np.log10(features.shape[1]) + 0.2))
            return 10.0 ** np.arange(strongest, _WEAKEST_POWER - 1, -1)
        length = np.median(np.square(features.data)) * features.size / features.shape[0]
        return length * 10.0 ** np.arange(1, _WEAKEST_POWER - 1, -1)


def _are_counts(features: Any) -> bool:
    """Tell whether the values are whole numbers, or such with each row scaled. Tf-idf's are not."""
    if not (features.data % 1).any():
        return True
    sizes, filled = np.abs(features.data), np.diff(features.indptr)
    least = np.minimum.reduceat(sizes, features.indptr[:-1][filled > 0])
    multiples = divide(sizes, least.repeat(filled[filled > 0]))
    are_whole = np.isclose(multiples, multiples.round(), rtol=1e-3)
    return bool(are_whole.mean() > 0.9)


def _blocks(examples: Examples) -> list[Examples]:
    """Cut the rows into blocks for threads to share."""
    count = examples.features.size // _ENTRIES_A_BLOCK + 1
    step = -(-len(examples) // (count if examples.is_dense else min(count, 2)))
    return [examples[start : start + step] for start in range(0, len(examples), step)]
