"""The one way out: where rows may go, and how they are written there, on either engine."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from uuid import uuid4

import pyarrow as pa

from sparkcm.core.errors import DataError, FileError, OptionError, counted, listing
from sparkcm.core.notices import Notice
from sparkcm.core.runtime.threads import in_threads
from sparkcm.core.wording import clipped
from sparkcm.files.lines import csv_header, csv_lines, libsvm_lines, size_of_lines
from sparkcm.files.locations import REQUESTS_AT_ONCE, TABLE_PREFIX, Location, reporting
from sparkcm.files.locking import exclusive
from sparkcm.files.staging import add_parts, is_taken, protect, swap, workspace_for
from sparkcm.rows import Engine, Rows
from sparkcm.table.kernels import added

_SUFFIXES = (".csv", ".tsv", ".parquet", ".libsvm")
_MARKER = "_SPARKCM"  # in a Parquet folder of ours; readers skip names that begin with "_"


@dataclass(frozen=True)
class Output:
    """A file, a Parquet folder or table:NAME. Its name tells its format."""

    engine: Engine
    target: str
    mode: str = "error"  # or append, or overwrite
    inputs: Sequence[str] = ()  # which it must not change
    way_out: str = "--mode overwrite or --mode append"
    own_columns: int = 0  # how many of the first columns came from the user

    def check(self) -> None:
        """Refuse what `write` would refuse, before any work is done."""
        if self._table is not None:
            catalogue = self.engine.catalogue()
            identity = catalogue.identity(self._table)
            read = (each for each in self.inputs if each.startswith(TABLE_PREFIX))
            taken = identity is not None
            if taken and identity in (
                catalogue.identity(x.removeprefix(TABLE_PREFIX)) for x in read
            ):
                raise FileError(f"'{self.target}' is also the input. Choose another --out.")
        else:
            is_folder, place = self._suffix == ".parquet", self._place
            if taken := is_taken(place) or (place.exists() and not is_folder):
                files = (each for each in self.inputs if not each.startswith(TABLE_PREFIX))
                protect(place, map(self.engine.location, files), {_MARKER} if is_folder else None)
        if taken and self.mode == "error":
            raise FileError(
                f"'{self.target}' already exists. Pass {self.way_out}, or another --out."
            )

    @property
    def notices(self) -> list[Notice]:
        return [] if self._table is None else self.engine.catalogue().notices(self._table)

    def write(self, rows: Rows, verify: Callable[[], object] = lambda: None) -> None:
        """Write the rows in order.

        `verify` is called once all are computed, and may raise to undo.
        """
        self.check()
        if self._table is not None:
            self.engine.catalogue().write(rows, self._table, self.mode, verify)
            return
        with workspace_for(self._place) as workspace:
            write = self._write_parquet if self._suffix == ".parquet" else self._write_text
            write(rows, workspace / "new", verify)

    @property
    def _table(self) -> str | None:
        is_table = self.target.startswith(TABLE_PREFIX)
        return self.target.removeprefix(TABLE_PREFIX) if is_table else None

    @property
    def _place(self) -> Location:
        return self.engine.location(self.target).resolved()

    @property
    def _suffix(self) -> str:
        for suffix in _SUFFIXES:
            if self.target.lower().rstrip("/").endswith(suffix):
                return suffix
        raise OptionError(
            f"The name '{self.target}' does not tell a format. End it in {listing(_SUFFIXES)}, "
            "or use table:NAME."
        )

    def _write_parquet(self, rows: Rows, staged: Location, verify: Callable[[], object]) -> None:
        place = self._place

        def is_appending() -> bool:
            if appending := self.mode == "append" and is_taken(place):
                old = self.engine.read_columnar(place, _parts(place)[:1], "parquet")
                require_appendable(rows.schema, old.rows.schema, str(place))
            return appending

        rows, count = rows.watch(added(len))
        rows.write_parquet(staged, join_if_small=is_appending())  # one part is added in one step
        (staged / _MARKER).write([])
        verify()
        written = sum(in_threads(_rows_in, _parts(staged), REQUESTS_AT_ONCE))
        require_written(written, count(), "row", self.target)
        with exclusive(place):
            self.check()  # the rows may have taken hours
            if not is_appending():
                swap(staged, place)
                return
            # They are numbered on, to keep the rows' order.
            parts = enumerate(_parts(staged), len(_parts(place)))
            add_parts({f"part-{at:05}-{uuid4()}.parquet": part for at, part in parts}, place)

    def _write_text(self, rows: Rows, staged: Location, verify: Callable[[], object]) -> None:
        if self._suffix == ".libsvm":
            header, lines = b"", rows.map(libsvm_lines)
        else:
            delimiter = "\t" if self._suffix == ".tsv" else ","
            header = csv_header(rows.schema.names, delimiter)
            lines = rows.map(partial(csv_lines, delimiter, self.own_columns))
        place, start = self._place, header
        if self.mode == "append":
            start = b""
            _to_extend(place, header)  # refuse other columns before any work is done
        lines, size = lines.watch(added(size_of_lines))
        lines.write_lines(staged, [start])
        verify()
        require_written(staged.size() - len(start), size(), "byte", self.target)
        with exclusive(place):
            self.check()  # the rows may have taken hours
            if self.mode == "append":
                staged.sibling("joined").write([*_to_extend(place, header), staged])
                staged = staged.sibling("joined")
            swap(staged, place)


def require_written(found: int, expected: int, noun: str, target: str) -> None:
    if found != expected:
        raise FileError(
            f"{found:,} of {counted(expected, noun)} reached '{target}', so it was left as it was. "
            "On a cluster, each executor writes a local path to its own disk: write to a file "
            "system that all of them share, such as hdfs:// or s3a://."
        )


def require_appendable(new: pa.Schema, old: pa.Schema, target: str) -> None:
    if odd := differences(new, old):
        raise DataError(
            f"Cannot append to '{target}': the old and new rows differ in {listing(odd)}. "
            "Choose another --out, or pass --mode overwrite."
        )


def differences(new: pa.Schema, old: pa.Schema) -> list[str]:
    """Return the columns, with their types, that only one of them has."""
    ours, theirs = ({f"{x.name} ({_outline(x.type)})" for x in each} for each in (new, old))
    return sorted(ours ^ theirs)


def _outline(kind: pa.DataType) -> str:
    """A type without what a trip through Parquet may change, such as the names within a list."""
    if pa.types.is_timestamp(kind):
        return "timestamp with a zone" if kind.tz else "timestamp"
    parts = [_outline(kind.field(at).type) for at in range(kind.num_fields)]
    return f"{str(kind).partition('<')[0]}<{', '.join(parts)}>" if parts else str(kind)


def _parts(folder: Location) -> list[Location]:
    return [file for file in folder.children() if file.name.startswith("part-")]


def _rows_in(part: Location) -> int:
    """Count a file's rows by its footer, which ends in its own length and four letters."""
    from pyarrow import parquet

    with reporting(part, "read"):
        with part.open((size := part.size()) - 8) as end:
            length = int.from_bytes(end.read(4), "little")
        with part.open(size - 8 - length) as footer:
            return parquet.read_metadata(pa.BufferReader(footer.read())).num_rows


def _to_extend(file: Location, header: bytes) -> list[bytes | Location]:
    """Return what new lines are to follow."""
    if not (size := file.size() if file.exists() else 0):
        return [header]
    if file.head(len(header)) != header:
        expected = clipped(header.decode().strip(), 200)
        raise DataError(
            f"Cannot append to '{file}': its first line is not {expected!r}. "
            "Choose another --out, or pass --mode overwrite."
        )
    with file.open(size - 1) as end:
        return [file] if end.read(1) == b"\n" else [file, b"\n"]
