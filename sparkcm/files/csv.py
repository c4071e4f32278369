"""CSV and TSV, read with every cell as it was typed. Every row is checked as it is read."""

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from sparkcm.core.arrays import Flags
from sparkcm.core.errors import DataError
from sparkcm.core.wording import clipped
from sparkcm.files.dialect import MAX_CELL, Dialect, single_spaced
from sparkcm.files.text import CHUNK_BYTES, chunks_of, rest_of_line, stacked
from sparkcm.table import cells
from sparkcm.table.columns import positions

# Kernels pay for each column of each batch, so a wide file gets larger chunks.
_BYTES_A_COLUMN, _LARGEST_CHUNK = 16 << 10, 64 << 20
_NOISE = '[ \t\r\n\\x00\u00a0\ufeff"\\\\]'  # which does not tell one row from another


@dataclass(frozen=True)
class CsvFile:
    name: str
    encoding: str
    dialect: Dialect
    keys: tuple[tuple[str, str | None], ...] = ()  # columns from its path, with their values

    def cut(self, stream: IO[bytes]) -> Iterator[bytes]:
        """Return chunks of standard CSV in UTF-8, none of which ends within a quoted cell."""
        lines = io.TextIOWrapper(stream, self.encoding, newline="")
        size = int(np.clip(self.dialect.width * _BYTES_A_COLUMN, CHUNK_BYTES, _LARGEST_CHUNK))
        try:
            for _ in range(self.dialect.lines_to_drop):
                lines.readline()
            while text := lines.read(size) + rest_of_line(lines, self.name):
                yield self._closed(text.removeprefix("\ufeff"), lines).encode()
        except UnicodeError:
            raise DataError(
                f"'{self.name}' is not {self.encoding.upper()} throughout. Pass its --encoding, "
                "such as cp1252."
            ) from None

    def parse(self, chunk: bytes) -> pa.Table:
        """Parse a chunk, without its blank rows, titles and headers."""
        dialect, ragged = self.dialect, list[str]()
        skipped = {"", *(re.sub(_NOISE, "", "".join(row)) for row in dialect.repeatable)}

        def on_misfit(row: pyarrow.csv.InvalidRow) -> str:
            if re.sub(_NOISE, "", row.text.replace(dialect.delimiter, "")) not in {
                each.replace(dialect.delimiter, "") for each in skipped
            }:
                ragged.append(row.text)
            return "error" if ragged else "skip"

        names = [str(at) for at in range(dialect.width)]
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(chunk + b"\n"),
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=len(chunk) + 1, column_names=names
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=dialect.delimiter,
                    newlines_in_values=True,
                    invalid_row_handler=on_misfit,
                ),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
        except pa.ArrowInvalid as error:
            raise self._ragged(ragged[0] if ragged else str(error)) from None
        if (is_skipped := self._are_among(table, skipped)).any():
            table = table.filter(~is_skipped)
        for spare in table.columns[len(dialect.names) :]:
            if (filled := pc.not_equal(cells.trimmed(spare), "")).to_numpy().any():
                (row,) = table.filter(filled)[:1].to_pylist()
                raise self._ragged(dialect.delimiter.join(cell or "" for cell in row.values()))
        keys = [pa.repeat(pa.scalar(value, pa.string()), len(table)) for _, value in self.keys]
        return pa.table([*table.columns[: len(dialect.names)], *keys], self.columns)

    @property
    def columns(self) -> list[str]:
        return [*self.dialect.names, *(name for name, _ in self.keys)]

    def _are_among(self, table: pa.Table, texts: set[str]) -> Flags:
        def among(joined: pa.ChunkedArray, known: Sequence[str]) -> Flags:
            squeezed = pc.replace_substring_regex(joined, _NOISE, "")
            return pc.is_in(squeezed, pa.array(known)).to_numpy()

        firsts = ["", *(row[0] for row in self.dialect.repeatable)]
        chosen = pc.is_in(cells.trimmed(table[0]), pa.array(firsts)).to_numpy().copy()
        if chosen.any():
            rows = table.filter(chosen).columns
            joined = pc.binary_join_element_wise(*rows, "", null_handling="replace")
            chosen[chosen] = among(joined, list(texts))
        return chosen

    def _closed(self, text: str, lines: IO[str]) -> str:
        """Return the text as standard CSV, with further lines until its last quoted cell ends."""
        delimiter = rf"\x{{{ord(self.dialect.delimiter):x}}}"
        opened = '"(?:[^"]|"")*'
        cell = rf'(?:{opened}" *|[^"{delimiter}\r\n][^{delimiter}\r\n]*|)'
        before, limit = rf"\A(?:{cell}[{delimiter}\r\n])*", len(text) + MAX_CELL
        while '"' in (standard := self._standard(text)):
            if _matches(standard, rf"{before}{cell}\z"):
                break
            more = [""]
            while (
                '"' not in more[-1]
                and len(more) < MAX_CELL
                and (line := rest_of_line(lines, self.name))
            ):
                more.append(line)
            text += "".join(more)
            if (
                len(more) == 1
                or len(text) > limit
                or not _matches(standard, rf"{before}{opened}\z")
            ):
                odd = (each for each in standard.splitlines() if each.count('"') % 2)
                near = clipped(next(odd, ""), 80)
                raise DataError(
                    f"'{self.name}' has a quote that is not closed where its cell ends"
                    f"{f', perhaps in {near!r}' if near else ''}. Write a quote within a quoted "
                    'cell as "".'
                )
        return standard

    def _standard(self, text: str) -> str:
        """Rewrite CSV without backslashes as escapes, and without spaces after the delimiters."""
        if self.dialect.escape == "\\":
            text = re.sub(r'(?s)"(?:[^"\\]|\\.)*"', _with_doubled_quotes, text)
        if self.dialect.padded and self.dialect.delimiter == " ":
            return single_spaced(text)
        if self.dialect.padded:
            starts = f"(?<![^{re.escape(self.dialect.delimiter)}\r\n])"
            text = re.sub(f'{starts} *("[^"]*(?:""[^"]*)*")|{starts} +', r"\1", text)
        return text

    def _ragged(self, row: str) -> DataError:
        return DataError(
            f"The row {clipped(row, 80)!r} of '{self.name}' does not have "
            f"{len(self.dialect.names)} cells. Fix or remove it."
        )


def parse_chunks(files: Sequence[CsvFile], batch: pa.RecordBatch) -> pa.RecordBatch:
    """Parse the chunks. Files are joined by their columns' names."""
    names, tables = files[0].columns, []
    for number, chunk in chunks_of(batch):
        table = files[number].parse(chunk)
        tables.append(table.select(positions(table.column_names, names, "")).rename_columns(names))
    return stacked(tables, pa.schema(dict.fromkeys(names, pa.string())))


def _matches(text: str, pattern: str) -> bool:
    return pc.match_substring_regex(pa.array([text], pa.large_string()), pattern)[0].as_py()


def _with_doubled_quotes(cell: re.Match[str]) -> str:
    return re.sub(r'\\(["\\])', lambda each: '""' if each[1] == '"' else "\\", cell[0])
