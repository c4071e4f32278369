"""Groups of rows, such as regions or sexes, for reports and for constraints across them."""

import json
import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sparkcm.core.arrays import Ints
from sparkcm.core.errors import DataError, listing
from sparkcm.core.inputs.invalid_rows import settle_faults
from sparkcm.core.inputs.label_arrays import factorised
from sparkcm.core.labels import Label, spelt

MAX_GROUPS = 1_000
_MOST_CELLS = 4_000_000  # groups × classes²

GROUP_FAULT = "The group is missing"
BETWEEN_PARTS = ", "  # in the name of a group that is a combination of columns


def as_part(text: str) -> str:
    """Quote a part of a combined group where it must be, so that no two have one name."""
    if text.lower() in ("true", "false"):
        return text.lower()
    return json.dumps(text, ensure_ascii=False) if "," in text or '"' in text else text


def parts_of(group: Label) -> list[str]:
    parts = re.findall(r'"(?:[^"\\]|\\.)*"|[^," ][^,]*', spelt(group))
    return [json.loads(each) if each.startswith('"') else each for each in parts]


def unseen_group_fault(strangers: Sequence[Label], known: Sequence[Label]) -> str:
    return (
        f"The group ({listing(map(repr, strangers))}) is not one that the rule was tuned for "
        f"({listing(map(repr, known))})"
    )


def refuse_many_groups(groups: Sequence[Label], where: str, classes: int = 2) -> None:
    most = min(MAX_GROUPS, max(_MOST_CELLS // classes**2, 2))
    if len(groups) > most:
        raise DataError(
            f"There are more than {most:,} groups in {where} ({listing(map(spelt, groups), 4)}), "
            f"which is the limit{f' with {classes:,} classes' if most < MAX_GROUPS else ''}. "
            "Name a column with fewer values, or put its values in bands."
        )


def settle_groups(
    rows: Mapping[Label | None, int], known: Sequence[Label], where: str, skip: bool
) -> None:
    """Refuse too many groups, and rows whose group is missing or, if any are `known`, unseen."""
    seen = sorted(group for group in rows if group is not None)
    refuse_many_groups(seen, where)
    unseen = [group for group in seen if known and group not in known]
    faults = {
        (GROUP_FAULT, where): rows.get(None, 0),
        (unseen_group_fault(unseen, known), where): sum(rows[group] for group in unseen),
    }
    settle_faults(faults, skip)


def read_groups(groups: ArrayLike, rows: int) -> tuple[Ints, tuple[Label, ...]]:
    """Return each row's place among the sorted groups, or −1 where it has none."""
    if isinstance(groups, pd.DataFrame) and groups.shape[1] > 1:
        groups = _combinations(groups, rows)
    codes, labels = factorised(groups, rows, "`groups`", MAX_GROUPS)
    refuse_many_groups(labels, "`groups`")
    return codes, labels


def _combinations(columns: pd.DataFrame, rows: int) -> ArrayLike:
    parts = []
    for _, column in columns.items():
        codes, labels = factorised(column, rows, "`groups`", MAX_GROUPS)
        refuse_many_groups(labels, "`groups`")
        parts.append(
            pd.Series([*(as_part(spelt(each)) for each in labels), None]).to_numpy()[codes]
        )
    return pd.Series(parts[0]).str.cat(parts[1:], sep=BETWEEN_PARTS)


def places_among(groups: ArrayLike, rows: int, known: Sequence[Label]) -> Ints:
    """Return each row's place among the known groups. A missing or unseen one is an error."""
    codes, seen = read_groups(groups, rows)
    places = [known.index(label) if label in known else None for label in seen]
    if strangers := [label for label, place in zip(seen, places, strict=True) if place is None]:
        raise DataError(f"{unseen_group_fault(strangers, known)}. Fix or drop those rows.")
    if (codes < 0).any():
        raise DataError(f"{GROUP_FAULT} in {(codes < 0).sum():,} of the rows. Fix or drop them.")
    return np.array(places, dtype=np.intp)[codes]
