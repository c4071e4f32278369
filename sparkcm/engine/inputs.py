"""A user's label, score and weight columns, checked and brought to one type each."""

from dataclasses import dataclass

from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkcm.core.errors import DataError, counted, listing
from sparkcm.core.labels import Classes, Label
from sparkcm.core.score_arrays import MAX_PROBABILITY
from sparkcm.engine.columns import column, field, quoted
from sparkcm.engine.sql import is_finite

VALID_WEIGHT = f"w >= 0 AND {is_finite('w')}"


@dataclass(frozen=True)
class LabelInput:
    """A column of labels, predictions or groups."""

    source: T.StructField
    plain_type: str  # boolean, bigint, double or string

    @staticmethod
    def of(frame: DataFrame, name: str, role: str = "label") -> "LabelInput":
        source = field(frame, name, role)
        kind = source.dataType
        if isinstance(kind, T.IntegralType) or (isinstance(kind, T.DecimalType) and not kind.scale):
            return LabelInput(source, "bigint")
        if isinstance(kind, T.NumericType | T.NullType):
            return LabelInput(source, "double")
        if isinstance(kind, T.BooleanType):
            return LabelInput(source, "boolean")
        if isinstance(kind, T.StringType | T.CharType | T.VarcharType):
            return LabelInput(source, "string")
        raise DataError(
            f"The {role} column '{name}' is of type {kind.simpleString()}. "
            "It must hold numbers, strings or booleans."
        )

    @property
    def where(self) -> str:
        return f"column '{self.source.name}'"

    @property
    def values(self) -> Column:
        """Null where the label is missing or not finite."""
        value = f"CAST({quoted(self.source.name)} AS {self.plain_type})"
        if self.plain_type == "double":
            value = f"IF({is_finite(value)}, {value} + 0.0D, NULL)"  # + 0 turns −0 into 0
        return F.expr(value)

    @property
    def indexed(self) -> Classes | None:
        """The classes that ML metadata lists, as after `StringIndexer`."""
        attribute = (self.source.metadata or {}).get("ml_attr", {})
        names = attribute.get("vals")
        count = len(names) if names else attribute.get("num_vals")
        if not count or self.plain_type not in ("double", "bigint"):
            return None
        kind = float if self.plain_type == "double" else int
        labels: tuple[Label, ...] = tuple(map(kind, range(count)))
        return Classes(labels, tuple(names) if names else None)


@dataclass(frozen=True)
class ScoreInput:
    """Scores in any layout, as one double or as an array of doubles, for a column named `p`."""

    names: tuple[str, ...]
    values: Column
    one_score: bool

    @staticmethod
    def of(frame: DataFrame, names: list[str]) -> "ScoreInput":
        if len(names) > 1:
            cells = ", ".join(_number(frame, name, "probability") for name in names)
            return ScoreInput(tuple(names), F.expr(f"array({cells})"), one_score=False)
        (name,) = names
        kind, source = field(frame, name, "probability").dataType, column(name)
        if isinstance(kind, VectorUDT):
            values = F.when(source.isNotNull(), vector_to_array(source))
        elif isinstance(kind, T.ArrayType) and isinstance(kind.elementType, T.NumericType):
            values = source.cast("array<double>")
        else:
            return ScoreInput((name,), F.expr(_number(frame, name, "probability")), one_score=True)
        return ScoreInput((name,), values, one_score=False)

    @property
    def where(self) -> str:
        return f"column{'s' * (len(self.names) > 1)} {listing(repr(name) for name in self.names)}"

    def require_width(self, classes: int) -> None:
        """Refuse what the schema alone shows not to fit a rule for so many classes."""
        if (self.one_score and classes != 2) or len(self.names) not in (1, classes):
            raise self.misfit(len(self.names), classes)

    def misfit(self, width: int, classes: int) -> DataError:
        return DataError(
            f"The rule is for {classes} classes, but there are {counted(width, 'score')} a row in "
            f"{self.where}. Give one probability for each class."
        )

    def valid(self, p: str = "p") -> str:
        """SQL that is true for valid scores, and false or null for others."""
        if self.one_score:
            return is_finite(p)
        # `array_contains` gives null if an element is null; `array_max` gives NaN if one is NaN.
        return (
            f"array_min({p}) >= 0 AND array_max({p}) <= {MAX_PROBABILITY}D "
            f"AND NOT array_contains({p}, -1D)"
        )


def weight_values(frame: DataFrame, name: str | None) -> Column:
    return F.lit(1.0) if name is None else F.expr(_number(frame, name, "weight"))


def _number(frame: DataFrame, name: str, role: str) -> str:
    kind = field(frame, name, role).dataType
    if not isinstance(kind, T.NumericType | T.NullType):
        raise DataError(
            f"The {role} column '{name}' is of type {kind.simpleString()}. Cast it to a number."
        )
    return f"double({quoted(name)})"
