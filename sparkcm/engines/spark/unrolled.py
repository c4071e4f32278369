"""Small atoms as plain SQL. The arithmetic is that of `core.rules.atoms`, step for step.

The JVM does not compile a method of over 8,000 bytes, and then runs it ten times as slowly. So
the SQL is kept short: each score is read once, into a column that cannot be null.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcm.core.rules.atoms import Atom, ClassWeights, LossMatrix, Threshold
from sparkcm.core.scores.matrix import MAX_PROBABILITY
from sparkcm.engines.spark.sql import is_finite, literal
from sparkcm.table.columns import OURS

# Within these, the generated code is still compiled.
QUICK_CLASSES, QUICK_TERMS = 16, 40


def are_plain(atoms: Sequence[Atom]) -> bool:
    return all(isinstance(atom, Threshold | ClassWeights | LossMatrix) for atom in atoms)


def terms(atoms: Sequence[Atom]) -> int:
    """How many products the atoms take for a row."""
    matrices = sum(len(atom.loss) ** 2 for atom in atoms if isinstance(atom, LossMatrix))
    return matrices + sum(len(atom.weights) for atom in atoms if isinstance(atom, ClassWeights))


@dataclass(frozen=True)
class Unrolled:
    frame: DataFrame
    decisions: list[str]  # SQL, one for each atom
    valid: str

    @staticmethod
    def of(
        frame: DataFrame, atoms: Sequence[Atom], p: str, one_score: bool, classes: int, scored: int
    ) -> "Unrolled":
        reads: dict[str, str] = {}
        if one_score:
            cells, valid = [f"(1 - {p})", p][:: 1 if scored else -1], is_finite(p)
        else:
            reads = {f"{OURS}c{j}": f"coalesce(get({p}, {j}), -1D)" for j in range(classes)}
            cells = list(reads)
            valid = (
                f"size({p}) = {classes} AND least({', '.join(cells)}) >= 0 "
                f"AND greatest({', '.join(cells)}) <= {MAX_PROBABILITY}D"
            )
        tops, decisions = {}, []
        for index, atom in enumerate(atoms):
            if isinstance(atom, Threshold):
                reached = f"{cells[atom.scored]} >= {literal(atom.value)}"
                decisions.append(f"IF({reached}, {atom.scored}, {1 - atom.scored})")
                continue
            assert isinstance(atom, ClassWeights | LossMatrix)
            gains, top = _gains(atom, cells), f"{OURS}m{index}"
            tops[top] = f"greatest({', '.join(gains)})"
            cases = " ".join(f"WHEN {gain} THEN {j}" for j, gain in enumerate(gains[:-1]))
            decisions.append(f"CASE {top} {cases} ELSE {classes - 1} END")
        for stage in filter(None, (reads, tops)):
            frame = frame.withColumns({name: F.expr(sql) for name, sql in stage.items()})
        return Unrolled(frame, decisions, valid)


def _gains(atom: ClassWeights | LossMatrix, cells: list[str]) -> list[str]:
    def products(factors: Sequence[float]) -> list[str]:
        return [f"{cell} * {literal(x)}" for cell, x in zip(cells, factors, strict=True)]

    if isinstance(atom, LossMatrix):
        return [f"-({' + '.join(products(losses))})" for losses in atom.loss.T.tolist()]
    gains = products(atom.weights)
    for index, offset in enumerate(atom.offsets):
        gains[index] += f" + {literal(offset)}"
    return gains
