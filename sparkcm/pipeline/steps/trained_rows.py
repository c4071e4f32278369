"""The rows that a learner was trained on: sketched in training, and recognised later."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import sqrt

import numpy as np
import pyarrow as pa

from sparkcm.core.arrays import Ints
from sparkcm.core.errors import DataError, counted
from sparkcm.core.notices import Notice
from sparkcm.pipeline.steps.model import Model
from sparkcm.rows import Table
from sparkcm.table import key_sketch
from sparkcm.table.columns import KEY, OURS, with_columns
from sparkcm.table.kernels import Summary, added, together
from sparkcm.table.key_sketch import KeySketch
from sparkcm.table.keys import content_keys, with_keys

_FIRST_KEY = OURS + "first_key"  # as it was before any split told copies apart
_RARE_REPEATS, _NEGLIGIBLE, _ERRORS = 0.05, 0.01, 4
_FLATTERY = "would flatter it, since it scores them better than new rows"


def with_first_keys(batch: pa.RecordBatch) -> pa.RecordBatch:
    return with_columns(batch, {_FIRST_KEY: batch[KEY]})


def sketched(table: Table, keyed: Sequence[str], model: Model) -> bytes:
    """Sketch the training rows by their inputs and by any id. Their keys are of these columns."""
    inputs, has_ids, decimal = model.schema.inputs, bool(model.spec.id_col), table.decimal or "."

    def of_keys(batch: pa.RecordBatch) -> KeySketch:
        return KeySketch.of(batch[_FIRST_KEY].to_numpy())

    def of_inputs(batch: pa.RecordBatch) -> KeySketch:
        return KeySketch.of(content_keys(inputs, decimal, batch))

    kinds = {"ids": of_keys} if has_ids else {}
    kinds["inputs"] = of_inputs if has_ids or set(keyed) != set(inputs) else of_keys
    found = table.rows.reduce(together(*(Summary(of, KeySketch.merged) for of in kinds.values())))
    sketches = {name: KeySketch.merged([each]) for name, each in zip(kinds, found, strict=True)}
    return key_sketch.saved(sketches)


def without_trained(table: Table, model: Model) -> Table:
    """Leave out the rows that the learner was trained on; or refuse, if they cannot be told."""
    if model.trained_on is None:
        message = (
            f"This model keeps no sketch of its training rows, so any that are here {_FLATTERY}. "
            "Make sure that all rows are new."
        )
        return replace(table, notices=(*table.notices, Notice("unchecked_rows", message)))
    for sketch, id_col in _sketches(table, model.trained_on, model):
        table = _without(table, model, sketch, id_col)
    return table


def trained_share(table: Table, model: Model) -> float:
    """Return the share of these rows that the learner was trained on, as far as it can be told."""
    sketches = _sketches(table, model.trained_on, model) if model.trained_on else ()
    return max((_Overlap.of(table, model, *each).share for each in sketches), default=0.0)


def _sketches(table: Table, saved: bytes, model: Model) -> Iterator[tuple[KeySketch, str | None]]:
    sketches, id_col = key_sketch.restored(saved), model.spec.id_col or ""
    if "ids" in sketches and id_col.casefold() in map(str.casefold, table.rows.schema.names):
        yield sketches["ids"], id_col
    yield sketches["inputs"], None  # rows may have been numbered anew


@dataclass(frozen=True)
class _Overlap:
    checked: int  # rows that the sketch covers
    known: int  # those of them that it holds
    usual: float  # the share of new rows that it would hold
    sketched: int

    @staticmethod
    def of(table: Table, model: Model, sketch: KeySketch, id_col: str | None) -> "_Overlap":
        keys = partial(_keys, model.schema.inputs, id_col, table.decimal or ".")

        def counts(batch: pa.RecordBatch) -> Ints:
            own = keys(batch)
            return np.array([sketch.covers(own).sum(), sketch.holds(own).sum()])

        checked, known = table.rows.reduce(added(counts)).tolist()
        return _Overlap(checked, known, 0 if id_col else sketch.repeated_share, len(sketch.hashes))

    @property
    def share(self) -> float:
        """The share of the rows that were trained on, or 0 if chance could explain the matches."""
        checked, usual = self.checked, self.usual
        noise = _ERRORS * sqrt(usual * (1 - usual) * (1 / max(checked, 1) + 1 / self.sketched))
        is_clear = self.known > checked * (usual + _NEGLIGIBLE + noise)
        return (self.known / checked - usual) / (1 - usual) if is_clear else 0.0


def _without(table: Table, model: Model, sketch: KeySketch, id_col: str | None) -> Table:
    found, how = _Overlap.of(table, model, sketch, id_col), "by their features"
    if id_col:
        how = f"by column '{id_col}' (if its values are used again for others, drop that column)"
    if sketch.is_whole and found.usual < _RARE_REPEATS and found.known < found.checked:
        message = (
            f"Left out {found.known:,} of the {counted(found.checked, 'row')}, which match rows "
            f"that the learner was trained on, and {_FLATTERY}. They were recognised {how}."
        )
        keys = partial(_keys, model.schema.inputs, id_col, table.decimal or ".")
        rows = table.rows.map(lambda batch: batch.filter(~sketch.holds(keys(batch))))
        notices = (*table.notices, Notice("trained_rows", message))
        return replace(table, rows=rows, notices=notices) if found.known else table
    if found.share:
        raise DataError(
            f"The learner was trained on about {found.share:.0%} of these rows, which "
            f"{_FLATTERY}. They were recognised {how}. Retune on later rows."
        )
    return table


def _keys(inputs: Sequence[str], id_col: str | None, decimal: str, batch: pa.RecordBatch) -> Ints:
    return with_keys(inputs, id_col, decimal, batch)[KEY].to_numpy()
