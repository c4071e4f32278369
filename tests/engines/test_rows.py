import pyarrow as pa
import pyarrow.compute as pc
import pytest

from sparkcm.engines.local import rows as local_rows
from sparkcm.engines.local.engine import LocalEngine
from sparkcm.engines.local.rows import LocalRows
from sparkcm.engines.local.scores import with_coded_labels
from sparkcm.table.columns import LABEL


@pytest.mark.quick_cases(1)
def test_rows_are_not_empty_while_any_is_left_however_late(engine):
    rows = engine.rows_of(pa.table({"x": range(35_000)}))
    assert not rows.map(lambda batch: batch.filter(pc.equal(batch["x"], 34_999))).is_empty()
    assert rows.map(lambda batch: batch[:0]).is_empty()


def test_progress_counts_the_rows_that_chunks_of_text_turn_into(monkeypatch):
    told = []
    monkeypatch.setattr(local_rows, "_SECONDS_BETWEEN_UPDATES", -1)
    monkeypatch.setattr(local_rows.log, "info", lambda _, rows, extra: told.append(rows))
    chunks = pa.table({"chunk": [0, 1]})
    rows = LocalRows.of_batches(LocalEngine(), chunks.to_batches(1), chunks.schema)
    list(rows.map(lambda _: pa.record_batch({"x": range(500)})).map(lambda x: x[:1]).batches())
    assert told == ["500", "1,000"]


@pytest.mark.parametrize(
    "labels", [[0, 127], [0, 128], [-1, 1], [1, None], list(range(128, 257)), ["a", "b"], [None]]
)
def test_coded_labels_keep_their_values(labels):
    coded = with_coded_labels(
        pa.record_batch({LABEL: pa.array(labels, None if any(labels) else "i8")})
    )
    assert coded[LABEL].to_pylist() == labels
