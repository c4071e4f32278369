"""The one-slack cutting-plane method, which trains SVMperf for two classes and for many."""

from collections.abc import Callable

import numpy as np

from sparkcm.core.arrays import Floats

_TOLERANCE = 1e-3
_RIDGE = 1e-11  # planes may be linearly dependent

Plane = tuple[Floats, float]
"""A labelling as a constraint, (a, loss): the slack is at least loss − a·w."""


def cutting_planes(
    worst_plane: Callable[[Floats], Plane], width: int, strength: float, most: int
) -> tuple[Floats, bool]:
    """The w that minimises ‖w‖² / 2 + strength × slack; and whether `most` planes sufficed."""
    planes, losses, gram = (
        np.zeros((most + 1, width)),
        np.zeros(most + 1),
        np.zeros((most + 1,) * 2),
    )
    shares: Floats = np.ones(1)  # plane 0 is the true labelling
    model, slack = np.zeros(width), 0.0
    for count in range(1, most + 1):
        planes[count], losses[count] = worst_plane(model)
        if losses[count] - planes[count] @ model <= slack + _TOLERANCE:
            return model, True
        used = slice(count + 1)
        gram[count, used] = gram[used, count] = planes[used] @ planes[count]
        shares = _dual(gram[used, used], losses[used] / strength, np.r_[shares, 0])
        model = strength * shares @ planes[used]
        slack = float((losses[used] - planes[used] @ model).max())
    return model, False


def _dual(gram: Floats, losses: Floats, shares: Floats) -> Floats:
    """Minimise s·gram·s / 2 − losses·s on the simplex, by active sets from the given `shares`."""
    active, ridge = np.flatnonzero(shares), _RIDGE * (gram.diagonal().max() or 1)
    for _ in range(10 * len(shares)):
        ones = np.ones((len(active), 1))
        curvature = gram[np.ix_(active, active)] + ridge * np.eye(len(active))
        system = np.block([[curvature, ones], [ones.T, 0]])
        target = np.linalg.solve(system, np.r_[losses[active], 1])[:-1]
        if (falls := target < 0).any():  # go as far as the first share that reaches 0, and drop it
            reaches = shares[active][falls] / (shares[active] - target)[falls]
            shares[active] += reaches.min() * (target - shares[active])
            dropped = active[falls][reaches.argmin()]
            shares[dropped], active = 0, active[active != dropped]
            continue
        shares[active] = target
        violations = losses - target @ gram[active]
        if violations.max() <= violations[active].max() + ridge:
            break
        active = np.r_[active, violations.argmax()]
    return shares
