"""Splits that depend on the rows and the seed alone, never on the partitioning."""

from dataclasses import dataclass

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from sparkcm.engine.columns import column, field, unused_name
from sparkcm.engine.hashing import uniform
from sparkcm.engine.passes import Passes

# Up to this many rows, each class is split in exact proportion. Beyond, chance does nearly as well.
STRATIFIED_ROWS = 100_000

# A row is common if it has more copies than this, and than this share of all rows.
_COMMON_COPIES, _COMMON_SHARE = 5, 0.001


@dataclass(frozen=True)
class Placing:
    """Gives each row a place in [0, 1); a split is a range of places."""

    inputs: Column  # a hash of the id, or else of the features or scores
    by_id: bool
    label: Column
    weight: Column
    seed: int
    salt: int

    def apply(self, frame: DataFrame, rows: int, passes: Passes, output: str) -> DataFrame:
        """Rows with one id share a place. Equal rows without an id do so unless they are common."""
        if self.by_id:
            return frame.withColumn(output, uniform(self.seed, self.salt, self.inputs))
        key_name = unused_name("_key", [*frame.columns, output])
        frame, key = frame.withColumn(key_name, self.inputs), column(key_name)
        if self._has_common_rows(frame, key, rows, passes):
            copy = F.row_number().over(Window.partitionBy(key).orderBy(self.label, self.weight))
            frame = frame.withColumn(key_name, F.xxhash64(key, copy))
        place = uniform(self.seed, self.salt, key)
        if rows <= STRATIFIED_ROWS:
            of_class = Window.partitionBy(self.label)
            rank = F.rank().over(of_class.orderBy(place))
            place = (rank - 0.5) / F.count("*").over(of_class)
        return frame.withColumn(output, place).drop(key_name)

    def _has_common_rows(self, frame: DataFrame, key: Column, rows: int, passes: Passes) -> bool:
        most_copies = frame.groupBy(key).count().agg(F.max("count"))
        copies = passes.fetch(most_copies, "look for repeated rows")[0][0].as_py() or 0
        return copies > max(_COMMON_COPIES, _COMMON_SHARE * rows)


def id_key(frame: DataFrame, name: str, otherwise: Column) -> Column:
    """Hashed as text, so that an int, a long and a CSV cell agree. A missing id is not an id."""
    text = column(field(frame, name, "id").name).cast("string")
    return F.when(text != "", F.xxhash64(text)).otherwise(otherwise)
