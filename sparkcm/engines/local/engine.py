"""The engine of one process."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NoReturn

import pyarrow as pa

from sparkcm.core.errors import OptionError
from sparkcm.core.runtime import machine
from sparkcm.engines.local.columnar import ColumnarFiles
from sparkcm.engines.local.rows import LocalRows
from sparkcm.files.locations import LocalLocation, Location, reporting
from sparkcm.files.text import CHUNKS, TextFile
from sparkcm.learners.examples import blocks_of
from sparkcm.learners.linear import Linear
from sparkcm.learners.logistic_solver import LogisticFit
from sparkcm.rows import Rows, Table
from sparkcm.table.dates import date_orders

if TYPE_CHECKING:
    from sparkcm.learners.boosting import BoosterFit

_BYTES_A_COEFFICIENT = 300  # L-BFGS keeps some twenty copies of each, and works on more


class LocalEngine:
    name = "local"
    has_own_solver = False

    @property
    def cores(self) -> int:
        return machine.cores()

    def location(self, path: str) -> Location:
        return LocalLocation.of(path)

    def rows_of(self, table: pa.Table) -> LocalRows:
        return LocalRows.of(self, table)

    def table_of(self, cells: pa.Table, dates: Sequence[str] | None = None) -> Table:
        """Return the cells as a table.

        Day and month are ordered by the columns of `dates`, or all.
        """
        return Table(self.rows_of(cells), date_orders=date_orders(cells, dates))

    def read_chunks(self, files: Sequence[TextFile]) -> LocalRows:
        def source(names: list[str]) -> Iterator[pa.RecordBatch]:
            for number, file in enumerate(files):
                with reporting(file.name, "read"), self.location(file.uri).open() as stream:
                    yield from file.chunks(number, stream, is_raw=True)

        return LocalRows(self, source, CHUNKS)

    def read_columnar(self, root: Location, files: Sequence[Location], format: str) -> Table:
        stored = ColumnarFiles.of(root, files, format)
        rows = LocalRows(self, stored.batches, stored.schema)
        return Table(rows, format, metadata=stored.metadata)

    def generate(self, make: Callable[[int], pa.RecordBatch], blocks: int) -> LocalRows:
        numbers = pa.table({"block": range(blocks)})
        rows = LocalRows.of_batches(self, numbers.to_batches(1), numbers.schema)
        return rows.map(lambda batch: make(batch[0][0].as_py()) if len(batch) else make(0)[:0])

    def stack(self, parts: Sequence[Rows]) -> LocalRows:
        batches = [batch for part in parts for batch in _batches(part)]
        return LocalRows.of_batches(self, batches, parts[0].schema)

    def catalogue(self) -> NoReturn:
        raise OptionError("A table:NAME needs Spark. Pass --engine spark.")

    def coefficient_limit(self) -> tuple[int, str]:
        limit = machine.memory() // 4 // _BYTES_A_COEFFICIENT
        return limit, "Use a machine with more memory, or a cluster with --engine spark."

    def fit_logistic(self, rows: Rows, fit: LogisticFit) -> Linear:
        return fit.solve(blocks_of(_batches(rows), fit.width))

    def fit_booster(self, rows: Rows, fit: "BoosterFit") -> bytes:
        return fit.solve(blocks_of(_batches(rows), fit.width))

    def require_booster(self, entries: float) -> None:
        """Accept any size, since in one process nothing stands in XGBoost's way."""


def _batches(rows: Rows) -> Iterator[pa.RecordBatch]:
    assert isinstance(rows, LocalRows)
    return rows.batches()
