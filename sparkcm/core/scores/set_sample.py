"""A bounded, weighted sample of the rows, which favours those that have rare labels.

It is a priority sample (Duffield et al. 2007) by a hash of each row, so it does not depend on how
the rows are partitioned. Equal rows are drawn as one, with all their weight.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sparkcm.core.arrays import Floats, Ints, divide, tally, uniform
from sparkcm.core.errors import OptionError
from sparkcm.core.inputs.sparse_rows import SparseRows
from sparkcm.core.runtime.hashing import SAMPLE, Hashes, hashed, salted
from sparkcm.core.scores.set_blocks import SetBlock, SetBlocks, row_ranges
from sparkcm.core.scores.set_survey import SetSurvey

_FEWEST_SCORES, _MOST_SCORES, _SCORES_A_LABEL = 2_000_000, 10_000_000, 500
FEWEST_SAMPLED = 100


@dataclass(frozen=True, eq=False)
class SetSample:
    blocks: list[SetBlock]
    is_whole: bool


@dataclass(frozen=True, eq=False)
class _Drawn:
    block: SetBlock
    keys: Ints
    sizes: Floats  # a row's probability of being drawn is in proportion to this
    priorities: Floats  # the lowest are kept


def draw_sets(blocks: SetBlocks, survey: SetSurvey, driver_rows: int, seed: int) -> SetSample:
    """Draw the sample to the driver, in one pass."""
    if driver_rows < min(FEWEST_SAMPLED, survey.rows):
        raise OptionError(
            "With several labels a row, top and sample_f1 search on a sample of the rows. Raise "
            f"maxDriverRows to {FEWEST_SAMPLED} or more."
        )
    scores = np.clip(_SCORES_A_LABEL * survey.labels, _FEWEST_SCORES, _MOST_SCORES)
    a_row = survey.entries / survey.rows
    most = min(driver_rows, max(int(scores / max(a_row, 1)), FEWEST_SAMPLED))
    # Half of the sample goes to all rows alike, and half to the labels in equal parts.
    bonuses = divide(survey.weight / np.count_nonzero(survey.positives), survey.positives)
    lowest = partial(_lowest, most + 1)
    of = partial(_drawn, bonuses.astype(np.float32), seed, most + 1)
    drawn = lowest([blocks.reduce(of, lowest)])
    block, order = drawn.block, np.argsort(drawn.priorities, kind="stable")
    if not (is_whole := len(order) <= most):
        probabilities = np.minimum(drawn.sizes * drawn.priorities[order[-1]], 1)
        block, order = replace(block, weights=block.weights / probabilities), order[:-1]
    return SetSample([block.take(order[rows]) for rows in row_ranges(len(order), a_row)], is_whole)


def _drawn(bonuses: Floats, seed: int, most: int, block: SetBlock) -> _Drawn:
    block = block if block.weights.all() else block.take(np.flatnonzero(block.weights))
    keys = hashed(_row_hashes(block.scores), _row_hashes(block.truth))
    keys = hashed(block.weights, hashed(keys, salted(seed, SAMPLE)))
    rarity = tally(block.truth.row_numbers(), bonuses[block.truth.indices], len(block))
    sizes = block.weights * (1 + rarity)
    drawn = _Drawn(block, keys, sizes, uniform(keys) / sizes)
    return drawn if len(block) <= most else _lowest(most, [drawn])


def _row_hashes(rows: SparseRows) -> Hashes:
    """Hash each row's entries as a sum, which wraps around and so is exact."""
    entries = hashed(rows.values, rows.indices.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15))
    return np.diff(np.r_[np.uint64(0), np.cumsum(entries)][rows.offsets])


def _lowest(most: int, parts: list[_Drawn]) -> _Drawn:
    columns = zip(*((x.keys, x.sizes, x.priorities, x.block.weights) for x in parts), strict=True)
    keys, sizes, priorities, weights = map(np.concatenate, columns)
    _, firsts, kinds = np.unique(keys, return_index=True, return_inverse=True)
    kept = np.sort(firsts[np.argsort(priorities[firsts], kind="stable")[:most]])
    starts = np.cumsum([0, *(len(part.keys) for part in parts)])
    runs = zip(parts, np.split(kept, kept.searchsorted(starts[1:-1])), starts, strict=False)
    block = SetBlock.joined([part.block.take(rows - start) for part, rows, start in runs])
    block = replace(block, weights=tally(kinds, weights)[kinds[kept]])
    return _Drawn(block, keys[kept], sizes[kept], priorities[kept])
