"""What later rows are held against. It is saved in the report, as `reference`."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from sparkcm.core.arrays import Floats
from sparkcm.core.rules.policy import Policy
from sparkcm.core.scores import chances
from sparkcm.core.scores.blocks import Block, group_figures
from sparkcm.core.scores.source import Scores
from sparkcm.core.tuning import Tuned


def of_tuning(scores: Scores, tuned: Tuned) -> dict[str, Any]:
    """The calibration; and for weighted rows, which takes a pass, each decision's plain count."""
    is_two = len(scores.classes) == 2
    calibration = chances.fit_curve(scores.curve().coarse) if is_two else tuned.tempering
    reference: dict[str, Any] = {"calibration": calibration and chances.saved_form(calibration)}
    if scores.class_counts.is_weighted:
        statistic = partial(_decided_rows, tuned.policy, max(len(scores.groups), 1))
        reference["decided_rows"] = scores.oracle().total(statistic, "count the rows").tolist()
    return reference


def _decided_rows(policy: Policy, groups: int, block: Block) -> Floats:
    sums = group_figures(policy.mixtures, groups, replace(block, weights=np.ones(len(block))))
    return sums[..., : block.width].sum(axis=(0, 1))
