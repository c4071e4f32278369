"""How a table's columns become a stage's inputs. It is settled in training, and saved."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StringType

from sparkcm.core.errors import DataError
from sparkcm.core.notices import Notice
from sparkcm.engine.columns import field, quoted, unused_name
from sparkcm.io import cells
from sparkcm.io.features import Encoder
from sparkcm.io.inference import is_vector
from sparkcm.io.tables import Table
from sparkcm.io.values import LabelType, with_numbers


@dataclass(frozen=True)
class Intake:
    """There is either an `encoder` of features, or there are columns of `scores`."""

    label: LabelType
    weight: str | None
    decimal: str
    encoder: Encoder | None = None
    scores: tuple[str, ...] = ()
    group: LabelType | None = None
    is_packed: bool = False  # the scores are one column of vectors or arrays

    def with_scores(self, frame: DataFrame, names: Sequence[str]) -> "Intake":
        is_packed = is_vector(field(frame, names[0], "score").dataType)
        return replace(self, scores=tuple(names), is_packed=is_packed)

    def table_of(self, frame: DataFrame) -> Table:
        """A bare frame's strings are taken as the cells of a CSV file like the training file."""
        return Table(frame, decimal=self.decimal)

    def labelled(self, table: Table) -> Table:
        """The table with its label, its group and its weight typed."""
        for each in filter(None, (self.label, self.group)):
            table = replace(table, frame=each.apply(table))
        if self.weight is None:
            return table
        return replace(table, frame=with_numbers(table, [self.weight], "weight"))

    def inputs(self, table: Table, avoid: str = "") -> tuple[DataFrame, list[str]]:
        """The frame with the features or the scores in columns of their own, and their names."""
        frame = table.frame
        if self.encoder is not None:
            name = unused_name("features", [*frame.columns, avoid])
            return self.encoder.transform(table, name), [name]
        names = []
        added: dict[str, Column] = {}
        for source in (field(frame, name, "score") for name in self.scores):
            name = source.name
            if isinstance(source.dataType, StringType):
                name = unused_name(name, [*frame.columns, *added, avoid])
                added[name] = F.expr(cells.number(quoted(source.name), table.decimal))
            names.append(name)
        return frame.withColumns(added), names

    def check(self, table: Table) -> list[Notice]:
        """One pass over text, for cells that `inputs` would take as empty without a word."""
        if self.encoder is not None:
            return self.encoder.check(table)
        with_numbers(table, self.scores, "score")
        return []

    def to_dict(self) -> dict[str, Any]:
        return {
            "label": self.label.to_dict(),
            "weight": self.weight,
            "decimal": self.decimal,
            "encoder": self.encoder and self.encoder.to_dict(),
            "scores": list(self.scores),
            "group": self.group and self.group.to_dict(),
            "is_packed": self.is_packed,
        }

    @staticmethod
    def from_dict(saved: dict[str, Any]) -> "Intake":
        return Intake(
            LabelType.from_dict(saved["label"]),
            saved["weight"],
            saved["decimal"],
            saved["encoder"] and Encoder.from_dict(saved["encoder"]),
            tuple(saved["scores"]),
            LabelType.from_dict(saved["group"], "group") if saved.get("group") else None,
            bool(saved.get("is_packed")),
        )


def input_columns(
    frame: DataFrame, named: Sequence[str] | None, role: str, others: Iterable[str | None] = ()
) -> list[str]:
    """The columns that were named for this role; failing that, all but the `others`."""
    if named:
        return [field(frame, name, role).name for name in named]
    left_out = {field(frame, name, "ignored").name for name in others if name}
    if not (names := [name for name in frame.columns if name not in left_out]):
        raise DataError("No column is left to serve as a feature. Add some, or ignore fewer.")
    return names
