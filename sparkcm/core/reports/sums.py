"""The sums that a report needs of a rule's decisions. One pass gives all of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from sparkcm.core.arrays import Floats, Ints, tally
from sparkcm.core.inputs.actions import Actions
from sparkcm.core.reports import tails
from sparkcm.core.reports.outcomes import Layout
from sparkcm.core.rules.policy import Acts, Policy
from sparkcm.core.scores import calibration
from sparkcm.core.scores.blocks import Block
from sparkcm.core.scores.by_gain import GainGrid
from sparkcm.core.scores.ids import buckets_of, own_ids
from sparkcm.core.scores.oracle import Oracle


@dataclass(frozen=True)
class Judged:
    """A rule, and how its decisions are counted."""

    policy: Policy
    layout: Layout

    @property
    def actions(self) -> Actions:
        return self.layout.actions

    def sums(self, oracle: Oracle, parts: Mapping[str, "Sum"]) -> dict[str, Floats]:
        if not parts:
            return {}
        example = Decided(self, Block.example(self.actions.classes, len(self.actions.columns)))
        shapes = [part(example).shape for part in parts.values()]
        flat = oracle.total(partial(_end_to_end, self, list(parts.values())), "evaluate the rule")
        pieces = np.split(flat, np.cumsum([np.prod(each) for each in shapes])[:-1])
        return {
            name: x.reshape(shape) for name, x, shape in zip(parts, pieces, shapes, strict=True)
        }


@dataclass(frozen=True, eq=False)
class Decided:
    """A block, with what the rule and its baseline make of its rows."""

    judged: Judged
    block: Block

    @cached_property
    def acts(self) -> Acts:
        block = self.block
        if block.given is not None:
            return [(1.0, block.given.astype(np.intp))]
        return self.judged.policy.acts(block.scores, block.groups, block.amounts)

    @cached_property
    def usual(self) -> Ints:
        if self.block.rival is not None:
            return self.block.rival.astype(np.intp)
        scores = self.block.scores
        if scores.shape[1] == 2:
            return self.judged.actions.right_for((scores[:, 1] > scores[:, 0]).astype(np.intp))
        return self.judged.actions.right_for(scores.argmax(axis=1))

    @cached_property
    def right(self) -> Ints:
        """The action that suits each row's true class."""
        return self.judged.actions.right_for(self.block.labels.astype(np.intp))

    @cached_property
    def gains(self) -> Floats:
        return self.judged.policy.gains(self.block.scores, self.block.groups, self.block.amounts)

    def matrices(self, places: Ints, size: int) -> tuple[Floats, Floats]:
        """Return the rule's matrices and the baseline's, each of shape (places, true,
        predicted).
        """
        block, layout = self.block, self.judged.layout
        rest = block.amounts, places, size
        ours = [
            layout.actions.tally(block.labels, actions, block.weights * share, *rest)
            for share, actions in self.acts
        ]
        theirs = layout.of_baseline.tally(block.labels, self.usual, block.weights, *rest)
        return np.sum(ours, axis=0), theirs

    def places(self, groups: int) -> Ints:
        own = self.block.groups
        return (
            np.zeros(len(self.block), np.intp)
            if own is None or groups == 1
            else own.astype(np.intp)
        )


Sum = Callable[[Decided], Floats]


def compare(rows: Decided) -> Floats:
    """Return expected counts of a rule beside its baseline: shape (2, 5, true, action).

    The first axis has the sums of weights, and of their squares. The second has the rows where:
    the two agree; only the rule is wrong (by its action); only the baseline is wrong (by its
    own); and they are wrong in different ways, by the rule's and then by the other's.
    A review counts as wrong here.
    """
    block, usual, labels = rows.block, rows.usual, rows.block.labels.astype(np.intp)
    layout = rows.judged.layout
    height, width = block.width, max(len(layout.actions), len(layout.of_baseline))
    sums = np.zeros((2, 5 * height * width))
    for share, decided in rows.acts:
        kinds = np.select(
            [decided == usual, usual == rows.right, decided == rows.right], [0, 1, 2], 3
        )
        cells = (kinds * height + labels) * width + np.where(kinds == 2, usual, decided)
        both_wrong = np.flatnonzero(kinds == 3)
        others = (4 * height + labels[both_wrong]) * width + usual[both_wrong]
        for total, amounts in zip(
            sums, (share * block.weights, share * block.weights**2), strict=True
        ):
            total += tally(cells, amounts, len(total)) + tally(
                others, amounts[both_wrong], len(total)
            )
    return sums.reshape(2, 5, height, width)


def changes(rows: Decided) -> Floats:
    """Return, by the baseline's action and the rule's, all rows, and those that each gets right.

    With named actions, the rows of each class follow.
    """
    usual, actions = rows.usual, rows.judged.actions
    of_class = [
        rows.block.labels == each for each in range(actions.classes if actions.named else 0)
    ]
    sums = np.zeros((3 + len(of_class), len(rows.judged.layout.of_baseline) * len(actions)))
    for share, decided in rows.acts:
        kinds = usual >= 0, usual == rows.right, decided == rows.right, *of_class
        for total, chosen in zip(sums, kinds, strict=True):
            total += tally(usual * len(actions) + decided, share * chosen, len(total))
    return sums.reshape(len(sums), -1, len(actions))


def changed_by_group(groups: int, rows: Decided) -> Floats:
    changed = sum(share * (decided != rows.usual) for share, decided in rows.acts)
    return tally(rows.places(groups), np.asarray(changed, float), groups)


def by_score(rows: Decided) -> Floats:
    return calibration.of_block(rows.judged.policy.classes.scored, rows.block)


def by_group(groups: int, rows: Decided) -> Floats:
    """Return, by group and true class, side by side, the two matrices, the rows and Σw²."""
    block, places = rows.block, rows.places(groups)
    cells = places * block.width + block.labels
    sizes = (
        tally(cells, x, groups * block.width).reshape(groups, -1, 1)
        for x in (None, block.weights**2)
    )
    return np.concatenate([*rows.matrices(places, groups), *sizes], axis=-1)


def by_bucket(buckets: int, groups: int, rows: Decided) -> Floats:
    """Return, by bucket of ids, group and true class, the two matrices, and the sum of each amount.

    Rows without ids go to buckets by their place in the block.
    """
    block, ids = rows.block, rows.block.ids
    if ids is None:
        ids = own_ids(block[:1].hashes(seed=0).view(np.int64), np.arange(len(block)))
    places, size = buckets_of(ids, buckets) * groups + rows.places(groups), buckets * groups
    cells, count = places * block.width + block.labels, len(rows.judged.actions.columns)
    amounts = () if block.amounts is None else block.amounts.T[:count]
    volumes = (
        tally(cells, block.weights * x, size * block.width).reshape(size, -1, 1) for x in amounts
    )
    sums = np.concatenate([*rows.matrices(places, size), *volumes], axis=-1)
    return sums.reshape(buckets, groups, block.width, -1)


def by_size(rows: Decided) -> Floats:
    """Return, by action, column and size of the weighted amount, rows, amounts, and rows decided
    right.
    """
    block, actions = rows.block, rows.judged.actions
    assert block.amounts is not None
    sums = np.zeros((3, len(actions.columns), len(actions) * tails.BINS))
    for at in range(len(actions.columns)):
        amounts = block.amounts[:, at] * block.weights
        bins = tails.size_bins(amounts)
        for share, decided in rows.acts:
            values = np.ones(len(block)), amounts, decided == rows.right
            for total, each in zip(sums[:, at], values, strict=True):
                total += tally(decided * tails.BINS + bins, share * each, len(total))
    return sums.reshape(3, -1, len(actions), tails.BINS).swapaxes(1, 2)


def by_gain(grid: GainGrid, rows: Decided) -> Floats:
    policy, block = rows.judged.policy, rows.block
    automatic = policy.automatic.acts(block.scores, block.groups, block.amounts)
    return grid.sums(rows.judged.actions, block, automatic, rows.gains)


def _end_to_end(judged: Judged, parts: list[Sum], block: Block) -> Floats:
    rows = Decided(judged, block)
    return np.concatenate([part(rows).ravel() for part in parts])
