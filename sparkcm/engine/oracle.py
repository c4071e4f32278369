"""The oracle on Spark: a pandas UDF sums a statistic over each partition."""

from functools import partial

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcm.core.arrays import Floats
from sparkcm.core.blocks import Block, Statistic
from sparkcm.engine import kernels
from sparkcm.engine.passes import Passes, changed_input


class SparkOracle:
    """Over valid rows with columns `y`, `p` and perhaps `w`.

    Packing the rows into cached blocks costs about two plain passes, and makes each later one
    several times as quick. So it happens after `plain_passes` have shown that more are wanted.
    """

    is_remote = True

    def __init__(
        self,
        rows: DataFrame,
        layout: kernels.Layout,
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

    def total(self, statistic: Statistic, purpose: str) -> Floats:
        # The partitions are summed on the cluster, so the driver gets each cell once.
        sums = self._by_partition(statistic).groupBy("cell").agg(F.sum("value").alias("value"))
        table = self._passes.fetch(sums, purpose)
        count = self._layout.classes
        shape = statistic(Block(np.ones((1, count)), np.zeros(1, int), np.ones(1))).shape
        cells = np.zeros(count + int(np.prod(shape)))
        cells[np.asarray(table["cell"])] = table["value"]
        if not np.allclose(cells[:count], self._class_weights, rtol=1e-10, atol=0):
            raise changed_input()
        return cells[count:].reshape(shape)

    def _by_partition(self, statistic: Statistic) -> DataFrame:
        if self._plain_passes_left == 0:
            packed = self._rows.mapInArrow(partial(kernels.pack, self._layout), kernels.PACKED)
            self._packed = self._passes.cache(packed)
        self._plain_passes_left -= 1
        if self._packed is not None:
            return self._packed.mapInPandas(partial(kernels.sum_packed, statistic), kernels.SUMS)
        count = partial(kernels.sum_rows, self._layout, statistic)
        return self._rows.mapInArrow(count, kernels.SUMS)
