"""A rule as a Column: in plain SQL where that is quick, and else through the rule's own code."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from sparkcm.core.atoms import ClassWeights, Lottery
from sparkcm.core.errors import listing
from sparkcm.core.groups import GROUP_FAULT
from sparkcm.core.invalid import SKIP_ADVICE, SOME_ROWS
from sparkcm.core.rule import Rule
from sparkcm.core.score_arrays import SCORE_FAULT, as_columns
from sparkcm.engine.columns import quoted, unused_name
from sparkcm.engine.groups import GroupInput, group_index
from sparkcm.engine.inputs import ScoreInput
from sparkcm.engine.sql import FAILURE_PREFIX, array_of, literal
from sparkcm.engine.unrolled import QUICK_CLASSES, Unrolled, terms

# Up to this many products, even uncompiled SQL is no slower than a Python worker.
_MOST_TERMS = 120


def with_decisions(
    frame: DataFrame,
    rule: Rule,
    scores: ScoreInput,
    draw: Column | None,
    skip: bool,
    output: str,
    group: GroupInput | None = None,
) -> DataFrame:
    """Adds `output`: the index of each row's decision; for an invalid row, null or an error."""
    scratch = [unused_name(stem, [*frame.columns, output]) for stem in ("_p", "_u", "_g")]
    (p, u, g), count = map(quoted, scratch), len(rule.classes)
    atoms = [atom for lottery in rule._lotteries for atom in lottery.atoms]
    index = F.lit(0) if group is None else group_index(group.source.values, group.known)
    inputs = scores.values, F.lit(0.0) if draw is None else draw, index
    frame = frame.withColumns(dict(zip(scratch, inputs, strict=True)))
    valid = scores.valid(p) if scores.one_score else f"size({p}) = {count} AND {scores.valid(p)}"

    if isinstance(atoms[0], ClassWeights) and len(atoms) == 1 and count > QUICK_CLASSES:
        decision = F.expr(_zipped(atoms[0], p))
    elif terms(atoms) + len(atoms) <= _MOST_TERMS:
        sql = Unrolled.of(frame, atoms, p, scores.one_score, count, rule._classes.scored)
        frame, valid, scratch = sql.frame, sql.valid, scratch + sql.scratch
        decisions = iter(sql.decisions)
        drawn = [_drawn(lottery, decisions, u) for lottery in rule._lotteries]
        cases = " ".join(f"WHEN {at} THEN {each}" for at, each in enumerate(drawn))
        decision = F.expr(drawn[0] if group is None else f"CASE {g} {cases} END")
    else:
        usable = f"IF({valid} AND {g} IS NOT NULL, {p}, NULL)"
        decision = _in_python(rule, F.expr(usable), F.expr(u), F.expr(f"coalesce({g}, 0)"))

    def checked(is_valid: str, value: Column, fault: str, where: str) -> Column:
        message = f"{FAILURE_PREFIX}{fault} in {SOME_ROWS} of {where}. {SKIP_ADVICE}"
        otherwise = F.lit(None) if skip else F.raise_error(F.lit(message))
        return F.when(F.expr(is_valid), value).otherwise(otherwise)

    fault = f"{SCORE_FAULT} or the scores do not fit {count} classes,"
    decision = checked(valid, decision, fault, scores.where)
    if group is not None:
        fault = f"{GROUP_FAULT}, or not one that the rule was tuned for ({listing(group.known)}),"
        decision = checked(f"{g} IS NOT NULL", decision, fault, group.source.where)
    return frame.withColumn(output, decision).drop(*scratch)


def _drawn(lottery: Lottery, decisions: Iterator[str], u: str) -> str:
    cases = [f"WHEN {u} < {literal(cut)} THEN {next(decisions)}" for cut in lottery.cuts.tolist()]
    return f"CASE {' '.join(cases)} ELSE {next(decisions)} END" if cases else next(decisions)


def _zipped(atom: ClassWeights, p: str) -> str:
    gains = f"zip_with({p}, {array_of(atom.weights)}, (x, y) -> x * y)"
    if atom.offsets:
        gains = f"zip_with({gains}, {array_of(atom.offsets)}, (x, y) -> x + y)"
    # The lambda gives the gains a name, so that they are worked out once.
    return f"transform(array({gains}), g -> int(array_position(g, array_max(g)) - 1))[0]"


def _in_python(rule: Rule, scores: Column, draws: Column, groups: Column) -> Column:
    def decide(rows: pd.Series, drawn: pd.Series, places: pd.Series) -> pd.Series:
        decisions, valid = np.zeros(len(rows), dtype=np.int32), rows.notna().to_numpy()
        if valid.any():
            values = rows.to_numpy()[valid]
            matrix = (np.concatenate(values) if values.dtype == object else values).reshape(
                len(values), -1
            )
            columns = as_columns(matrix, rule._classes.scored)
            decisions[valid] = rule._decide(
                columns, drawn.to_numpy()[valid], places.to_numpy()[valid]
            )
        return pd.Series(decisions)

    return F.pandas_udf(decide, "int")(scores, draws, groups)  # type: ignore[attr-defined]
