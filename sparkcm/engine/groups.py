"""A user's column of groups, checked and brought to an index."""

from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from sparkcm.core.errors import DataError
from sparkcm.core.groups import GROUP_FAULT, MAX_GROUPS, refuse_many_groups, unseen_group_fault
from sparkcm.core.invalid import settle_faults
from sparkcm.core.labels import Label, as_label
from sparkcm.engine.inputs import LabelInput
from sparkcm.engine.passes import Passes
from sparkcm.engine.sql import array_of


@dataclass(frozen=True)
class GroupInput:
    source: LabelInput
    known: tuple[Label, ...]  # those of a rule for each group; if empty, any group will do
    skip: bool

    @staticmethod
    def of(frame: DataFrame, name: str, known: Sequence[Label], skip: bool) -> "GroupInput":
        source = LabelInput.of(frame, name, "group")
        kind = {"string": str, "boolean": bool}.get(source.plain_type)
        if known and kind is not (type(known[0]) if isinstance(known[0], str | bool) else None):
            raise DataError(
                f"The groups in {source.where} are of type {source.plain_type}, but the rule was "
                f"tuned for groups such as {known[0]!r}. Cast the column to that type."
            )
        return GroupInput(source, tuple(known), skip)

    def survey(self, rows: DataFrame, counts: str, passes: Passes) -> tuple[Label, ...]:
        """The groups in column `g`, of the rows for which the SQL `counts` is true."""
        cells = rows.groupBy("g").agg(F.count("*"), F.expr(f"any({counts})"))
        table = passes.fetch(cells, "count the groups", MAX_GROUPS + 2)
        groups, sizes, counted = (each.to_pylist() for each in table.columns)
        size_of = dict(zip(groups, sizes, strict=True))
        seen = sorted(as_label(group) for group in groups if group is not None)
        refuse_many_groups(seen, self.source.where)
        strangers = [group for group in seen if self.known and group not in self.known]
        faults = {
            (GROUP_FAULT, self.source.where): size_of.get(None, 0),
            (unseen_group_fault(strangers, self.known), self.source.where): sum(
                size_of[g] for g in strangers
            ),
        }
        settle_faults(faults, self.skip)
        present = {group for group, has_rows in zip(groups, counted, strict=True) if has_rows}
        return self.known or tuple(group for group in seen if group in present)


def group_index(values: Column, groups: Sequence[Label]) -> Column:
    """Null for a missing or unseen group."""
    place = F.call_function("array_position", F.expr(array_of(groups)), values)
    return F.when(place > 0, place.cast("int") - 1)
