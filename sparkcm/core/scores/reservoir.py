"""A bounded, weighted sample that can take in more rows for ever. NumPy only."""

from collections.abc import Sequence

import numpy as np

from sparkcm.core.scores.blocks import Block


def thinned(blocks: Sequence[Block], a_class: int, random: np.random.Generator) -> Block:
    """Keep at most so many rows of each class, by priority sampling, so sums stay unbiased."""
    block = Block.joined(blocks)
    priorities, weights = block.weights / (1 - random.random(len(block))), block.weights.copy()
    kept = np.full(len(block), True)
    for label in np.flatnonzero(np.bincount(block.labels) > a_class):
        rows = np.flatnonzero(block.labels == label)
        floor = np.partition(priorities[rows], -a_class - 1)[-a_class - 1]
        kept[rows], weights[rows] = priorities[rows] > floor, np.maximum(weights[rows], floor)
    return Block(block.scores[kept], block.labels[kept], weights[kept])
