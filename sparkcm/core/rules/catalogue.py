"""The kinds of rule, by the name that they are saved under. A new kind is one file and one row."""

from sparkcm.core.rules.kinds.band import Band
from sparkcm.core.rules.kinds.base import Atom
from sparkcm.core.rules.kinds.class_weights import ClassWeights
from sparkcm.core.rules.kinds.cutoffs import Cutoffs
from sparkcm.core.rules.kinds.cuts import Cuts
from sparkcm.core.rules.kinds.label_thresholds import LabelThresholds
from sparkcm.core.rules.kinds.loss_matrix import LossMatrix
from sparkcm.core.rules.kinds.row_f1 import RowF1
from sparkcm.core.rules.kinds.threshold import Threshold
from sparkcm.core.rules.kinds.top_k import TopK

KINDS: dict[str, type[Atom]] = {
    each.kind: each
    for each in (
        Threshold,
        ClassWeights,
        LossMatrix,
        Cuts,
        Band,
        Cutoffs,
        LabelThresholds,
        TopK,
        RowF1,
    )
}
