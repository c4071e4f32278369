"""Features that grow as a stream goes on."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from sparkcm.core.errors import DataError
from sparkcm.core.notices import Notice
from sparkcm.io import survey
from sparkcm.io.features import Encoder
from sparkcm.io.inference import MAX_CATEGORIES, MAX_CATEGORIES_IN_ALL
from sparkcm.io.tables import Table


def grown(encoder: Encoder, table: Table, columns: Sequence[str], chosen: bool) -> Encoder:
    """With the new categories of these rows, and with columns that were empty until now."""
    features, notices = list(encoder.features), []
    names = [feature.column for feature in features if feature.kind == "category"]
    words = survey.vocabularies(table.frame, names, table.decimal, MAX_CATEGORIES)
    most = min(MAX_CATEGORIES, MAX_CATEGORIES_IN_ALL // max(len(names), 1))
    for at, feature in enumerate(features):
        if feature.column in words:
            every = tuple(dict.fromkeys([*feature.categories, *words[feature.column].commonest]))
            features[at] = replace(feature, categories=every[: max(most, len(feature.categories))])
            if len(every) > most:
                message = f"Column '{feature.column}' has reached {most:,} categories, and new ones count as unseen."
                notices.append(Notice("many_categories", message))
    if (waiting := [name for name in columns if name not in encoder.columns]) and encoder.layout():
        with suppress(DataError):  # none of them can serve yet
            found = Encoder.fit(table, waiting, chosen=chosen, may_vary=True)
            features += [feature for feature in found.features if feature.kind != "vector"]
    return Encoder(tuple(features), encoder.decimal, tuple(notices))
