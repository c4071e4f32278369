"""The one way out: where rows may go, and how they are written there, on either engine."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from uuid import uuid4

import pyarrow as pa

from sparkcm.core.errors import DataError, FileError, OptionError, listing
from sparkcm.core.notices import Notice
from sparkcm.core.shortening import clipped
from sparkcm.engines.rows import Engine, Rows
from sparkcm.files.lines import csv_header, csv_lines, libsvm_lines
from sparkcm.files.locations import TABLE_PREFIX, Location, contents
from sparkcm.files.staging import is_taken, protect, swap, workspace_for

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
        """In order. `verify` is called once all rows are computed, and may raise to undo it all."""
        self.check()
        if self._table is not None:
            self.engine.catalogue().write(rows, self._table, self.mode, verify)
            return
        place = self._place
        appending = self.mode == "append" and is_taken(place)
        with workspace_for(place) as workspace:
            staged = workspace / "new"
            if self._suffix != ".parquet":
                self._write_text(rows, staged, place if appending else None)
            else:
                if appending:
                    old = self.engine.read_columnar(place, _parts(place)[:1], "parquet")
                    require_appendable(rows.schema, old.rows.schema, str(place))
                rows.write_parquet(staged, one_file=appending)
                (staged / _MARKER).write([])
            verify()
            self.check()  # the rows may have taken hours
            if appending and self._suffix == ".parquet":
                # One new file, so that it is one step. It is numbered on, to keep the rows' order.
                name = f"part-{len(_parts(place)):05}-{uuid4()}.parquet"
                _parts(staged)[0].rename(place / name)
            else:
                swap(staged, place)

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

    def _write_text(self, rows: Rows, file: Location, extended: Location | None) -> None:
        if self._suffix == ".libsvm":
            header, lines = b"", rows.map(libsvm_lines)
        else:
            delimiter = "\t" if self._suffix == ".tsv" else ","
            header = csv_header(rows.schema.names, delimiter)
            lines = rows.map(partial(csv_lines, delimiter))
        lines.write_lines(file, _to_extend(extended, header) if extended else [header])


def require_appendable(new: pa.Schema, old: pa.Schema, target: str) -> None:
    def described(schema: pa.Schema) -> set[str]:
        return {f"{each.name} ({_outline(each.type)})" for each in schema}

    if odd := described(new) ^ described(old):
        raise DataError(
            f"Cannot append to '{target}': the old and new rows differ in {listing(sorted(odd))}. "
            "Choose another --out, or pass --mode overwrite."
        )


def _outline(kind: pa.DataType) -> str:
    """A type without what a trip through Parquet may change, such as the names within a list."""
    if pa.types.is_timestamp(kind):
        return "timestamp with a zone" if kind.tz else "timestamp"
    parts = [_outline(kind.field(at).type) for at in range(kind.num_fields)]
    return f"{str(kind).partition('<')[0]}<{', '.join(parts)}>" if parts else str(kind)


def _parts(folder: Location) -> list[Location]:
    return [file for file in contents(folder) if file.name.startswith("part-")]


def _to_extend(file: Location, header: bytes) -> list[bytes | Location]:
    """What new lines are to follow."""
    if not (size := file.size()):
        return [header]
    if file.head(len(header)) != header:
        expected = clipped(header.decode().strip(), 200)
        raise DataError(
            f"Cannot append to '{file}': its first line is not {expected!r}. "
            "Choose another --out, or pass --mode overwrite."
        )
    with file.open(size - 1) as end:
        return [file] if end.read(1) == b"\n" else [file, b"\n"]
