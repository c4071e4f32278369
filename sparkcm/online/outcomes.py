"""A stream's running counts, in the form of `Learned.outcomes`."""

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcm.core.arrays import Floats, tally
from sparkcm.core.rules.atoms import Mixture, most_probable
from sparkcm.core.rules.rule import Rule
from sparkcm.engine.decisions import with_decisions
from sparkcm.engine.inputs import ScoreInput
from sparkcm.engine.passes import Passes
from sparkcm.learners.online import as_scorer
from sparkcm.online.state import Learned


def with_batch(now: Learned, before: Learned, rows: DataFrame, passes: Passes) -> Floats:
    """Add rows with columns `y`, `w`, and `x` or `p`, as the state `before` decides them."""
    if before.coefficients is not None:
        rows = as_scorer(before.coefficients).score(rows, F.col("x"), "p")
    scores, old, new = ScoreInput.of(rows, ["p"]), before.classes, now.classes.labels
    usual = Rule(old, (Mixture((most_probable(len(old)),)),))
    for rule, name in ((before.rule, "decided"), (usual, "usual")):
        rows = with_decisions(rows, rule, scores, None, False, name)
    sums = map(F.expr, ("count(1)", "sum(w)", "sum(w * w)"))
    table = passes.fetch(
        rows.groupBy("y", "decided", "usual", F.col("w") > 0).agg(*sums), "count the decisions"
    )
    added = np.column_stack([np.asarray(table[at], float) for at in (0, 1, 2, 4, 5, 6)])

    # A stand-in has become the first of the classes that arrived.
    arrivals = [label for label in new if label not in old.labels]
    moves = np.array([new.index(label if label in new else arrivals[0]) for label in old.labels])
    added[:, 1:3] = moves[added[:, 1:3].astype(int)]
    cells = np.vstack([now.outcomes, added])
    # Rows of no weight stay apart, so that they count in no class's figures.
    keys, places = np.unique(np.c_[cells[:, :3], cells[:, 4] > 0], axis=0, return_inverse=True)
    return np.column_stack([keys[:, :3], *(tally(places.ravel(), each) for each in cells[:, 3:].T)])
