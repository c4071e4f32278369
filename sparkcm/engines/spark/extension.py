"""Kernels that add columns to a user's DataFrame, whose other columns stay in the JVM."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructField, StructType

from sparkcm.engines.spark.compat import with_arrow_column
from sparkcm.engines.spark.sql import for_python
from sparkcm.engines.spark.tasks import for_spark
from sparkcm.engines.spark_types import arrow_schema, spark_schema
from sparkcm.table.columns import OURS
from sparkcm.table.kernels import Kernel, chained, no_rows
from sparkcm.table.types import with_usual_types

_RESULTS = OURS + "results"


@dataclass(frozen=True)
class Extension:
    """It is lazy, and so takes a stream too. Its kernels must keep every row."""

    source: DataFrame
    inputs: tuple[str, ...]  # the user's columns that the kernels read
    kernels: tuple[Kernel, ...] = ()

    def map(self, kernel: Kernel) -> "Extension":
        return replace(self, kernels=(*self.kernels, kernel))

    def through(self, step: Callable[[DataFrame], DataFrame]) -> "Extension":
        """Return the rows after a step that only the JVM can take."""
        return Extension(step(self.frame()), self.inputs)

    def frame(self) -> DataFrame:
        """Return the source, with the columns that the kernels added."""
        read = [f for f in self.source.schema if f.name in self.inputs or f.name.startswith(OURS)]
        names = [each.name for each in read]
        result = chained(self.kernels, no_rows(arrow_schema(StructType(read)))).schema
        added = spark_schema(pa.schema(each for each in result if each.name not in names))
        kind = StructType([StructField(f"c{at}", each.dataType) for at, each in enumerate(added)])
        # In a struct, so that Spark computes them in a projection. Spark 4.3 fails if a UDF sits
        # right on a columnar scan that holds vectors, and `nullif` uses its operand twice.
        inputs = F.struct(*(for_python(each).alias(f"c{at}") for at, each in enumerate(read)))
        spacer = F.call_function("nullif", for_python(read[0]).isNull().cast("int"), F.lit(-1))
        compute = partial(_computed, self.kernels, names, added.names)
        frame = with_arrow_column(self.source, _RESULTS, kind, compute, inputs, spacer)
        columns = {name: F.col(_RESULTS)[f"c{at}"] for at, name in enumerate(added.names)}
        return frame.withColumns(columns).drop(_RESULTS)


def _computed(
    kernels: tuple[Kernel, ...], names: list[str], added: list[str], inputs: pa.Array, _: pa.Array
) -> pa.Array:
    batch = chained(kernels, with_usual_types(inputs.flatten(), names))
    return for_spark([batch[name] for name in added]).to_struct_array()
