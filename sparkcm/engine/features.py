"""A user's column of features, checked and brought to an ML vector."""

from dataclasses import dataclass

from pyspark.ml.functions import array_to_vector
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, NumericType

from sparkcm.core.errors import DataError
from sparkcm.engine.columns import column, field
from sparkcm.engine.sql import is_finite

FEATURE_FAULT = "The features are missing, NaN or infinite"


@dataclass(frozen=True)
class FeatureInput:
    name: str
    vectors: Column

    @staticmethod
    def of(frame: DataFrame, name: str) -> "FeatureInput":
        kind, source = field(frame, name, "features").dataType, column(name)
        if isinstance(kind, VectorUDT):
            return FeatureInput(name, source)
        if isinstance(kind, ArrayType) and isinstance(kind.elementType, NumericType):
            whole = ~F.exists(source, lambda value: value.isNull())
            return FeatureInput(name, F.when(whole, array_to_vector(source.cast("array<double>"))))
        raise DataError(
            f"The features column '{name}' is of type {kind.simpleString()}. It must be an ML "
            "vector or an array of numbers; VectorAssembler makes one from several columns."
        )

    @property
    def where(self) -> str:
        return f"column '{self.name}'"


# SQL on `unwrap_udt(vector)`, a struct of type, size, indices and values.


def vector_width(parts: str) -> str:
    return f"IF({parts}.type = 0, {parts}.size, size({parts}.values))"


def valid_vector(parts: str) -> str:
    ends = (is_finite(f"{end}({parts}.values)") for end in ("array_min", "array_max"))
    return f"{parts} IS NOT NULL AND (size({parts}.values) = 0 OR {' AND '.join(ends)})"
