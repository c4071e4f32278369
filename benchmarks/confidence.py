"""What `confidence` buys and costs: `python -m benchmarks.confidence`.

Scores are Beta(0.5, 1.5) and calibrated, so a threshold's rates in the population are known.
"""

from collections.abc import Iterator

import numpy as np
from scipy.stats import beta

import sparkcm
from benchmarks.harness import print_table

_A, _B = 0.5, 1.5


def population_rates(threshold: float) -> dict[str, float]:
    recall, fpr = beta.sf(threshold, _A + 1, _B), beta.sf(threshold, _A, _B + 1)
    return {"recall": recall, "fpr": fpr, "precision": _A * recall / (_A * recall + _B * fpr)}


def simulate(
    constraint: str, rows: int, confidence: float | None, fits: int
) -> tuple[float, float]:
    """How often the bound holds in the population, and the mean recall there.

    A fit that is refused promises nothing: it holds, with no recall.
    """
    name, sign, bound = constraint.split()
    held, recalls = fits, 0.0
    for seed in range(fits):
        random = np.random.default_rng(seed)
        scores = random.beta(_A, _B, rows)
        labels = random.random(rows) < scores
        try:
            rule = sparkcm.tune(
                scores, labels, "recall", constraints=[constraint], confidence=confidence
            )
        except sparkcm.InfeasibleError:
            continue
        assert rule.threshold is not None
        rates = population_rates(rule.threshold)
        held -= (rates[name] >= float(bound)) != (sign == ">=")
        recalls += rates["recall"]
    return held / fits, recalls / fits


def lines() -> Iterator[list[str]]:
    for constraint in ("precision >= 0.8", "fpr <= 0.05"):
        for rows in (3_000, 30_000):
            results = (simulate(constraint, rows, level, fits=400) for level in (None, 0.95))
            cells = (text for held, recall in results for text in (f"{held:.1%}", f"{recall:.3f}"))
            yield [f"`{constraint}`", f"{rows:,}", *cells]


if __name__ == "__main__":
    print_table(["constraint", "rows", "held", "recall", "held at 0.95", "recall at 0.95"], lines())
