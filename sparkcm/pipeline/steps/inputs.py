"""The passes that settle what a table's columns are: the labels' types, and the features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa

from sparkcm.core.errors import DataError
from sparkcm.core.labels import Classes
from sparkcm.core.notices import Notice
from sparkcm.learners.compaction import fit_compaction
from sparkcm.rows import Rows, Table
from sparkcm.table import cells, inference
from sparkcm.table.columns import FEATURES, OURS, positions, spelt_as_in, with_columns
from sparkcm.table.encoder import Encoder, Feature
from sparkcm.table.inference import Declared
from sparkcm.table.kernels import Summary, added, together
from sparkcm.table.labels import (
    LabelType,
    doubts_about,
    indexed_classes,
    kind_of,
    kind_of_spellings,
    spellings,
)
from sparkcm.table.ngrams import BUCKETS, ngram_counts
from sparkcm.table.profile import Profile, profiles
from sparkcm.table.schema import InputSchema
from sparkcm.table.terms import Terms
from sparkcm.table.types import spark_name
from sparkcm.table.vectors import as_vectors, is_vector, sparse_vectors, widths_of
from sparkcm.table.vocabulary import Vocabulary, bucket_loads, fullest, text_counts

_LONGEST_JOINED_VECTOR = 100_000
_MOST_TERMS, _FEWEST_ROWS_OF_A_TERM = 200_000, 2
_STAGE_ROLES = {"feature": "features", "score": "probability"}


def field_of(table: Table, name: str, role: str) -> pa.Field:
    schema = table.rows.schema
    return schema.field(positions(schema.names, [name], role)[0])


def narrowed(table: Table, schema: InputSchema, **others: str | None) -> Table:
    """Keep only the columns that the schema names, the `others` by their roles, and ours."""
    names, role = table.rows.schema.names, "feature" if schema.encoder else "score"
    roles = {"weight": schema.weight, "id": schema.id, **others}
    wanted = spelt_as_in(names, schema.label.columns, "label")
    wanted += [field_of(table, name, role).name for role, name in roles.items() if name]
    wanted += spelt_as_in(names, schema.group.columns if schema.group else (), "group")
    wanted += spelt_as_in(names, schema.amounts, "cost")
    wanted += spelt_as_in(names, schema.inputs, role if schema.decimal else _STAGE_ROLES[role])
    wanted += [name for name in names if name.startswith(OURS)]
    return replace(table, rows=table.rows.select(list(dict.fromkeys(wanted))))


def indexed_by(table: Table, label: str) -> Classes | None:
    column = field_of(table, label, "label")
    return indexed_classes(table.metadata.get(column.name, {}), column.type)


def label_type_name(table: Table, label: LabelType) -> str:
    """Name the predictions' type: the label's own, unless that had to be parsed."""
    found = field_of(table, label.column, label.role).type
    return spark_name(found) if label.is_as_read(found) else str(label.kind)


def checked(table: Table, schema: InputSchema) -> list[Notice]:
    """Look for raw cells that reading would take as empty without a word, in one pass."""
    if schema.decimal is None or not schema.needs_parsing(table.rows.schema):
        return []
    return schema.judge(table.rows.reduce(schema.cell_counts(labelled=True, grouped=True)))


def fit_labels(
    table: Table, label: str | LabelType, weight: str | None, group: str | None
) -> tuple[InputSchema, list[Notice]]:
    """Return a schema without inputs as yet. Each column of text takes a pass."""
    decimal, names, notices = table.decimal or ".", table.rows.schema.names, list[Notice]()

    def label_type(name: str, role: str) -> LabelType:
        if role == "group" and (named := LabelType(name, role=role).among(names)).parts:
            return replace(named, keeps_zeros=True)
        column = field_of(table, name, role)
        kind = kind_of(column.type)
        if kind == "string" or table.is_text:
            texts = table.rows.select([column.name]).reduce(spellings(name, role))
            kind = kind_of_spellings(texts, decimal) if table.is_text else kind
            notices.extend(doubts_about(column.name, role, texts) if kind == "string" else ())
        return LabelType(column.name, kind, role)

    labels = label_type(label, "label") if isinstance(label, str) else label
    groups = label_type(group, "group") if group else None
    return InputSchema(labels, weight, decimal, group=groups), notices


def with_scores(schema: InputSchema, table: Table, names: Sequence[str]) -> InputSchema:
    is_packed = is_vector(field_of(table, names[0], "score").type)
    return replace(schema, scores=tuple(names), is_packed=is_packed)


@dataclass(frozen=True)
class ColumnFacts:
    """What some columns hold."""

    fields: list[pa.Field]
    profiles: Mapping[str, Profile]
    words: Mapping[str, Vocabulary]
    declared: Declared

    @staticmethod
    def of(table: Table, names: Sequence[str], declared: Declared) -> "ColumnFacts":
        """Profile the columns in one pass, and another if any may hold categories or ids."""
        rows, schema = table.rows, table.rows.schema
        chosen, codes = declared.are_chosen, declared.codes
        fields = [schema.field(at) for at in positions(schema.names, names, "feature")]
        found = profile(table, [each.name for each in fields if cells.is_scalar(each.type)])
        doubtful = [x for x, each in found.items() if inference.needs_vocabulary(x, each, chosen)]
        doubtful = list(dict.fromkeys([*doubtful, *codes]))
        spelt = rows.map(partial(_with_codes, codes, table.decimal or ".")) if codes else rows
        most = inference.most_categories(len(doubtful), declared.may_vary)
        return ColumnFacts(fields, found, vocabularies(spelt, doubtful, most, codes), declared)

    def features(self) -> inference.Inferred:
        return inference.infer(self.fields, self.profiles, self.words, self.declared)

    def encoder(self, rows: Rows) -> tuple[Encoder, list[Notice]]:
        """Build the encoder. Each text, and each vector beside other features, takes a pass."""
        features, caveats, left_out = self.features()
        features = [self._with_terms(rows, f) if f.kind == "text" else f for f in features]
        for each in [f for f in features if f.kind == "text" and not f.terms]:
            features.remove(each)
            message = f"Left out column '{each.column}', since no two rows share any of its text."
            left_out.append(Notice("empty_column", message))
        if not features:
            raise no_features(left_out)
        if len(features) > 1:
            features = [_sized(rows, f) if f.kind == "vector" else f for f in features]
        return Encoder(tuple(features)), [*caveats, *left_out]

    def _with_terms(self, rows: Rows, text: Feature) -> Feature:
        counted = rows.select([text.column]).map(_ngram_vectors)
        common = fit_compaction(counted, _MOST_TERMS)
        is_shared = common.counts >= _FEWEST_ROWS_OF_A_TERM
        all_rows = self.profiles[text.column].kinds.total()
        return replace(
            text, terms=Terms(common.kept[is_shared], common.counts[is_shared], all_rows)
        )


def no_features(notices: Sequence[Notice]) -> DataError:
    reasons = "".join(f" {notice.message}" for notice in notices)
    return DataError(f"No column can serve as a feature.{reasons} Add columns that vary.")


def fit_encoder(
    table: Table, names: Sequence[str], declared: Declared | None = None
) -> tuple[Encoder, list[Notice]]:
    """Build an encoder for these columns."""
    return ColumnFacts.of(table, names, declared or Declared()).encoder(table.rows)


def profile(table: Table, names: Sequence[str]) -> dict[str, Profile]:
    return table.rows.reduce(profiles(names, table.decimal or ".")) if names else {}


def vocabularies(
    rows: Rows, names: Sequence[str], most: int, codes: Sequence[str] = ()
) -> dict[str, Vocabulary]:
    """Count texts in one pass; and two more for a column that repeats more than can be held."""
    if not names:
        return {}
    counts, total = rows.reduce(together(text_counts(names), added(len)))
    words = {name: counts[name].vocabulary(most, total, name in codes) for name in names}
    if large := [x for x, each in words.items() if each.is_sampled and each.distinct < 0.9 * total]:
        loads = rows.reduce(bucket_loads(large))
        buckets = {name: fullest(each, 4 * most) for name, each in zip(large, loads, strict=True)}
        for name, each in rows.reduce(text_counts(large, buckets)).items():
            commonest = each.vocabulary(most, total, name in codes).commonest
            words[name] = replace(words[name], commonest=commonest)
    return words


def _with_codes(names: Sequence[str], decimal: str, batch: pa.RecordBatch) -> pa.RecordBatch:
    spelt = {name: cells.codes(batch[name], decimal, keeps_zeros=True) for name in names}
    return with_columns(batch, spelt)


def _ngram_vectors(batch: pa.RecordBatch) -> pa.RecordBatch:
    return pa.RecordBatch.from_pydict({FEATURES: sparse_vectors(ngram_counts(batch[0]), BUCKETS)})


def _sized(rows: Rows, feature: Feature) -> Feature:
    def longest(batch: pa.RecordBatch) -> int:
        return int(widths_of(as_vectors(batch[feature.column])).max(initial=0))

    size: int = rows.reduce(Summary[int](longest, max))
    if not 0 < size <= _LONGEST_JOINED_VECTOR:
        raise DataError(
            f"Column '{feature.column}' has {size:,} entries a row, and only vectors of 1 to "
            f"{_LONGEST_JOINED_VECTOR:,} can be joined to other features. Use it alone, or leave "
            "it out."
        )
    return replace(feature, size=size)
