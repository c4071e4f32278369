"""The oracle on Spark: a pandas UDF sums a statistic over each partition's cached blocks."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcm.core.arrays import Floats, tally
from sparkcm.core.errors import counted
from sparkcm.core.labels import Classes
from sparkcm.core.rules.kinds.base import Atom
from sparkcm.core.scores.blocks import Block, Statistic, confusions
from sparkcm.engines.spark import counting, tasks, tree
from sparkcm.engines.spark.packed_cache import PackedCache, spaced
from sparkcm.engines.spark.passes import Passes, changed_input
from sparkcm.engines.spark.unrolled import Unrolled

# Within these, Spark still compiles the rules' SQL. Packing costs about three such passes.
SQL_CLASSES, _SQL_PRODUCTS, _SQL_PASSES = 16, 40, 3


class SparkOracle:
    """The oracle of valid rows with columns `y`, `p` and perhaps `w`, `g`, `i`, `x`, `a`, `b`.

    The rows are packed once. Until then, a few small rules are counted in SQL.
    """

    is_remote = True

    def __init__(
        self, rows: DataFrame, layout: counting.Layout, class_weights: Floats, passes: Passes
    ) -> None:
        self._rows = rows
        self._layout = layout
        self._class_weights = class_weights
        self._passes = passes
        self._sql_passes_left = _SQL_PASSES if layout.classes <= SQL_CLASSES else 0
        self._packed: PackedCache | None = None

    def count(self, atoms: Sequence[Atom]) -> Floats:
        purpose, classes = f"count {counted(len(atoms), 'rule')}", self._layout.classes
        products = max(sum(atom.products for atom in atoms), 4 * len(atoms))
        if self._packed or products > _SQL_PRODUCTS or not self._sql_passes_left:
            return self.total(partial(confusions, atoms), purpose)
        self._sql_passes_left -= 1
        table = self._passes.fetch(self._counted_in_sql(atoms), purpose)
        counts = tally(table["cell"], table["value"], len(atoms) * classes**2)
        counts = counts.reshape(-1, classes, classes)
        self._check(counts[0].sum(axis=1))
        return counts

    def total(self, statistic: Statistic, purpose: str) -> Floats:
        layout, classes = self._layout, self._layout.classes
        if self._packed is None:
            cells = self._rows.mapInArrow(partial(counting.pack, layout), tasks.PACKED)
            self._packed = PackedCache.of(cells, self._passes)
        shape = statistic(Block.example(classes, layout.amounts)).shape
        size, udf = classes + int(np.prod(shape)), partial(counting.sum_packed, layout, statistic)
        by_task = spaced(self._packed.cells, "cell").mapInPandas(udf, tree.PIECES)
        add = partial(counting.added, size)
        few = tree.narrowed(by_task, self._packed.tasks, add, most=tree.FAN_IN)
        pieces = self._passes.fetch(few, purpose).to_batches()
        sums = counting.dense(size, tree.merged_values(pieces, add))
        self._check(sums[:classes])
        return sums[classes:].reshape(shape)

    def _check(self, class_weights: Floats) -> None:
        if not np.allclose(class_weights, self._class_weights, rtol=1e-9, atol=0):
            raise changed_input()

    def _counted_in_sql(self, atoms: Sequence[Atom]) -> DataFrame:
        rows, classes = self._rows, self._layout.classes
        one_score = dict(rows.dtypes)["p"] == "double"
        indices = Classes(
            tuple(range(classes)), positive=self._layout.scored if classes == 2 else None
        )
        sql = Unrolled.of(rows, atoms, "p", one_score, indices)
        keys = [F.expr(f"{each} AS d{index}") for index, each in enumerate(sql.decisions)]
        weight = F.sum("w") if "w" in rows.columns else F.count("*")
        joint = sql.frame.groupBy("y", *keys).agg(weight.cast("double").alias("value"))
        cells = ", ".join(f"({k * classes} + y) * {classes} + d{k}" for k in range(len(atoms)))
        apart = joint.selectExpr(f"explode(array({cells})) AS cell", "value")
        return apart.groupBy("cell").agg(F.sum("value").alias("value"))
