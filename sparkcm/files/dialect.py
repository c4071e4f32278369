"""How a CSV file was saved, judged from its first lines."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate, takewhile

import numpy as np
import pyarrow as pa

from sparkcm.core.errors import DataError, counted, listing
from sparkcm.core.notices import Notice
from sparkcm.core.wording import clipped
from sparkcm.table.cells import MISSING, number_pattern, numbers

MAX_COLUMNS = 20_000
MAX_CELL = 1 << 20

_DELIMITERS = ",;|\t"
_SNIFFED_CHARACTERS, _FEWEST_SNIFFED_LINES = 8_000, 4
_MAX_TITLES = 50
_NUMBER = {mark: re.compile(number_pattern(mark)) for mark in ".,"}
_SLASHED = re.compile(r"\d\d?[-/.]\d\d?[-/.]\d{4}")
_TOTAL = re.compile(r"((grand |sub-?)?totals?|sum|average)( ?\(.*\))?:?", re.IGNORECASE)

Row = tuple[str, ...]


@dataclass(frozen=True)
class Dialect:
    """All that is needed to read a file's rows."""

    delimiter: str
    escape: str
    padded: bool  # a space follows each delimiter; or if that is a space, any number do
    names: Row
    width: int  # cells in a row: more than the names where rows end in delimiters
    repeatable: tuple[Row, ...]  # the header, titles and totals, skipped wherever they stand
    lines_to_drop: int  # up to a header such as 0,1,2, which a row of data may look like


@dataclass(frozen=True)
class Sample:
    """What a file's first rows show."""

    dialect: Dialect
    rows: list[Row]
    notices: list[Notice]
    last_rows: list[Row]  # of a file that is longer than the sample


def sniff(
    text: str, whole: bool, file: str, delimiter: str | None, header: bool, end: str = ""
) -> Sample:
    """Return the dialect of a file that begins with `text`, which is all of it if `whole`.

    Otherwise `end` is the text of its last bytes.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL))
    if hint := re.match(r'"?sep=([^"\r\n])"?\1*[\r\n]', text):
        delimiter = delimiter or hint[1]
    if padded := delimiter in (None, " ") and _is_aligned(text, whole):
        text, end, delimiter = single_spaced(text), single_spaced(end), " "
    delimiter = delimiter or _likely_delimiter(text)
    padded |= delimiter != " " and text.count(delimiter + " ") > 0.8 * text.count(delimiter)
    escape, lines = _parse(text, whole, file, delimiter, padded)
    if not (rows := list(lines.values())):
        raise DataError(f"'{file}' is empty. Check the export that made it.")
    width = _usual_width(rows)
    if width > MAX_COLUMNS:
        raise DataError(
            f"'{file}' has {width:,} columns; the limit is {MAX_COLUMNS:,}. Use LIBSVM."
        )

    start = _header_index(rows, width, file) + 1 if header else _titles(rows, width, bool(hint))
    above, body = rows[:start], rows[start:]
    last = [] if whole else _last_rows(end, delimiter)
    strays = _totals(body + last)
    strays += [row for row in body[:1] if header and width > 1 and _is_ruled(row)]
    body = [row for row in body if row not in above and row not in strays]
    written = above[-1] if header else ("",) * width
    used = max(map(_extent, [written, *body]))
    if len(written) < used <= width or _extent(written) > width:
        width = used = len(written)  # the header is right, and the rows are not
    for line, row in lines.items():
        if len(row) != width and row not in above and row not in strays:
            raise DataError(
                f"Line {line:,} of '{file}' has {counted(len(row), 'cell')}, not {width}: "
                f"{clipped(delimiter.join(row), 80)!r}. Fix or remove it, put quotes around cells "
                f"that hold {delimiter!r}, or pass the right --delimiter."
            )

    names, notices = _unique_names(written[:used], file)
    if stray := above[bool(hint) : -1 if header else None] + strays:
        shown = listing((repr(" ".join(filter(None, row))) for row in stray), most=3)
        message = f"Skipped {counted(len(stray), 'title, units or totals line')} of '{file}'."
        notices.append(Notice("skipped_lines", message, f"Skipped: {shown}."))
    is_named = not header or any(map(str.isalpha, "".join(written)))
    repeatable = tuple(row for row in (*above, *strays) if is_named or row != written)
    lines_to_drop = 0 if is_named else list(lines)[start - 1]
    dialect = Dialect(delimiter, escape, padded, names, width, repeatable, lines_to_drop)
    return Sample(dialect, body, notices, [row for row in last if len(row) == width])


def single_spaced(text: str) -> str:
    """Put just one space between columns that are aligned with spaces or tabs."""
    trimmed = re.sub(r'("[^"]*")|(?<![^\r\n])[ \t]+|[ \t]+(?![^\r\n])', r"\1", text)
    return re.sub(r'("[^"]*")|[ \t]{2,}|\t', lambda found: found[1] or " ", trimmed)


def sampled_dates(samples: list[Sample]) -> pa.Table:
    """Return the sampled cells of the columns that begin with a date like 31/01/2024."""
    dates: dict[str, list[str]] = {}
    for each in samples:
        firsts = zip(each.dialect.names, zip(*each.rows[:50], strict=False), strict=False)
        for at, (name, column) in enumerate(firsts):
            if any(map(_SLASHED.match, column)):
                dates.setdefault(name, []).extend(row[at] for row in each.rows + each.last_rows)
    most = max(map(len, dates.values()), default=0)
    return pa.table({name: cells + [""] * (most - len(cells)) for name, cells in dates.items()})


def decimal_mark(samples: list[Sample], file: str, usual: str | None = None) -> str:
    """Return the mark under which whole columns read as numbers, else `usual`. 1.234 is never
    guessed.
    """
    proofs: dict[str, str] = {}
    doubts = []
    delimiter = samples[0].dialect.delimiter
    for column in (column for each in samples for column in zip(*each.rows, strict=True)):
        marked = [cell for cell in dict.fromkeys(column) if "." in cell or "," in cell]
        if not marked or not _mostly_numbers(column):
            continue
        for cell in marked:
            marks = [mark for mark in ".," if _NUMBER[mark].match(cell)]
            if len(marks) == 1 and cell.count(".") < 3:  # not an IP address
                proofs.setdefault(marks[0], cell)
            elif len(marks) == 2 and (delimiter == ";" or ("," in cell and delimiter != ",")):
                doubts.append(cell)
    if usual and not proofs:
        return usual
    if len(proofs) == 2 and delimiter != ",":
        problem = f"has both {proofs['.']} and {proofs[',']}"
    elif doubts and not proofs:
        problem = f"has numbers like {doubts[0]}, which may be decimals or thousands"
    else:
        return "," if list(proofs) == [","] else "."
    raise DataError(f"'{file}' {problem}. Name the decimal mark with --decimal . or --decimal ,")


def _is_aligned(text: str, whole: bool) -> bool:
    """Tell whether spaces alone cut every line into as many cells, some of which are numbers."""
    lines = text[: 4 * _SNIFFED_CHARACTERS].splitlines()
    lines = lines if whole and len(text) <= 4 * _SNIFFED_CHARACTERS else lines[:-1] or lines
    lines = [re.sub('"[^"]*"', "_", line) for line in lines if line.strip()]
    rows, bare = [line.split() for line in lines], "\n".join(lines)
    if re.search("[,;|]", bare) or ("  " if "\t" in bare else " ") not in bare:
        return False
    is_even = len(set(map(len, rows))) == 1 and len(rows[0]) > 1
    has_numbers = (any if "  " in bare else all)(map(_is_number, rows[-1]))  # not "Tier 1"
    return is_even and (len(rows[0]) > 3 or has_numbers)


def _last_rows(end: str, delimiter: str) -> list[Row]:
    """Parse the last lines. The first may be cut, and is left out."""
    lines = re.split(r"[\r\n]+", end.replace("\0", ""))[1:]
    rows = (tuple(map(str.strip, next(csv.reader([x], delimiter=delimiter), ()))) for x in lines)
    return [row for row in rows if any(row)]


def _is_ruled(row: Row) -> bool:
    """Tell whether it is a line of dashes, as under a header whose columns have no units."""
    return all(re.fullmatch(r"[-–—=_+ ]*|[\[(]-+[\])]", cell) for cell in row)


def _likely_delimiter(text: str) -> str:
    """Ask CleverCSV, which is so slow that it gets just the first lines, and only for a choice."""
    if not any(each in text for each in _DELIMITERS[1:]):
        return ","
    from clevercsv import Detector

    lines = re.findall(r"[^\r\n]*[^\s\0][^\r\n]*", text[: 32 * _SNIFFED_CHARACTERS])
    count = sum(end < _SNIFFED_CHARACTERS for end in accumulate(map(len, lines)))
    head = "\n".join(lines[: max(count, _FEWEST_SNIFFED_LINES)]).replace("\0", "")
    found = Detector().detect(head + "\n", delimiters=list(_DELIMITERS))
    return found.delimiter if found and found.delimiter else ","


def _parse(
    text: str, whole: bool, file: str, delimiter: str, padded: bool
) -> tuple[str, dict[int, Row]]:
    """Return what escapes a quote (another quote, or Spark's backslash), and filled rows
    by line.
    """
    for escape in '"\\' if '\\"' in text else '"':
        source = io.StringIO(text.replace("\0", ""), newline="")
        reader = csv.reader(
            source,
            delimiter=delimiter,
            escapechar=None if escape == '"' else escape,
            skipinitialspace=padded,
            strict=True,
        )
        rows, line = {}, 1
        try:
            for cells in reader:
                rows[line] = tuple(cell.strip() for cell in cells)
                line = reader.line_num + 1
        except csv.Error as error:
            if "field limit" in str(error):
                raise DataError(
                    f"Line {line:,} of '{file}' has a cell of over {MAX_CELL:,} characters, or a "
                    "quote that is never closed. Shorten or close it."
                ) from None
            if whole or source.read(1):
                continue
        else:
            if rows and not whole:
                rows.popitem()  # cut off in the middle
        return escape, {line: row for line, row in rows.items() if any(row)}
    raise DataError(
        f"Line {line:,} of '{file}' has a quote that is not closed where its cell ends. "
        'Write a quote within a quoted cell as "", or pass the right --delimiter.'
    )


def _usual_width(rows: list[Row]) -> int:
    widths = Counter(map(len, rows))
    return max(widths, key=lambda width: (widths[width] * min(width, 2), width))


def _header_index(rows: list[Row], width: int, file: str) -> int:
    """Return the fullest row above the first row of data."""
    full = [row for row in rows if len(row) == width][:200]
    columns = list(zip(*full[1:], strict=True))
    numeric = [index for index, column in enumerate(columns) if _mostly_numbers(column)]
    most = max(map(_filled, full))

    def is_full(row: Row) -> bool:
        return len(row) == width and 2 * _filled(row) > most

    def is_data(row: Row) -> bool:
        if not is_full(row):
            return False
        cells = [row[index] for index in numeric]
        # A word that other rows have there too is a value, such as "5more" among 2, 3 and 4.
        are_shared = (any(x[i] == row[i] and x != row for x in full) for i in numeric if row[i])
        return any(map(_is_number, cells)) or not _present(cells) or all(are_shared)

    def is_names(row: Row) -> bool:
        words = _present(row[i] for i in numeric if len(row) == width)
        return len(words) == len(numeric) > 1 and not any(map(_is_number, words))

    first = next((index for index, row in enumerate(rows[:_MAX_TITLES]) if is_data(row)), 0)
    if first + 1 < len(rows) and is_names(rows[first + 1]) and rows[first + 1] not in rows[:first]:
        first += 2  # that was a title with a number in it
    best = max(range(first), key=lambda index: _filled(rows[index]), default=first)
    header = rows[best]
    is_indexed = not header[0] and all(header[1:])  # as pandas writes it
    if 2 * _filled(header) <= most and not is_indexed:
        best = first
    lacks_names = (
        _lacks_names(rows[first], columns, numeric) if numeric else _recurs(rows[first], full)
    )
    if best == first and lacks_names:
        raise DataError(
            f"'{file}' seems to have no header: it begins with {listing(rows[first], most=5)}. "
            "Add a line of column names, or pass --no-header to call them _c0, _c1, …, "
            "or the right --delimiter."
        )
    for row in rows[best + 1 : first]:
        words = _present(row[i] for i in numeric if i < len(row))
        is_units = len(words) > 1 or 0 < len(words) == len(_present(row))
        if (
            row != rows[best]
            and is_units
            and not _is_ruled(row)
            and not any(map(_is_number, words))
        ):
            raise DataError(
                f"'{file}' seems to have a second header line: {listing(filter(None, row))}. "
                "Keep one line of column names."
            )
    return best


def _titles(rows: list[Row], width: int, has_hint: bool) -> int:
    """Return how many rows stand above the data, where there is no header.

    A title is a cell of words.
    """
    begins_with_number = _mostly_numbers(tuple(row[0] for row in rows if _extent(row) > 1))

    def is_title(row: Row) -> bool:
        is_words = _extent(row) == 1 < width and not _is_number(row[0]) and _present(row)
        # A spreadsheet pads its title to the full width, and so it could be a row with gaps.
        return bool(is_words and (len(row) < width or begins_with_number))

    titles = takewhile(is_title, rows[has_hint:_MAX_TITLES])
    return has_hint + len(list(titles))


def _lacks_names(row: Row, columns: list[Row], numeric: list[int]) -> bool:
    """Tell whether a row is like those below it. Names may be numbers, as in 0,1,2,label."""
    for index, (cell, column) in enumerate(zip(row, columns, strict=False)):
        is_word = cell.lower() not in MISSING and not _is_number(cell)
        repeats = 2 * len(set(column)) <= len(column)
        if is_word and (index in numeric or (repeats and cell not in column)):
            return False
    return len(row) < 3 or list(filter(None, row)) != [str(n) for n in range(_filled(row))]


def _recurs(row: Row, rows: list[Row]) -> bool:
    """Tell whether each of a row's cells is found in its column again, in rows of other content."""
    others = list(zip(*(each for each in rows if each != row), strict=True))
    return bool(others) and all(cell in column for cell, column in zip(row, others, strict=False))


def _totals(body: list[Row]) -> list[Row]:
    """Return the rows of totals and averages that end a table."""
    ends = list(takewhile(lambda row: _TOTAL.fullmatch(next(filter(None, row))), body[::-1]))[::-1]
    above = body[: len(body) - len(ends)]
    return ends if any(_ends_in_totals([*above, row]) for row in ends[:3]) else []


def _ends_in_totals(body: list[Row]) -> bool:
    """Tell whether the last row is unlike the rows above it, as their totals would be."""
    if len(body) < 3:
        return False
    *others, last = body
    firsts = tuple(row[0] for row in others)
    if any(map(_TOTAL.fullmatch, firsts)):
        return False
    if _filled(last) < min(map(_filled, others[-3:])) or _mostly_numbers(firsts):
        return True
    if len(others) < 3:  # two numbers may well add up to a third
        return False
    columns = zip(*(row for row in body if len(row) == len(last)), strict=True)
    values = (numbers(pa.array(each), mark) for each in columns for mark in ".,")
    return any(
        abs(x[-1]) >= 0.99 * abs(np.nansum(x[:-1])) > np.nanmax(np.abs(x[:-1]), initial=0)
        for x in values
    )


def _unique_names(written: Row, file: str) -> tuple[Row, list[Notice]]:
    names: dict[str, str] = {}
    copies: Counter[str] = Counter()
    renamed = []
    for index, cell in enumerate(written):
        name = stem = cell or f"_c{index}"
        while name.casefold() in names:
            copies[stem] += 1
            name = f"{stem}_{copies[stem] + 1}"
        names[name.casefold()] = name
        if name != stem:
            renamed.append(name)
    message = f"Some columns of '{file}' share a name; the later ones are now {listing(renamed)}."
    return tuple(names.values()), [Notice("duplicate_columns", message)] if renamed else []


def _is_number(cell: str) -> bool:
    return any(pattern.match(cell) for pattern in _NUMBER.values())


def _mostly_numbers(column: Row) -> bool:
    cells = _present(column)
    return 2 * sum(map(_is_number, cells)) > len(cells)


def _present(cells: Iterable[str]) -> list[str]:
    """Return the cells that are neither empty nor a word for missing."""
    return [cell for cell in cells if cell.lower() not in MISSING]


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _extent(row: Row) -> int:
    """Return the number of cells up to the last that is filled."""
    return next((index for index in range(len(row), 0, -1) if row[index - 1]), 0)
