"""What `confidence` buys and costs, beside MAPIE: `python -m benchmarks.confidence`.

Scores are calibrated, so a rule's rates in the population are known. A fit that is refused promises
nothing: it holds, and gains nothing.
"""

import warnings
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy.stats import beta

import sparkcm
from benchmarks.harness import print_table
from sparkcm.core.arrays import Flags, Floats, Ints

_A, _B = 0.5, 1.5
_CONFIDENCE, _FLOOR = 0.95, 0.9
_CLASSES = np.array([0.5, 0.3, 0.2, 0.1, 0.1])  # of a Dirichlet law

Cut = Callable[[Floats, Flags, str], float | None]
Automatic = Callable[[Floats, Ints, Floats], Flags]  # which of some other rows need no review


def population_rates(threshold: float) -> dict[str, float]:
    recall, fpr = beta.sf(threshold, _A + 1, _B), beta.sf(threshold, _A, _B + 1)
    return {"recall": recall, "fpr": fpr, "precision": _A * recall / (_A * recall + _B * fpr)}


def our_cut(scores: Floats, labels: Flags, bound: str, confidence: float | None) -> float | None:
    try:
        rule = sparkcm.tune(scores, labels, "recall", constraints=[bound], confidence=confidence)
    except sparkcm.InfeasibleError:
        return None
    return rule.threshold


def _mapie_cut(scores: Floats, labels: Flags, bound: str, in_sequence: bool) -> float | None:
    """Precision is not monotone, so 30% of the rows must first put its tests in order."""
    from mapie import risk_control

    name, _, level = bound.split()
    first = round(0.3 * len(scores)) if in_sequence and name == "precision" else 0
    sequence = "split_fixed_sequence" if first else "fixed_sequence"
    controller = risk_control.BinaryClassificationController(
        lambda rows: np.c_[1 - rows, rows],
        risk_control.precision if name == "precision" else risk_control.false_positive_rate,
        float(level),
        _CONFIDENCE,
        risk_control.recall,
        fwer_method=sequence if in_sequence else "bonferroni_holm",
    )
    if first:
        controller.learn_fixed_sequence_order(scores[:first], labels[:first].astype(int))
    controller.calibrate(scores[first:], labels[first:].astype(int))
    return None if controller.best_predict_param is None else float(controller.best_predict_param)


def simulate(bound: str, rows: int, cut: Cut, fits: int) -> tuple[float, float]:
    """How often the bound holds in the population, and the mean recall there."""
    name, sign, level = bound.split()
    held, recalls = fits, 0.0
    for seed in range(fits):
        random = np.random.default_rng(seed)
        scores = random.beta(_A, _B, rows)
        if (threshold := cut(scores, random.random(rows) < scores, bound)) is not None:
            rates = population_rates(threshold)
            held -= (rates[name] >= float(level)) != (sign == ">=")
            recalls += rates["recall"]
    return held / fits, recalls / fits


def _our_automatic(scores: Floats, labels: Ints, later: Floats, confidence: float | None) -> Flags:
    floors = [f"precision(class={j}, automatic=true) >= {_FLOOR}" for j in range(len(_CLASSES))]
    try:
        rule = sparkcm.tune(
            scores, labels, "review_rate", constraints=floors, confidence=confidence
        )
    except sparkcm.InfeasibleError:
        return np.zeros(len(later), bool)
    return ~rule.decide(later)["review"].to_numpy()


def _mapie_automatic(scores: Floats, labels: Ints, later: Floats) -> Flags:
    from mapie import risk_control

    controller = risk_control.MultiClassificationLTTController(
        lambda rows: rows,
        risk_control.risks.build_precision_ovr(list(range(len(_CLASSES)))),
        [_FLOOR] * len(_CLASSES),
        _CONFIDENCE,
        risk_control.abstention_rate,
    )
    cutoff = controller.calibrate(scores, labels).best_predict_param
    return later.max(axis=1) >= (np.inf if cutoff is None else cutoff)


def _simulate_review(rows: int, automatic: Automatic, fits: int) -> tuple[float, float]:
    """How often every class's floor holds, and the mean share that is decided automatically."""
    later = np.random.default_rng(fits).dirichlet(_CLASSES, 500_000)
    decided, chance = later.argmax(axis=1), later.max(axis=1)
    held, shares = 0, 0.0
    for seed in range(fits):
        random = np.random.default_rng(seed)
        scores = random.dirichlet(_CLASSES, rows)
        kept = automatic(scores, random.multinomial(1, scores).argmax(axis=1), later)
        held += all(np.bincount(decided[kept], chance[kept] - _FLOOR) >= 0)
        shares += kept.mean()
    return held / fits, shares / fits


def lines() -> Iterator[list[str]]:
    cuts: list[Cut] = [partial(our_cut, confidence=level) for level in (None, _CONFIDENCE)]
    cuts += [partial(_mapie_cut, in_sequence=each) for each in (False, True)]
    for bound in ("precision >= 0.8", "fpr <= 0.05"):
        for rows in (3_000, 30_000):
            results = [simulate(bound, rows, cut, fits=400) for cut in cuts]
            yield [f"Recall, at `{bound}`", f"{rows:,}", *map(_cell, results)]
    rules: list[Automatic] = [partial(_our_automatic, confidence=x) for x in (None, _CONFIDENCE)]
    for rows in (3_000, 30_000):
        results = [_simulate_review(rows, rule, fits=100) for rule in (*rules, _mapie_automatic)]
        goal = f"Share decided automatically, at precision {_FLOOR} in each of 5 classes"
        yield [goal, f"{rows:,}", *map(_cell, results), ""]


def _cell(result: tuple[float, float]) -> str:
    return f"{result[1]:.3f} ({result[0]:.0%})"


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # MAPIE warns of every fit that it refuses
    rivals = ["MAPIE, Holm", "MAPIE, fixed sequence"]
    print_table(["goal", "rows", "no `confidence`", "`confidence=0.95`", *rivals], lines())
