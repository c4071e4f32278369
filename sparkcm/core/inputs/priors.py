"""Known class shares in production, for rows whose classes were sampled at different rates."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sparkcm.core.arrays import Floats, divide
from sparkcm.core.errors import DataError, OptionError, listing
from sparkcm.core.labels import Classes

Priors = Mapping[Any, float]

_ROUNDING = 0.005  # by which shares that were typed may miss a sum of 1


def prior_factors(priors: Priors, classes: Classes, weights: Floats) -> Floats:
    """Return what each class's weights are multiplied by. Their total stays as it is.

    Classes that are left out share the rest in proportion.
    """
    if (total := sum(priors.values())) > 1 + _ROUNDING:
        raise OptionError(f"The priors sum to {total:.4g}, which is more than 1. Fix them.")
    shares = np.zeros(len(classes))
    for label, share in priors.items():
        if shares[index := classes.index(label, "`priors`")]:
            raise OptionError(f"`priors` names class '{classes.name(index)}' twice.")
        shares[index] = share
    if len(absent := np.flatnonzero((shares > 0) & (weights == 0))):
        raise DataError(
            f"No row is of class {listing(map(classes.name, absent))}, so none can stand for its "
            "prior. Add rows of it."
        )
    others, rest = weights * (shares == 0), 1 - shares.sum()
    if rest < 1e-9 if others.any() else abs(rest) > _ROUNDING:
        left = listing(map(classes.name, np.flatnonzero(others)))
        raise OptionError(
            f"The priors sum to {shares.sum():.4g}, "
            + (f"which leaves nothing for class {left}." if left else "and name every class.")
            + " Make the shares of all classes sum to 1."
        )
    shares += rest * divide(others, others.sum())
    return divide(shares / shares.sum() * weights.sum(), weights)


def label_factors(priors: Priors | None, labels: Classes, shares: Floats) -> Floats:
    """Return the factors on the rows without and with each label, of shape (labels, 2).

    `shares` are those of the rows that have each label. A label that is not named keeps its own.
    """
    factors = np.ones((len(labels), 2))
    for label, share in (priors or {}).items():
        seen = shares[index := labels.index(label, "`priors`")]
        if not 0 < seen < 1:
            raise DataError(
                f"All rows have label {labels.name(index)}, or none has, so they cannot stand for "
                "its prior. Add rows."
            )
        factors[index] = (1 - share) / (1 - seen), share / seen
    return factors
