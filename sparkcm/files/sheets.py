"""An Excel workbook as CSV, so that its titles, header and totals are read as in any CSV file."""

import csv
import io
from typing import IO

from sparkcm.core.errors import FileError, listing


def is_workbook(name: str) -> bool:
    return name.lower().endswith((".xlsx", ".xlsm"))


def as_csv(stream: IO[bytes], name: str) -> IO[bytes]:
    """Return the one visible sheet that has cells.

    A formula gives the value that was saved with it.
    """
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(stream.read()))
        shown = (x.name for x in book.sheets_metadata if x.visible == SheetVisibleEnum.Visible)
        sheets = [sheet for sheet in map(book.get_sheet_by_name, shown) if sheet.height]
    except CalamineError as error:
        raise FileError(
            f"'{name}' is damaged, has a password, or is no workbook ({error}). Save it again."
        ) from None
    if len(sheets) > 1:
        raise FileError(
            f"'{name}' has several sheets ({listing(each.name for each in sheets)}). Hide all but "
            "the one to read, or save that one as CSV."
        )
    text = io.StringIO()
    csv.writer(text).writerows(map(_spelt, row) for each in sheets for row in each.to_python())
    return io.BytesIO(text.getvalue().encode())


def _spelt(cell: object) -> object:
    """Write a cell as Excel shows it: it stores every number as a double, and shows 7.0 as 7."""
    is_whole = isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53
    return f"{cell:.0f}" if is_whole else cell
