"""A rule as a Column. Its arithmetic is that of `core.atoms`, step for step."""

import numpy as np
import pandas as pd
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from sparkcm.core.atoms import Atom, ClassWeights, Threshold
from sparkcm.core.invalid import SKIP_ADVICE
from sparkcm.core.rule import Rule
from sparkcm.core.score_arrays import SCORE_FAULT, as_columns
from sparkcm.engine.columns import column, quoted, unused_name
from sparkcm.engine.inputs import ScoreInput
from sparkcm.engine.sql import FAILURE_PREFIX, array_of, literal

# Past this many products, generated code is too long for the JVM to compile.
_MOST_TERMS = 120


def with_decisions(
    frame: DataFrame, rule: Rule, scores: ScoreInput, draw: Column | None, skip: bool, output: str
) -> DataFrame:
    """Adds `output`: the index of each row's decision; for invalid scores, null or an error."""
    p_name, u_name = (unused_name(stem, [*frame.columns, output]) for stem in ("_p", "_u"))
    p, u, count = quoted(p_name), quoted(u_name), len(rule.classes)
    frame = frame.withColumns({p_name: scores.values, u_name: F.lit(0.0) if draw is None else draw})
    valid = scores.valid(p) if scores.one_score else f"size({p}) = {count} AND {scores.valid(p)}"

    if scores.one_score:
        cells = [f"(1 - {p})", p][:: 1 if rule._classes.scored else -1]
    else:
        cells = [f"{p}[{index}]" for index in range(count)]
    atom, *others = rule._atoms
    if sum(_terms(each, count) for each in rule._atoms) <= _MOST_TERMS:
        decision = F.expr(_drawn(rule, cells, u))
    elif isinstance(atom, ClassWeights) and not others:
        decision = F.expr(_zipped(atom, p))
    else:
        decision = _in_python(rule, F.expr(f"IF({valid}, {p}, NULL)"), column(u_name))

    message = (
        f"{FAILURE_PREFIX}{SCORE_FAULT} or the scores do not fit {count} classes, in some rows of "
        f"{scores.where}. {SKIP_ADVICE}"
    )
    otherwise = F.lit(None) if skip else F.raise_error(F.lit(message))
    checked = F.when(F.expr(valid), decision).otherwise(otherwise)
    return frame.withColumn(output, checked).drop(p_name, u_name)


def _terms(atom: Atom, count: int) -> int:
    return (
        1 if isinstance(atom, Threshold) else count if isinstance(atom, ClassWeights) else count**2
    )


def _drawn(rule: Rule, cells: list[str], u: str) -> str:
    *firsts, last = (_unrolled(atom, cells) for atom in rule._atoms)
    cases = (
        f"WHEN {u} < {literal(c)} THEN {a}"
        for c, a in zip(rule._cuts.tolist(), firsts, strict=True)
    )
    return f"CASE {' '.join(cases)} ELSE {last} END" if firsts else last


def _unrolled(atom: Atom, cells: list[str]) -> str:
    if isinstance(atom, Threshold):
        return (
            f"IF({cells[atom.scored]} >= {literal(atom.value)}, {atom.scored}, {1 - atom.scored})"
        )
    if isinstance(atom, ClassWeights):
        gains = [f"{cell} * {literal(w)}" for cell, w in zip(cells, atom.weights, strict=True)]
        for index, offset in enumerate(atom.offsets):
            gains[index] += f" + {literal(offset)}"
    else:
        gains = [
            "-("
            + " + ".join(f"{cell} * {literal(x)}" for cell, x in zip(cells, losses, strict=True))
            + ")"
            for losses in zip(*atom.loss, strict=True)
        ]
    listed = ", ".join(gains)
    return f"int(array_position(array({listed}), greatest({listed})) - 1)"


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
