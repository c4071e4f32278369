"""A rule in plain words."""

from collections.abc import Iterator

from sparkcm.core.labels import spelt
from sparkcm.core.rules.kinds.base import RuleContext
from sparkcm.core.rules.kinds.class_weights import ClassWeights
from sparkcm.core.rules.mixture import Mixture
from sparkcm.core.rules.policy import Policy

_MOST_ATOMS = 4
_MOST_GROUPS = 8


def describe(policy: Policy) -> Iterator[str]:
    """Yield the lines that say what the rule does."""
    rule, mixtures, groups = policy.context, policy.mixtures, policy.groups
    if policy.form.logits:
        yield "The scores are logits, and their softmax gives the probabilities."
    if (other := policy.form.other) is not None:
        if (cut := _cut_for_other(policy, other)) is not None:
            name = rule.names[other]
            yield f"Predict the most probable class; or {name}, if none reaches {cut:.4g}."
            return
        yield (
            f"Unless it is the most probable class, {rule.names[other]} gets the probability "
            f"(1 − the greatest) / {len(rule.names)}."
        )
    if not groups:
        yield from _mixture(mixtures[0], rule)
    for group, mixture in zip(groups[:_MOST_GROUPS], mixtures, strict=False):
        yield f"In group {spelt(group)}:"
        yield from ("  " + line for line in _mixture(mixture, rule))
    if len(groups) > _MOST_GROUPS:
        yield f"… and {len(groups) - _MOST_GROUPS} more groups"


def _cut_for_other(policy: Policy, other: int) -> float | None:
    """Return the probability that a class must reach, if that is all there is to the rule."""
    atom = policy.first_atom
    if policy.groups or policy.randomized or not isinstance(atom, ClassWeights) or atom.offsets:
        return None
    own, rest = atom.weights[other], {x for at, x in enumerate(atom.weights) if at != other}
    return own / (own + len(atom.weights) * min(rest)) if len(rest) == 1 and own > 0 else None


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
