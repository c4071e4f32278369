"""The bounded sample: all of each rare class and a part of each large one, weighted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sparkcm.core.arrays import Floats, tally, uniform
from sparkcm.core.runtime.threads import in_threads
from sparkcm.core.scores.blocks import Block
from sparkcm.core.scores.class_counts import ClassCounts

FEWEST_A_CLASS = 20
MANY_COPIES = 10


@dataclass(frozen=True)
class Sampling:
    driver_rows: int = 0  # the most that a pass may bring to the driver
    seed: int = 0


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows on the driver, weighted to stand for all rows."""

    block: Block
    is_whole: bool


def weight_floors(class_counts: ClassCounts, most: int) -> Floats:
    """Return each class's weight from which a row is surely kept. Below it, it is in proportion.

    The rows are shared evenly among the classes; what a small one leaves goes to the others.
    """
    sizes, budget = np.sort(class_counts.rows), most - 5 * np.sqrt(most)
    even_shares = (budget - (np.cumsum(sizes) - sizes)) / np.arange(len(sizes), 0, -1)
    quota = even_shares[np.argmax(even_shares < sizes)]
    floors = np.where(class_counts.rows > quota, class_counts.weights / quota, 0)
    return floors.astype(np.float32).astype(float)


def is_lumpy(kept: Block, draws: Floats, floors: Floats, class_counts: ClassCounts) -> bool:
    """Tell whether the sample is too lumpy.

    Equal rows draw alike, and are kept or lost together.
    """
    drawn = tally(kept.labels, np.maximum(kept.weights, floors[kept.labels]), len(floors))
    allowed = 6 * np.sqrt(class_counts.weights * floors) + 1e-9 * class_counts.weights
    is_off = (np.abs(drawn - class_counts.weights) > allowed).any()
    return bool(is_off or not len(kept) or mean_copies(draws) > MANY_COPIES)


def mean_copies(draws: Floats) -> float:
    """Return how many copies the average row has."""
    _, copies = np.unique(draws, return_counts=True)
    return float(copies @ copies / len(draws))


def reweighted(kept: Block, floors: Floats, class_counts: ClassCounts) -> Block | None:
    """Give each class the weight of all its rows. Return None if one has no row here."""
    weights = np.maximum(kept.weights, floors[kept.labels])
    drawn = tally(kept.labels, weights, len(floors))
    if ((drawn == 0) & (class_counts.rows > 0)).any():
        return None
    weights *= class_counts.weights[kept.labels] / drawn[kept.labels]
    # Float32 drops the last bits of the sums, which vary with the partitioning.
    return replace(kept, weights=weights.astype(np.float32).astype(np.float64))


def draw_in_memory(
    blocks: Sequence[Block], class_counts: ClassCounts, sampling: Sampling
) -> Sample | None:
    """Draw a sample; or return None where all rows would serve as well."""
    most = sampling.driver_rows
    if not FEWEST_A_CLASS * len(class_counts.rows) <= most < class_counts.rows.sum() / 2:
        return None
    floors = weight_floors(class_counts, most)

    def draw(block: Block) -> tuple[Block, Floats]:
        draws = uniform(block.hashes(sampling.seed))
        rows = np.flatnonzero(draws * floors[block.labels] < block.weights)
        return block[rows], draws[rows]

    parts = list(in_threads(draw, blocks))
    kept, draws = Block.joined([x for x, _ in parts]), np.concatenate([x for _, x in parts])
    if is_lumpy(kept, draws, floors, class_counts):
        return None
    block = reweighted(kept[np.lexsort([kept.weights, draws, kept.labels])], floors, class_counts)
    return None if block is None else Sample(block, is_whole=False)
