"""The oracle on Spark: a pandas UDF sums a statistic over each partition."""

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
from sparkcm.engines.spark import counting
from sparkcm.engines.spark.passes import Passes, changed_input
from sparkcm.engines.spark.unrolled import QUICK_CLASSES, QUICK_PRODUCTS, Unrolled

_REDUCERS = 4


class SparkOracle:
    """The oracle of valid rows with columns `y`, `p` and perhaps `w`, `g`, `i`, `x`, `a`, `b`.

    Packing the rows into cached blocks costs more than a plain pass, and makes each later one
    about three times as quick. So it happens after `plain_passes` have shown that more are wanted.
    """

    is_remote = True

    def __init__(
        self,
        rows: DataFrame,
        layout: counting.Layout,
        class_weights: Floats,
        passes: Passes,
        plain_passes: int,
    ) -> None:
        self._rows = rows
        self._layout = layout
        self._class_weights = class_weights
        self._passes = passes
        self._plain_passes_left = plain_passes
        self._packed: DataFrame | None = None

    def count(self, atoms: Sequence[Atom]) -> Floats:
        purpose, classes = f"count {counted(len(atoms), 'rule')}", self._layout.classes
        products = max(sum(atom.products for atom in atoms), 4 * len(atoms))
        if classes > QUICK_CLASSES or products > QUICK_PRODUCTS or self._plain_passes_left <= 0:
            return self.total(partial(confusions, atoms), purpose)
        # Handing the rows to Python would take longer than the counting itself.
        table = self._passes.fetch(self._counted_in_sql(atoms), purpose)
        counts = tally(table["cell"], table["value"], len(atoms) * classes**2)
        counts = counts.reshape(-1, classes, classes)
        self._check(counts[0].sum(axis=1))
        return counts

    def total(self, statistic: Statistic, purpose: str) -> Floats:
        # The partitions are summed on the cluster, so the driver gets each cell once.
        cells = self._by_partition(statistic).repartition(_REDUCERS, "cell")
        table = self._passes.fetch(_summed(cells), purpose)
        classes = self._layout.classes
        shape = statistic(Block.example(classes, self._layout.amounts)).shape
        sums = tally(table["cell"], table["value"], classes + int(np.prod(shape)))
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
        cells = (f"({k * classes} + y) * {classes} + d{k}" for k in range(len(atoms)))
        return _summed(
            joint.coalesce(1).selectExpr(f"explode(array({', '.join(cells)})) AS cell", "value")
        )

    def _by_partition(self, statistic: Statistic) -> DataFrame:
        if self._plain_passes_left == 0:
            packed = self._rows.mapInArrow(partial(counting.pack, self._layout), counting.PACKED)
            self._packed = self._passes.cache(packed)
        self._plain_passes_left -= 1
        if self._packed is not None:
            return self._packed.mapInPandas(
                partial(counting.sum_packed, self._layout, statistic), counting.SUMS
            )
        count = partial(counting.sum_rows, self._layout, statistic)
        return self._rows.mapInArrow(count, counting.SUMS)


def _summed(cells: DataFrame) -> DataFrame:
    return cells.groupBy("cell").agg(F.sum("value").alias("value"))
