"""Features that grow as a stream goes on."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from sparkcm.core.errors import DataError
from sparkcm.core.notices import Notice
from sparkcm.engine.columns import field
from sparkcm.io import survey
from sparkcm.io.features import Encoder
from sparkcm.io.inference import MAX_CATEGORIES, MAX_CATEGORIES_IN_ALL, is_scalar
from sparkcm.io.tables import Table


def grown(encoder: Encoder, table: Table, waiting: Sequence[str], chosen: bool) -> Encoder:
    """With the new categories of these rows, and those `waiting` columns that can now serve."""
    features, notices = list(encoder.features), []
    names = [feature.column for feature in features if feature.kind == "category"]
    words = survey.vocabularies(table.frame, names, table.decimal, MAX_CATEGORIES)
    most = min(MAX_CATEGORIES, MAX_CATEGORIES_IN_ALL // max(len(names), 1))
    for at, feature in enumerate(features):
        if feature.column in words:
            known = feature.recomposed()
            found_here = [known.get(text, text) for text in words[feature.column].commonest]
            every = tuple(dict.fromkeys([*feature.categories, *found_here]))
            features[at] = replace(feature, categories=every[: max(most, len(feature.categories))])
            if len(every) > most:
                message = f"Column '{feature.column}' has {most:,} categories, and takes no more."
                notices.append(Notice("many_categories", message))
    if waiting and encoder.layout():
        with suppress(DataError):  # none of them can
            found = Encoder.fit(table, waiting, chosen=chosen, may_vary=True)
            features += found.features
    return Encoder(tuple(features), tuple(notices))


def still_empty(table: Table, names: Sequence[str]) -> list[str]:
    fields = [field(table.frame, name, "feature") for name in names]
    tallies = survey.count_cells(
        table.frame, [f for f in fields if is_scalar(f.dataType)], table.decimal
    )
    return [name for name, tally in tallies.items() if not tally.filled]
