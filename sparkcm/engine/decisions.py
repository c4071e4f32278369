"""A rule as a Column: in plain SQL where that is quick, and else through the rule's own code."""

import numpy as np
import pandas as pd
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from sparkcm.core.atoms import ClassWeights
from sparkcm.core.invalid import SKIP_ADVICE, SOME_ROWS
from sparkcm.core.rule import Rule
from sparkcm.core.score_arrays import SCORE_FAULT, as_columns
from sparkcm.engine.columns import column, quoted, unused_name
from sparkcm.engine.inputs import ScoreInput
from sparkcm.engine.sql import FAILURE_PREFIX, array_of, literal
from sparkcm.engine.unrolled import QUICK_CLASSES, Unrolled, terms

# Up to this many products, even uncompiled SQL is no slower than a Python worker.
_MOST_TERMS = 120


def with_decisions(
    frame: DataFrame, rule: Rule, scores: ScoreInput, draw: Column | None, skip: bool, output: str
) -> DataFrame:
    """Adds `output`: the index of each row's decision; for invalid scores, null or an error."""
    scratch = [unused_name(stem, [*frame.columns, output]) for stem in ("_p", "_u")]
    (p, u), atoms, count = map(quoted, scratch), rule._atoms, len(rule.classes)
    inputs = scores.values, F.lit(0.0) if draw is None else draw
    frame = frame.withColumns(dict(zip(scratch, inputs, strict=True)))
    valid = scores.valid(p) if scores.one_score else f"size({p}) = {count} AND {scores.valid(p)}"

    if isinstance(atoms[0], ClassWeights) and len(atoms) == 1 and count > QUICK_CLASSES:
        decision = F.expr(_zipped(atoms[0], p))
    elif terms(atoms) + len(atoms) <= _MOST_TERMS:
        sql = Unrolled.of(frame, atoms, p, scores.one_score, count, rule._classes.scored)
        frame, valid, scratch = sql.frame, sql.valid, scratch + sql.scratch
        decision = F.expr(_drawn(rule, sql.decisions, u))
    else:
        decision = _in_python(rule, F.expr(f"IF({valid}, {p}, NULL)"), column(scratch[1]))

    message = (
        f"{FAILURE_PREFIX}{SCORE_FAULT} or the scores do not fit {count} classes, "
        f"in {SOME_ROWS} of {scores.where}. {SKIP_ADVICE}"
    )
    otherwise = F.lit(None) if skip else F.raise_error(F.lit(message))
    checked = F.when(F.expr(valid), decision).otherwise(otherwise)
    return frame.withColumn(output, checked).drop(*scratch)


def _drawn(rule: Rule, decisions: list[str], u: str) -> str:
    *firsts, last = decisions
    cuts = map(literal, rule._cuts.tolist())
    cases = (f"WHEN {u} < {cut} THEN {each}" for cut, each in zip(cuts, firsts, strict=True))
    return f"CASE {' '.join(cases)} ELSE {last} END" if firsts else last


def _zipped(atom: ClassWeights, p: str) -> str:
    gains = f"zip_with({p}, {array_of(atom.weights)}, (x, y) -> x * y)"
    if atom.offsets:
        gains = f"zip_with({gains}, {array_of(atom.offsets)}, (x, y) -> x + y)"
    # The lambda gives the gains a name, so that they are worked out once.
    return f"transform(array({gains}), g -> int(array_position(g, array_max(g)) - 1))[0]"


def _in_python(rule: Rule, scores: Column, draws: Column) -> Column:
    def decide(rows: pd.Series, drawn: pd.Series) -> pd.Series:
        decisions, valid = np.zeros(len(rows), dtype=np.int32), rows.notna().to_numpy()
        if valid.any():
            values = rows.to_numpy()[valid]
            matrix = (np.concatenate(values) if values.dtype == object else values).reshape(
                len(values), -1
            )
            chances = drawn.to_numpy()[valid] if rule.randomized else None
            decisions[valid] = rule._decide(as_columns(matrix, rule._classes.scored), chances)
        return pd.Series(decisions)

    return F.pandas_udf(decide, "int")(scores, draws)  # type: ignore[attr-defined]
