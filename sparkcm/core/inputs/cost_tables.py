"""Costs and spend as users write them, turned into arrays and checked against the decisions."""

from collections.abc import Sequence

import numpy as np

from sparkcm.core.arrays import Floats
from sparkcm.core.errors import OptionError, listing
from sparkcm.core.inputs.amounts import Costs, Spend, amounts_in, columns_in, parse_amount
from sparkcm.core.labels import Classes, NamedActions, as_label, find

REVIEW_NAME = "review"


def named_actions(names: Sequence[str] | None) -> NamedActions | None:
    """Check the names of the actions, if there are any."""
    if names is None:
        return None
    if len(set(names)) < max(len(names), 2):
        raise OptionError(f"actions needs two or more names, each once, not ({listing(names)}).")
    if REVIEW_NAME in names:
        raise OptionError(
            "Review is no named action. Take it out of actions, and turn it on with review_cost "
            "or a constraint such as 'review_rate <= 3%'."
        )
    return NamedActions(tuple(names))


def action_index(wanted: object, decisions: Classes, reviews: bool, role: str) -> int:
    """Return the decision that has this name, or the index after theirs for review."""
    is_review = wanted == REVIEW_NAME and find(as_label(wanted), decisions.shown) is None
    if is_review and not reviews:
        raise OptionError(
            f"{role} names review, which nothing turns on. Add a constraint such as "
            "'review_rate <= 3%', or set review_cost."
        )
    return len(decisions) if is_review else decisions.index(wanted, role)


def cost_table(
    costs: Costs | None, classes: Classes, columns: tuple[str, ...], named: Classes | None = None
) -> Floats:
    """Return an array of shape (terms, true, decided): constants, then each column's factors."""
    decisions = named or classes
    table = np.zeros((1 + len(columns), len(classes), len(decisions)))
    for true, row in (costs or {}).items():
        for decided, amount in row.items():
            i, j = classes.index(true, "`costs`"), decisions.index(decided, "`costs`")
            table[:, i, j] = parse_amount(amount, "Each amount in `costs`").terms(columns)
    return table


def spend_table(
    spend: Spend, decisions: Classes, reviews: bool, columns: tuple[str, ...]
) -> Floats:
    """Return an array of shape (terms, action)."""
    table = np.zeros((1 + len(columns), len(decisions) + reviews))
    for name, amount in spend.items():
        action = action_index(name, decisions, reviews, "`spend`")
        table[:, action] = parse_amount(amount, "Each amount in `spend`").terms(columns)
    return table


def require_costs_for_classes(costs: Costs, classes: Classes, are_gains: bool) -> None:
    """Refuse costs that never name a class, since deciding that class would be free."""
    table = cost_table(costs, classes, columns_in(amounts_in(costs)))
    named = {classes.index(x, "`costs`") for true, row in costs.items() for x in (true, *row)}
    unnamed = [repr(classes.name(index)) for index in range(len(classes)) if index not in named]
    if unnamed and (table < 0 if are_gains else table > 0).any():
        raise OptionError(
            f"The costs never name class {listing(unnamed)}, so deciding it would be free, and "
            "rows would get it for that reason alone. Give it costs, or fix those labels."
        )


def require_costs_for_actions(costs: Costs, classes: Classes, actions: Classes) -> None:
    """Refuse an action that would be free by oversight. Each class may leave out its free one."""
    is_priced = np.full((len(classes), len(actions)), False)
    for true, row in costs.items():
        places = [actions.index(each, "`costs`") for each in row]
        is_priced[classes.index(true, "`costs`"), places] = True
    if len(never := np.flatnonzero(~is_priced.any(axis=0))):
        raise OptionError(
            f"The action {listing(repr(actions.name(at)) for at in never)} has no cost for any "
            f"class ({listing(map(classes.name, range(len(classes))))}). Give it one, even if 0."
        )
    for true in np.flatnonzero((~is_priced).sum(axis=1) > 1):
        names = listing(repr(actions.name(at)) for at in np.flatnonzero(~is_priced[true]))
        raise OptionError(
            f"The actions {names} have no cost for class {classes.name(true)}. Only the one that "
            "is free for a class may be left out, so give the others a cost, even if 0."
        )
