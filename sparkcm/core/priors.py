"""Known class shares in production, for rows whose classes were sampled at different rates."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from sparkcm.core.arrays import Floats, divide
from sparkcm.core.errors import DataError, OptionError, listing
from sparkcm.core.labels import Classes

Priors = Mapping[Any, float]

_ROUNDING = 0.005  # by which shares that were typed may miss a sum of 1


def check_priors(priors: Priors | None) -> Priors | None:
    if priors is None:
        return None
    if not (isinstance(priors, Mapping) and priors):
        raise OptionError(f"priors must be of the form {{label: share}}, not {priors!r}.")
    for label, share in priors.items():
        if not (isinstance(share, Real) and 0 < share < 1):
            raise OptionError(f"The prior of {label!r} must be between 0 and 1, not {share!r}.")
    if (total := sum(priors.values())) > 1 + _ROUNDING:
        raise OptionError(f"The priors sum to {total:.4g}, which is more than 1. Fix them.")
    return priors


def prior_factors(priors: Priors, classes: Classes, weights: Floats) -> Floats:
    """What each class's weights are multiplied by. Their total stays as it is.

    Classes that are left out share the rest in proportion.
    """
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
