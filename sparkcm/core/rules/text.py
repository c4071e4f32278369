"""A rule in plain words."""

from collections.abc import Iterator

from sparkcm.core.labels import spelt
from sparkcm.core.rules.kinds.base import RuleContext
from sparkcm.core.rules.mixture import Mixture
from sparkcm.core.rules.policy import Policy

_MOST_ATOMS = 4
_MOST_GROUPS = 8


def describe(policy: Policy) -> Iterator[str]:
    """Yield the lines that say what the rule does."""
    rule, mixtures, groups = policy.context, policy.mixtures, policy.groups
    if not groups:
        yield from _mixture(mixtures[0], rule)
    for group, mixture in zip(groups[:_MOST_GROUPS], mixtures, strict=False):
        yield f"In group {spelt(group)}:"
        yield from ("  " + line for line in _mixture(mixture, rule))
    if len(groups) > _MOST_GROUPS:
        yield f"… and {len(groups) - _MOST_GROUPS} more groups"


def _mixture(mixture: Mixture, rule: RuleContext) -> Iterator[str]:
    if len(mixture.atoms) == 1:
        yield from mixture.atoms[0].describe(rule)
        return
    yield f"For each row, draw one of {len(mixture.atoms)} rules:"
    largest = sorted(zip(mixture.shares, mixture.atoms, strict=True), key=lambda pair: -pair[0])
    for share, atom in largest[:_MOST_ATOMS]:
        first, *rest = atom.describe(rule)
        yield from (f"{share:6.1%}  {first}", *(" " * 8 + line for line in rest))
    if len(largest) > _MOST_ATOMS:
        yield f"… and {len(largest) - _MOST_ATOMS} more"
