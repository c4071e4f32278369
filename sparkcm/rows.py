"""The seam between the pipeline and the engines."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import pyarrow as pa

from sparkcm.core.labels import Classes, Label
from sparkcm.core.notices import Notice
from sparkcm.core.scores.class_counts import ClassCounts
from sparkcm.core.scores.sampling import Sampling
from sparkcm.core.scores.source import Scores
from sparkcm.files.locations import Location
from sparkcm.files.text import TextFile
from sparkcm.table.dates import DateOrder
from sparkcm.table.kernels import Kernel, Summary, unchanged
from sparkcm.table.schema import InputSchema
from sparkcm.table.survey import GroupCounts, Origins, Survey

if TYPE_CHECKING:
    from sparkcm.learners.boosting import BoosterFit
    from sparkcm.learners.linear import Linear
    from sparkcm.learners.logistic_solver import LogisticFit

T = TypeVar("T")
Mapped = TypeVar("Mapped", bound="Mappable")


class Mappable(Protocol):
    def map(self: Mapped, kernel: Kernel) -> Mapped:
        """Apply a kernel lazily. Kernels run together, when something asks for the rows."""


class Rows(Mappable, Protocol):
    """Rows in batches, wherever they are."""

    @property
    def engine(self) -> "Engine": ...

    @property
    def schema(self) -> pa.Schema: ...

    def select(self, names: Sequence[str]) -> "Rows":
        """Keep only these columns. Where it can, this spares reading the others."""

    def is_empty(self) -> bool:
        """Tell whether there is no row. It stops at the first."""

    def reduce(self, summary: Summary[T]) -> T:
        """Summarise all rows, in one pass."""

    def fold(
        self,
        of: Callable[[Iterator[pa.RecordBatch]], T],
        merge: Callable[[list[T]], T],
        finish: Callable[[T], T] = unchanged,
        tasks: int | None = None,
    ) -> T:
        """Summarise as `reduce` does, but give each of few `tasks` all its batches in order."""

    def cache(self) -> "Rows":
        """Cache rows that will be read again. On Spark, a copy of few rows comes to the driver."""

    def nearest(self) -> "Rows":
        """Return that copy, if there is one; and else these rows."""

    def sort(self, by: Sequence[str], tasks: int = 1) -> "Rows":
        """Deal the rows out to the tasks by the first column, and sort them within each."""

    def number_copies(self, order: Sequence[str]) -> "Rows":
        """Add `COPY`, which counts the few rows of each `KEY` in the order of these columns."""

    def rank(self, order: Sequence[str], sizes: str | None = None) -> "Rows":
        """Do the same by columns of numbers, for keys with any number of rows.

        The rows stay in their own order, which also settles ties. One without a key gets 0.
        With a column of `sizes`, `COPY` is the sum of those of the key's earlier rows.
        """

    def scored(self, schema: InputSchema | None, origins: Origins) -> "ScoredRows":
        """Return the scores that `schema` names; without one, the rows are typed already."""

    def watch(self, summary: Summary[T]) -> tuple["Rows", Callable[[], T]]:
        """Return the same rows, and a function that gives their summary once they have been
        written.
        """

    def write_lines(self, file: Location, start: Sequence[bytes | Location]) -> None:
        """`start`, and then each cell of the one column, with a line end."""

    def write_parquet(self, folder: Location, join_if_small: bool) -> None:
        """Write a part for each task, or perhaps just one."""


class ScoredRows(Protocol):
    """Labels with scores, on their way to being the core's `Scores`."""

    @property
    def passes(self) -> int: ...

    @property
    def group_type(self) -> pa.DataType: ...

    @property
    def one_score(self) -> bool: ...

    def group_counts(self) -> GroupCounts: ...

    def among(self, groups: Sequence[Label]) -> "ScoredRows":
        """Make the rows of any other group invalid."""

    def survey(self) -> Survey: ...

    def scores(
        self,
        survey: Survey,
        classes: Classes,
        class_counts: ClassCounts,
        groups: tuple[Label, ...],
        sampling: "Sampling",
    ) -> Scores: ...


@dataclass(frozen=True)
class Table:
    """Rows as the user saved them. In CSV and JSON every plain cell is the text that was typed."""

    rows: Rows
    format: str = "table"  # or csv, json, libsvm, parquet or orc
    decimal: str | None = None  # None: whatever the model was trained with
    notices: tuple[Notice, ...] = ()
    metadata: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # Spark's, by column
    label_sets: Rows | None = None  # LIBSVM's rows, read with a list of labels in each
    # By a column's name in lower case, where dates such as 31/01/2024 prove it.
    date_orders: Mapping[str, DateOrder] = field(default_factory=dict)

    @property
    def is_text(self) -> bool:
        return self.format in ("csv", "json", "libsvm")


class Engine(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def cores(self) -> int: ...

    def location(self, path: str) -> Location: ...

    def read_chunks(self, files: Sequence[TextFile]) -> Rows:
        """Read the files in the form of `files.text.CHUNKS`."""

    def read_columnar(self, root: Location, files: Sequence[Location], format: str) -> Table: ...

    def generate(self, make: Callable[[int], pa.RecordBatch], blocks: int) -> Rows:
        """Return the batches that `make` gives for 0, 1, … in that order."""

    def stack(self, parts: Sequence[Rows]) -> Rows:
        """Join rows with the same columns, one after another. Some may be a copy on the driver."""

    def catalogue(self) -> "Catalogue": ...

    @property
    def has_own_solver(self) -> bool:
        """Whether the final logistic regression must be left to `fit_logistic`."""

    def coefficient_limit(self) -> tuple[int, str]:
        """Return the most that logistic regression has the memory for, and the way to get more."""

    def fit_logistic(self, rows: Rows, fit: "LogisticFit") -> "Linear":
        """Fit to `CLASS`, `FEATURES`, `WEIGHT` and `PLACE`, as `fit_booster` does too."""

    def fit_booster(self, rows: Rows, fit: "BoosterFit") -> bytes: ...

    def require_booster(self, entries: float) -> None:
        """Say why, if `fit_booster` cannot take so many stored values."""


class Catalogue(Protocol):
    """Tables by name."""

    def read(self, name: str) -> Table: ...

    def identity(self, name: str) -> tuple[object, ...] | None:
        """Return what is the same for every spelling of a table's name; None if there is no such
        table.
        """

    def notices(self, name: str) -> list[Notice]:
        """Return what a user should know before writing to it."""

    def write(self, rows: Rows, name: str, mode: str, verify: Callable[[], object]) -> None:
        """Write a table.

        `verify` is called once all rows are computed, and may raise to undo it.
        """


def collect(rows: Rows, limit: int) -> pa.Table:
    """Return all rows if they are at most `limit`, and else one more than that."""
    first = partial(_first, limit + 1)
    return rows.reduce(Summary(lambda batch: first([pa.table(batch)]), first))


def _first(most: int, tables: list[pa.Table]) -> pa.Table:
    return pa.concat_tables(tables)[:most]
