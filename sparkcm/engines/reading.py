"""The one way in: a file, folder, glob or catalogue table as `Rows`, on either engine."""

import re
from dataclasses import replace
from functools import partial

from sparkcm.core.errors import DataError, FileError, NoRowsError, listing
from sparkcm.core.notices import Notice
from sparkcm.core.runtime.threads import in_threads
from sparkcm.files import csv, json_rows, libsvm
from sparkcm.files.dialect import MAX_COLUMNS, Sample, decimal_mark, sampled_dates, sniff
from sparkcm.files.formats import ReadOptions, common_format
from sparkcm.files.locations import (
    REQUESTS_AT_ONCE,
    TABLE_PREFIX,
    Location,
    data_files,
    partition_keys,
)
from sparkcm.files.sheets import is_workbook
from sparkcm.files.staging import require_settled
from sparkcm.files.table_logs import committed
from sparkcm.files.text import TextFile, decode, whole_lines
from sparkcm.rows import Engine, Table
from sparkcm.table.dates import date_orders

_HEAD_BYTES, _LONGEST_HEAD, _TAIL_BYTES = 256 << 10, 16 << 20, 32 << 10
_SAMPLED_FILES, _MOST_NOTICES = 32, 10

# A smaller CSV file is read from end to end, so its cells may hold line breaks anywhere.
_WORTH_SPLITTING = 128 << 20


def read_table(engine: Engine, source: str, options: ReadOptions | None = None) -> Table:
    """Open a file, folder, glob, URI or table:NAME, whose format its name and content tell."""
    options = options or ReadOptions()
    decimal = options.decimal or "."
    if source.startswith(TABLE_PREFIX):
        return replace(engine.catalogue().read(source.removeprefix(TABLE_PREFIX)), decimal=decimal)
    root = engine.location(source)
    files = _files(root, options)
    root = engine.location(options.within) if options.within else root
    match options.format or common_format(files, options):
        case "csv" | "tsv":
            return _read_csv(engine, root, files, options)
        case "libsvm":
            return _read_libsvm(engine, files)
        case "json" | "jsonl":
            table = _read_json(engine, root, files, options)
        case columnar:
            table = engine.read_columnar(root, files, columnar)
    if (width := len(table.rows.schema)) > MAX_COLUMNS:
        raise DataError(
            f"'{root}' has {width:,} columns; the limit is {MAX_COLUMNS:,}. "
            "Put the features in one column of vectors."
        )
    return replace(table, decimal=decimal)


def _files(source: Location, options: ReadOptions) -> list[Location]:
    """List the files. One that the user has named is read, whatever a log above it says."""
    require_settled(source.resolved())
    files = data_files(source)
    if (options.within or files[0].uri != source.uri) and not (files := committed(files)):
        raise FileError(
            f"'{source}' is the output of a streaming query that has not committed it. Wait for "
            "the query, and read the folder that holds its _spark_metadata."
        )
    if not (files := [file for file in files if file.size()]):
        raise NoRowsError(f"'{source}' is empty. Check the export that made it.")
    return files


def _read_libsvm(engine: Engine, files: list[Location]) -> Table:
    chunks = engine.read_chunks([TextFile.of(file, whole_lines) for file in files])
    parse = partial(libsvm.parse_chunks, list(map(str, files)))
    return Table(chunks.map(parse), "libsvm", ".", label_sets=chunks.map(partial(parse, sets=True)))


def _read_json(
    engine: Engine, root: Location, files: list[Location], options: ReadOptions
) -> Table:
    parsers, texts = [], []
    heads = in_threads(lambda file: file.head(_HEAD_BYTES // 16), files, REQUESTS_AT_ONCE)
    for file, first_bytes in zip(files, heads, strict=True):
        head, encoding = decode(first_bytes, False, options.encoding, str(file))
        if encoding != "utf-8":
            raise FileError(f"'{file}' is JSON, but not in UTF-8. Save it again as UTF-8.")
        keys = tuple(partition_keys(root, file).items())
        parsers.append(parser := json_rows.JsonFile(str(file), head.lstrip().startswith("["), keys))
        texts.append(TextFile.of(file, parser.cut, can_split=not parser.is_array))
    chunks = engine.read_chunks(texts)
    if not (schema := chunks.reduce(json_rows.json_schema(parsers))):
        raise NoRowsError(f"'{root}' has no rows. Check the export that made it.")
    return Table(chunks.map(partial(json_rows.parse_chunks, parsers, schema)), "json")


def _read_csv(engine: Engine, root: Location, files: list[Location], options: ReadOptions) -> Table:
    size = max(_HEAD_BYTES // len(files), _HEAD_BYTES // 16)
    parsers, texts, notices = [], [], []
    samples: list[Sample] = []
    delimiters: dict[str, str] = {}  # by first line, since the files of a folder are mostly alike
    ends = in_threads(partial(_ends, size, options.encoding), files, REQUESTS_AT_ONCE)
    for file, (head, is_whole, encoding, end) in zip(files, ends, strict=True):
        is_sheet = is_workbook(file.name)
        first_line = re.split("[\r\n]", head, maxsplit=1)[0]
        delimiter = "," if is_sheet else options.delimiter or delimiters.get(first_line)
        sample = sniff(head, is_whole, str(file), delimiter, options.header, end)
        if (dialect := sample.dialect).delimiter in first_line:
            delimiters[first_line] = dialect.delimiter
        if not dialect.delimiter.isascii():
            raise DataError(f"'{file}' is split by {dialect.delimiter!r}. Use an ASCII character.")
        notices += sample.notices
        if encoding == "cp1252" and not options.encoding:
            message = f"'{file}' is not UTF-8, and was read as Windows-1252. Else pass --encoding."
            notices.append(Notice("guessed_encoding", message))
        if sample.rows and len(samples) < _SAMPLED_FILES:
            samples.append(sample)
        keys = tuple(partition_keys(root, file).items())
        parsers.append(parser := csv.CsvFile(str(file), encoding, dialect, keys))
        texts.append(_csv_text(file, parser, head))
    if not samples:
        raise NoRowsError(f"'{root}' has a header but no rows. Check the export that made it.")
    _require_same_columns(parsers)
    # A workbook's numbers have no mark of their own, and are written out with a point.
    usual = "." if is_workbook(files[0].name) else options.usual_decimal
    decimal = options.decimal or decimal_mark(samples, str(root), usual)
    rows = engine.read_chunks(texts).map(partial(csv.parse_chunks, parsers))
    orders = date_orders(sampled_dates(samples))
    return Table(rows, "csv", decimal, tuple(notices[:_MOST_NOTICES]), date_orders=orders)


def _ends(size: int, encoding: str | None, file: Location) -> tuple[str, bool, str, str]:
    """Return a file's first text, whether that is all, its encoding, and its last text."""
    head, encoding = file.head(size), "utf-8" if is_workbook(file.name) else encoding
    while len(head) == size < _LONGEST_HEAD and max(map(head.count, b"\r\n")) < 20:
        head = file.head(size := size * 4)
    is_whole = len(head) < size
    text, found = decode(head, is_whole, encoding, str(file))
    if not is_whole and not re.search(r"[\r\n]", text):
        raise DataError(f"'{file}' has a line of over {_LONGEST_HEAD >> 20} MiB. Is it a CSV file?")
    is_part = file.name.startswith("part-")  # which a program wrote, without totals
    end = "" if is_whole or is_part else file.tail(_TAIL_BYTES).decode(found, "replace")
    return text, is_whole, found, end


def _csv_text(file: Location, parser: csv.CsvFile, head: str) -> TextFile:
    is_wide = parser.encoding.startswith(("utf-16", "utf-32"))
    line_end = None if is_wide else "\n" if "\n" in head else "\r"
    has_breaks = any(line.count('"') % 2 for line in re.split(r"[\r\n]", head)[:-1])
    can_split = file.size() >= _WORTH_SPLITTING and not (has_breaks or parser.dialect.lines_to_drop)
    return TextFile.of(file, parser.cut, line_end, can_split)


def _require_same_columns(files: list[csv.CsvFile]) -> None:
    """Refuse files with other columns. They are joined by name, so only the order may differ."""
    expected = {name.casefold() for name in files[0].columns}
    for file in files:
        if odd := expected ^ {name.casefold() for name in file.columns}:
            raise DataError(
                f"'{file.name}' and '{files[0].name}' have different columns: only one has "
                f"{listing(sorted(odd))}. Pass a glob that matches the files of one table."
            )
