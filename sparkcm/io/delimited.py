"""CSV files as a frame of strings, in which every row is checked as it is read."""

import re
from dataclasses import dataclass

from pyspark.sql import DataFrame, SparkSession

from sparkcm.core.errors import DataError, listing
from sparkcm.core.notices import Notice
from sparkcm.engine.sql import literal
from sparkcm.io.cells import failure, literals
from sparkcm.io.dialect import MAX_CELL, MAX_COLUMNS, Dialect, Sample, decode, sniff
from sparkcm.io.files import Location

_MAX_HEAD = 16 << 20
_WORTH_SPLITTING = 128 << 20
_NOISE = '[ \t\r\n\0\u00a0\ufeff"\\\\]'  # where Python's parser and Spark's may differ


@dataclass(frozen=True)
class Scan:
    """How Spark is to read a file."""

    dialect: Dialect
    encoding: str
    multiline: bool  # cells may hold line breaks, so one task reads the whole file
    has_breaks: bool  # and some in the sample do
    unproven: tuple[int, ...]  # text columns that are known to be UTF-8 only within the sample

    def read(self, spark: SparkSession, files: list[Location], keys: dict[str, str]) -> DataFrame:
        """The files' rows; `keys` are further columns, with the SQL that gives each."""
        dialect = self.dialect
        if not self.encoding.startswith("utf"):
            spark.conf.set("spark.sql.legacy.javaCharsets", "true")  # else no Windows-1252
        cells = [f"`#{index}`" for index in range(dialect.width)]
        frame = spark.read.options(
            sep=dialect.delimiter,
            escape=dialect.escape,
            encoding=re.sub("-([lb]e)$", r"\1", self.encoding),
            header=bool(dialect.skipped),
            multiLine=self.multiline,
            ignoreLeadingWhiteSpace=dialect.padded,
            unescapedQuoteHandling="RAISE_ERROR",
            columnNameOfCorruptRecord="ragged",
            maxColumns=2 * MAX_COLUMNS,
            maxCharsPerColumn=MAX_CELL,
            recursiveFileLookup=True,
        ).csv(
            [file.pattern for file in files],
            schema=", ".join(f"{cell} STRING" for cell in [*cells, "ragged"]),
        )
        values = list(cells)
        if self.multiline:  # here Spark keeps a byte-order mark, and knows one kind of line end
            values[0] = f"ltrim('\ufeff', {values[0]})"
            values[-1] = f"nullif(rtrim('\\r', {values[-1]}), '')"
        columns = dict(zip(dialect.names, values, strict=False)) | keys
        return frame.where(self._is_data(cells)).selectExpr(*columns.values()).toDF(*columns)

    def _is_data(self, cells: list[str]) -> str:
        """False for blank rows, titles and headers; an error for a row that would be misread."""
        dialect = self.dialect

        def refusal(cause: str) -> str:
            start = f"concat_ws({literal(dialect.delimiter)}, {', '.join(cells[:5])})"
            row = f"translate(left(coalesce(ragged, {start}), 80), '\\r\\n', '  ')"
            # This also hides the filter from the optimiser, which takes minutes over a wide one.
            file = "url_decode(replace(substring_index(input_file_name(), '/', -1), '+', '%2B'))"
            return failure("'The row \"'", row, "'\" of '", file, literal(cause))

        ragged = refusal(
            f" does not have {len(dialect.names)} cells. Mend or remove it; "
            "if cells hold line breaks, save the table as Parquet."
        )
        unclosed = refusal(" has a quote that is never closed. Close or remove it.")
        garbled = refusal(" is not UTF-8. Pass the file's --encoding, such as cp1252.")
        spare = ", ".join(cells[len(dialect.names) :]) or "NULL"
        texts = ", ".join(cells[at] for at in self.unproven) or "NULL"
        return f"""CASE
            WHEN {self._is_skipped(cells)} THEN false
            WHEN ragged IS NOT NULL OR trim(concat_ws('', {spare})) != '' THEN {ragged}
            WHEN {self._has_swallowed_rows(cells[-1])} THEN {unclosed}
            WHEN contains(concat_ws('', {texts}), '\ufffd') THEN {garbled}
            ELSE true
        END"""

    def _is_skipped(self, cells: list[str]) -> str:
        """Naming every cell also stops Spark from pruning columns, which would hide ragged rows."""
        rows = [row[: self.dialect.width] for row in self.dialect.skipped]
        if rows and not any(map(str.isalpha, "".join(rows[0]))):
            del rows[0]  # Spark drops the first line itself, and data may look like a header 0,1,2

        def among(text: str, known: list[str]) -> str:
            squeezed = literals(re.sub(_NOISE, "", each) for each in ["", *known])
            return f"regexp_replace(concat_ws('', {text}), {literal(_NOISE)}, '') IN ({squeezed})"

        quick = among(cells[0], [row[0] for row in rows])
        return f"{quick} AND {among(', '.join(cells), [''.join(row) for row in rows])}"

    def _has_swallowed_rows(self, cell: str) -> str:
        """Spark lets an unclosed quote run on to the end of the file, and so over a whole row."""
        if self.has_breaks:
            return "false"
        other = rf"[^\n\u{ord(self.dialect.delimiter):04x}]*+"
        last_row = rf"\n(?:{other}[^\n]){{{self.dialect.width - 1}}}{other}\s*\z"
        return f"contains({cell}, '\\n') AND {cell} RLIKE {literal(last_row)}"


def inspect(
    file: Location, size: int, *, delimiter: str | None, encoding: str | None, header: bool
) -> tuple[Scan, Sample]:
    """Judge a file by its first `size` bytes, or by more if its lines are long."""
    head = file.head(size)
    while len(head) == size < _MAX_HEAD and max(map(head.count, b"\r\n")) < 20:
        head = file.head(size := size * 4)
    whole = len(head) < size
    text, found = decode(head, whole, encoding, str(file))
    if not whole and not re.search(r"[\r\n]", text):
        raise DataError(f"'{file}' has a line of over {_MAX_HEAD >> 20} MiB. Is it a CSV file?")
    sample = sniff(text, whole, str(file), delimiter, header)
    if found == "cp1252" and not encoding:
        message = f"'{file}' is not UTF-8, and was read as Windows-1252. Else pass --encoding."
        sample.notices.append(Notice("guessed_encoding", message))
    has_breaks = any(line.count('"') % 2 for line in re.split(r"[\r\n]", text)[:-1])
    multiline = (
        found.startswith(("utf-16", "utf-32"))
        or has_breaks
        or (not whole and file.size() < _WORTH_SPLITTING)
    )
    is_guess = not whole and not encoding and found == "utf-8" and "\ufffd" not in text
    unproven = sample.text_columns() if is_guess else ()
    return Scan(sample.dialect, found, multiline, has_breaks, unproven), sample


def require_same_columns(files: list[Location], scans: list[Scan]) -> None:
    """Files are joined by their columns' names, so only the order may differ."""
    expected = {name.casefold() for name in scans[0].dialect.names}
    for file, scan in zip(files, scans, strict=True):
        if odd := expected ^ {name.casefold() for name in scan.dialect.names}:
            raise DataError(
                f"'{file}' and '{files[0]}' have different columns: only one has "
                f"{listing(sorted(odd))}. Pass a glob that matches the files of one table."
            )
