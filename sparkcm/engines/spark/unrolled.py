"""Small rules as columns of a DataFrame, from the atoms' own SQL.

The JVM does not compile a method of over 8,000 bytes, and then runs it ten times as slowly. So
the SQL is kept short: each score is read once, into a column that cannot be null.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcm.core.inputs.score_arrays import MAX_PROBABILITY
from sparkcm.core.labels import Classes
from sparkcm.core.rules.kinds.base import Atom
from sparkcm.core.rules.policy import Policy
from sparkcm.core.rules.sql import SqlWriter
from sparkcm.engines.spark.sql import is_finite
from sparkcm.table.columns import OURS


@dataclass(frozen=True)
class Unrolled:
    """A frame with the columns that some atoms need, and SQL over it."""

    frame: DataFrame
    decisions: list[str]  # the index of each atom's class
    valid: str

    @staticmethod
    def of(
        frame: DataFrame, atoms: Sequence[Atom], p: str, one_score: bool, classes: Classes
    ) -> "Unrolled":
        """Unroll the atoms over column `p`, which holds one score or an array of them."""
        reads, names, valid, count = dict[str, str](), [p], is_finite(p), len(classes)
        if not one_score:
            reads = {f"{OURS}c{j}": f"coalesce(get({p}, {j}), -1D)" for j in range(count)}
            names = list(reads)
            valid = (
                f"size({p}) = {count} AND least({', '.join(names)}) >= 0 "
                f"AND greatest({', '.join(names)}) <= {MAX_PROBABILITY}D"
            )
        shared: dict[str, str] = {}

        def named(expression: str) -> str:
            shared[name := f"{OURS}m{len(shared)}"] = expression
            return name

        writer = SqlWriter.of(Policy.of_atom(classes, atoms[0]), names, "spark")
        terms = replace(writer.terms(list(map(str, range(count)))), named=named)
        decisions = [atom.to_sql(terms) for atom in atoms]
        for stage in filter(None, (reads, shared)):
            frame = frame.withColumns({name: F.expr(sql) for name, sql in stage.items()})
        return Unrolled(frame, decisions, valid)
