"""Raw columns as one feature vector, computed in the JVM."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from itertools import groupby
from typing import Any

from pyspark.ml.feature import CountVectorizerModel, VectorAssembler, VectorSizeHint
from pyspark.ml.functions import array_to_vector
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, BooleanType, DataType, NumericType, StructField

from sparkcm.core.errors import DataError, listing
from sparkcm.core.notices import Notice
from sparkcm.engine import columns
from sparkcm.engine.columns import quoted, unused_name
from sparkcm.engine.sql import literal
from sparkcm.io import cells, inference, survey
from sparkcm.io.inference import Feature
from sparkcm.io.tables import Table

MAX_JOINED_SIZE = 100_000  # VectorAssembler names every entry in the frame's metadata


@dataclass(frozen=True)
class Encoder:
    """The features that were learned from the training rows.

    The vector holds the numbers, the dates' years, the one-hot entries, and then any vectors.
    """

    features: tuple[Feature, ...]
    notices: tuple[Notice, ...] = field(default=(), compare=False)

    @classmethod
    def fit(
        cls,
        table: Table,
        columns: Sequence[str],
        *,
        chosen: bool = False,
        may_vary: bool = False,
    ) -> "Encoder":
        """Learn from these columns. If the user has `chosen` them, no number is taken for an id."""
        fields = _fields(table.frame, columns)
        features, notices = inference.infer(table.frame, fields, table.decimal, chosen, may_vary)
        if not features:
            reasons = "".join(f" {notice.message}" for notice in notices)
            raise DataError(f"No column can serve as a feature.{reasons} Add columns that vary.")
        if len(features) > 1:
            features = [_sized(table.frame, f) if f.kind == "vector" else f for f in features]
        return cls(tuple(features), tuple(notices))

    @property
    def columns(self) -> list[str]:
        return [feature.column for feature in self.features]

    def layout(self) -> list[tuple[str, object]]:
        """A name for each entry of the vector; none, if that is one column's own."""
        if self.features[0].kind == "vector" and len(self.features) == 1:
            return []
        names: list[tuple[str, object]] = [
            (f.column, None) for f in self._of("number") + self._of("date")
        ]
        names += [(f.column, category) for f in self._of("category") for category in f.categories]
        names += [(f.column, at) for f in self._of("date") for at in range(12 + 7 + 24 * f.timed)]
        return names + [(f.column, at) for f in self._of("vector") for at in range(f.size or 0)]

    def transform(self, table: Table, output_col: str) -> DataFrame:
        """The rows, whether typed or as text, with one more column."""
        frame, types = table.frame, self._types(table.frame)
        parts: list[tuple[Column, int | None]] = []
        if dense := self._numbers(types, table.decimal):
            size = len(self._of("number", "date"))
            parts.append((array_to_vector(F.expr(f"concat({', '.join(dense)})")), size))
        parts += [(_vector(f.column, types[f.column]), f.size) for f in self._of("vector")]
        tokens, vocabulary = self._tokens(types)
        if len(parts) == 1 and not tokens:
            return frame.withColumn(output_col, parts[0][0])

        stem = unused_name("sparkcm_part", [name.rstrip("0123456789") for name in frame.columns])
        names = [f"{stem}{index}" for index in range(len(parts) + 3)]
        tokens_col, hot_col, joined_col, *inputs = names
        for name, (vector, width) in zip(inputs, parts, strict=True):
            frame = frame.withColumn(name, vector.alias(name, metadata={}))
            frame = VectorSizeHint(inputCol=name, size=width).transform(frame)
        if tokens:
            frame = frame.withColumn(tokens_col, F.expr(f"concat({', '.join(tokens)})"))
            one_hot = CountVectorizerModel.from_vocabulary(vocabulary, tokens_col, hot_col)
            frame = one_hot.transform(frame)
            inputs.insert(1 if dense else 0, hot_col)
        frame = VectorAssembler(inputCols=inputs, outputCol=joined_col).transform(frame)
        # The assembler's metadata would make trees treat entries by their names and kinds.
        joined = F.col(joined_col).alias(output_col, metadata={})
        return frame.withColumn(output_col, joined).drop(*names)

    def check(self, table: Table) -> list[Notice]:
        """What `transform` would silently take as empty or unseen in new rows."""
        return [*self._strays(table), *self._strangers(table)]

    def _strangers(self, table: Table) -> list[Notice]:
        """Columns in which most cells are categories that training never saw."""
        features, types = self._of("category"), self._types(table.frame)
        texts = [_spelled(feature, types[feature.column]) for feature in features]
        shares = survey.unseen_shares(table.frame, texts, [each.categories for each in features])
        return [
            Notice(
                "unseen_categories",
                f"In {share:.0%} of the rows, column '{feature.column}' has a category that is not "
                f"a feature, such as {example!r}. Spell them as in the training file.",
            )
            for feature, (share, example) in zip(features, shares, strict=True)
            if share > 0.5
        ]

    def _strays(self, table: Table) -> list[Notice]:
        features = self._of("number", "date")
        fields = _fields(table.frame, [feature.column for feature in features])
        tallies = survey.count_cells(table.frame, fields, table.decimal)
        strays = {
            name: (feature, count)
            for feature, (name, tally) in zip(features, tallies.items(), strict=True)
            if (count := inference.unreadable(feature, tally))
        }
        words = survey.vocabularies(table.frame, list(strays), table.decimal, most=1)
        for name, (feature, count) in strays.items():
            if count > max(tallies[name].filled / 2, 1):
                raise DataError(
                    f"Column '{name}' held {feature.kind}s in training, but most of its cells here "
                    f"are like {words[name].word or words[name].commonest[0]!r}. "
                    "Write them as in the training file."
                )
        notices = [inference.stray_notice(*each, words[name].word) for name, each in strays.items()]
        if empty := [name for name, t in tallies.items() if t.kinds.total() > 1 and not t.filled]:
            message = (
                f"No row has a value in {listing(map(repr, empty))}; all get the training mean."
            )
            notices.append(Notice("empty_column", message))
        return notices

    def to_dict(self) -> dict[str, Any]:
        features = [asdict(f) | {"categories": list(f.categories)} for f in self.features]
        return {"features": features}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Encoder":
        features = [Feature(**f | {"categories": tuple(f["categories"])}) for f in data["features"]]
        return cls(tuple(features))

    def _of(self, *kinds: str) -> list[Feature]:
        return [feature for feature in self.features if feature.kind in kinds]

    def _types(self, frame: DataFrame) -> dict[str, DataType]:
        types = {}
        for feature, found in zip(self.features, _fields(frame, self.columns), strict=True):
            fits = inference.is_vector if feature.kind == "vector" else inference.is_scalar
            if not fits(found.dataType) and found.dataType.typeName() != "void":
                raise DataError(
                    f"Column '{found.name}' held a {feature.kind} in training, but is of type "
                    f"{found.dataType.simpleString()} here. Pass rows like the training rows."
                )
            types[feature.column] = found.dataType
        return types

    def _numbers(self, types: dict[str, DataType], decimal: str) -> list[str]:
        """SQL for arrays of doubles. One lambda serves many columns, so the plan stays small."""
        arrays = []
        for is_typed, group in groupby(
            self._of("number"), lambda feature: isinstance(types[feature.column], NumericType)
        ):
            run = list(group)
            values = ", ".join(_cast(f, "DOUBLE" if is_typed else "STRING") for f in run)
            fills = ", ".join(f"{feature.fill!r}D" for feature in run)
            numbers = f"array({values})"
            if not is_typed:
                numbers = f"transform({numbers}, cell -> {cells.quantity('cell', decimal)})"
            filled = "(x, fill) -> IF(abs(x) < double('inf'), x, fill)"
            arrays.append(f"zip_with({numbers}, array({fills}), {filled})")
        for feature in self._of("date"):
            year = f"year({cells.date(_cast(feature, 'STRING'), feature.order)})"
            arrays.append(f"array(coalesce({year}, {feature.fill!r}D))")
        return arrays

    def _tokens(self, types: dict[str, DataType]) -> tuple[list[str], list[str]]:
        """SQL for arrays of tokens such as '3:red', and the tokens that have an entry."""
        arrays, vocabulary = [], []
        if categories := self._of("category"):
            texts = ", ".join(_spelled(feature, types[feature.column]) for feature in categories)
            token = f"concat(at, ':', {survey.category('cell')})"
            arrays.append(f"transform(array({texts}), (cell, at) -> {token})")
            vocabulary += [f"{at}:{c}" for at, f in enumerate(categories) for c in f.categories]
        for at, feature in enumerate(self._of("date")):
            text = _cast(feature, "STRING")
            units = {"month": ("month(day)", range(1, 13)), "weekday": ("weekday(day)", range(7))}
            if feature.timed:
                units["hour"] = (cells.hour(text), range(24))
            each = ", ".join(f"concat_ws(':', '{u}{at}', {sql})" for u, (sql, _) in units.items())
            day = cells.date(text, feature.order)
            arrays.append(f"flatten(transform(array({day}), day -> array({each})))")
            vocabulary += [f"{u}{at}:{n}" for u, (_, values) in units.items() for n in values]
        return arrays, vocabulary


def _fields(frame: DataFrame, names: Sequence[str]) -> list[StructField]:
    """Like `columns.field` for each name, without a search of the whole schema each time."""
    counts = Counter(name.casefold() for name in frame.columns)
    unique = {f.name.casefold(): f for f in frame.schema if counts[f.name.casefold()] == 1}
    found = [unique.get(name.casefold()) or columns.field(frame, name, "feature") for name in names]
    return list({each.name: each for each in found}.values())


def _cast(feature: Feature, as_type: str) -> str:
    return f"CAST({quoted(feature.column)} AS {as_type})"


def _spelled(feature: Feature, data_type: DataType) -> str:
    """A category as the training file spelled it, though a reader has since made 007 into 7."""
    spellings: dict[str, str] = {}
    for text in feature.categories:
        if isinstance(data_type, BooleanType):
            spellings.setdefault(literal(text.lower()), text)
        elif isinstance(data_type, NumericType):
            with suppress(ValueError):
                spellings.setdefault(f"double('{float(text) + 0.0!r}')", text)
    if not spellings:
        return _composed(feature)
    pairs = ", ".join(f"{key}, {literal(text)}" for key, text in spellings.items())
    key = _cast(feature, "DOUBLE" if isinstance(data_type, NumericType) else "STRING")
    return f"coalesce(try_element_at(map({pairs}), {key}), {_cast(feature, 'STRING')})"


def _composed(feature: Feature) -> str:
    """A category with its accents encoded as in the training file."""
    text, others = _cast(feature, "STRING"), feature.recomposed()
    if not others:
        return text
    cell, keys = survey.category(text), cells.literals(others)
    known = f"map_from_arrays(array({keys}), array({cells.literals(others.values())}))[{cell}]"
    # Spark searches a map from end to end, but hashes for IN.
    return f"IF({cell} IN ({keys}), {known}, {text})"


def _vector(name: str, data_type: DataType) -> Column:
    column = columns.column(name)
    return array_to_vector(column) if isinstance(data_type, ArrayType) else column


def _sized(frame: DataFrame, feature: Feature) -> Feature:
    column = columns.column(feature.column)
    first = frame.select(column).where(column.isNotNull()).first()
    size = len(first[0]) if first else 0
    if not 0 < size <= MAX_JOINED_SIZE:
        raise DataError(
            f"Column '{feature.column}' has {size:,} entries a row, and only vectors of 1 to "
            f"{MAX_JOINED_SIZE:,} can be joined to other features. Use it alone, or leave it out."
        )
    return replace(feature, size=size)
