"""What the entries of an encoded vector are, for the learners that can make use of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from sparkcm.table.encoder import Encoder
from sparkcm.table.profile import Profile


@dataclass(frozen=True)
class FeatureKinds:
    """Of a lone vector nothing is known, which is the default."""

    categories: tuple[range, ...] = ()  # each column's one-hot entries
    fills: Mapping[int, float] = field(default_factory=dict)  # what stands for an empty cell
    first_ngram: int | None = None  # of any texts, which come last
    has_numbers: bool = False

    @staticmethod
    def of(encoder: Encoder, profiles: Mapping[str, Profile]) -> "FeatureKinds":
        starts, categories, fills = encoder.starts, [], dict[int, float]()
        for each in encoder.features:
            if each.kind == "category":
                start = starts[each.column]
                categories.append(range(start, start + len(each.categories)))
            elif each.kind == "number":
                kinds = profiles[each.column].kinds
                fills |= {starts[each.column]: each.fill} if kinds["number"] < kinds.total() else {}
        first_ngram = len(encoder.layout) if encoder.texts else None
        has_numbers = any(each.kind in ("number", "date") for each in encoder.features)
        return FeatureKinds(tuple(categories), fills, first_ngram, has_numbers)
