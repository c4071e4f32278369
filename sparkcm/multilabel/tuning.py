"""From scored rows to the rule: each goal has its solver, and a last pass counts the finalists."""

import numpy as np

from sparkcm.core.errors import DataError
from sparkcm.multilabel.atoms import Atom, RowF1
from sparkcm.multilabel.blocks import ArrayBlocks, Blocks
from sparkcm.multilabel.counting import Survey, count, count_in_bags
from sparkcm.multilabel.figures import Evaluation, most_probable
from sparkcm.multilabel.goal import METRICS, Goal
from sparkcm.multilabel.policy import Labels, SetPolicy
from sparkcm.multilabel.sample import FEWEST_ROWS, draw
from sparkcm.multilabel.thresholds import do_better_apart, none_found, smoothed, thresholds
from sparkcm.multilabel.top import top_k

_ODDS = 2.0 ** np.arange(-2, 3)


def tune_blocks(
    blocks: Blocks,
    survey: Survey,
    labels: Labels,
    goal: Goal,
    driver_rows: int,
    may_smooth: bool = False,
) -> tuple[str, Evaluation]:
    """The solver's name, and the rule with its figures on these rows."""
    if not survey.positives.any():
        raise DataError("No tuning row has a label, so there is nothing to tune for.")
    metric, bounds, fill = goal.metric, goal.bounds(labels.labels), None
    solver = goal.solvers[-1 if may_smooth else 0] if goal.solver == "auto" else goal.solver
    finalists: list[Atom]
    if goal.top:
        fill = np.argsort(-survey.positives, kind="stable")[: goal.top]
        finalists = top_k(goal, bounds, blocks, survey, fill, driver_rows)
    elif solver == "smoothed":
        finalists = [smoothed(metric, blocks, survey, driver_rows)]
    elif solver == "threshold":
        are_separate = (
            metric.over == "pairs"
            and driver_rows >= FEWEST_ROWS
            and do_better_apart(
                metric, draw(blocks, survey, driver_rows, goal.seed).blocks, labels.labels
            )
        )
        finalists = [
            thresholds(metric, bounds, blocks, survey, labels.labels, driver_rows, are_separate)
        ]
    else:
        sample = ArrayBlocks(draw(blocks, survey, driver_rows, goal.seed).blocks)
        atoms: list[Atom] = [RowF1(float(odds)) for odds in _ODDS]
        ranks = [
            (
                sum(x.shortfall(counts.matrices) for x in bounds),
                -counts.merit(metric),
                abs(np.log(odds)),
            )
            for counts, odds in zip(count(sample, atoms, len(labels)), _ODDS, strict=True)
        ]
        finalists = [atoms[ranks.index(min(ranks))]]
        if bounds:  # which only thresholds can meet label by label
            pooled = METRICS["micro_f1"]
            finalists.append(thresholds(pooled, bounds, blocks, survey, labels.labels, driver_rows))
    atoms = [*finalists, most_probable(len(labels), fill)]
    _, counted = count_in_bags(blocks, atoms, len(labels))
    totals = [each.total() for each in counted]
    rivals = range(len(finalists) if solver in ("threshold", "smoothed") else len(atoms))
    allowed = [at for at in rivals if not any(x.shortfall(totals[at].matrices) for x in bounds)]
    if not allowed:
        raise none_found(bounds)
    best = max(allowed, key=lambda at: round(totals[at].merit(metric), 12))
    policy = SetPolicy.of(labels, atoms[best])
    counts = counted[best], counted[-1]
    return solver, Evaluation(
        policy, metric, bounds, survey, *counts, is_test=False, seed=goal.seed
    )
