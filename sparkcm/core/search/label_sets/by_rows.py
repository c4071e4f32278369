"""Rules for the metrics that are means over rows. A few candidates are counted on a sample."""

from collections.abc import Sequence

import numpy as np

from sparkcm.core.metrics.label_sets import SetMetric
from sparkcm.core.problem.label_bounds import LabelBound
from sparkcm.core.rules.kinds.label_thresholds import LabelThresholds
from sparkcm.core.rules.kinds.row_f1 import RowF1
from sparkcm.core.rules.kinds.set_atom import SetAtom
from sparkcm.core.scores.set_blocks import ArrayBlocks
from sparkcm.core.scores.set_counts import count_sets

_ODDS = 2.0 ** np.arange(-2, 3)
_CUTS = np.arange(20, 81, 4) / 100


def best_row_f1(metric: SetMetric, bounds: Sequence[LabelBound], sample: ArrayBlocks) -> SetAtom:
    """Choose the factor on the odds with which the sets of best expected F1 do best."""
    ordered = sorted(_ODDS.tolist(), key=lambda odds: abs(np.log(odds)))
    return _best([RowF1(odds) for odds in ordered], metric, bounds, sample)


def best_shared_cut(
    metric: SetMetric, bounds: Sequence[LabelBound], sample: ArrayBlocks
) -> SetAtom:
    """Choose one threshold for subset accuracy. For independent, calibrated labels it is ½."""
    labels, ordered = sample.blocks[0].width, sorted(_CUTS.tolist(), key=lambda x: abs(x - 0.5))
    return _best([LabelThresholds(np.full(labels, x)) for x in ordered], metric, bounds, sample)


def _best(
    atoms: Sequence[SetAtom], metric: SetMetric, bounds: Sequence[LabelBound], sample: ArrayBlocks
) -> SetAtom:
    ranks = [
        (sum(each.shortfall(counts.matrices) for each in bounds), -counts.merit(metric))
        for counts in count_sets(sample, atoms, sample.blocks[0].width)
    ]
    return atoms[ranks.index(min(ranks))]
