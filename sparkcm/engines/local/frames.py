"""Rows that a user has in memory, as Arrow: a pandas frame, any Arrow stream, or dicts."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import pandas as pd
import pyarrow as pa

from sparkcm.core.errors import DataError
from sparkcm.table.arrow_streams import as_table, is_arrow_frame
from sparkcm.table.named_scores import as_map
from sparkcm.table.types import with_usual_types


def as_arrow(rows: Any, wanted: Iterable[str] | None = None) -> pa.Table:
    """Convert the rows, or just their `wanted` columns. A dict of plain values is one row."""
    if is_arrow_frame(rows):
        return as_table(rows)
    columns = [(str(name), values) for name, values in _columns(rows)]
    if wanted is not None:
        # If one is absent all are kept, so that the error can list them.
        folded = {name.casefold() for name in wanted}
        chosen = [each for each in columns if each[0].casefold() in folded]
        columns = chosen if len(chosen) >= len(folded) else columns
    arrays = [_as_array(name, values) for name, values in columns]
    if len(set(map(len, arrays))) > 1:
        raise DataError("The columns differ in length. Give each one value for every row.")
    return pa.table(with_usual_types(arrays, [name for name, _ in columns]))


def _columns(rows: Any) -> Iterable[tuple[object, Any]]:
    if isinstance(rows, pd.DataFrame):
        return rows.items()
    if isinstance(rows, Mapping | pd.Series):
        has_columns = all(pd.api.types.is_list_like(values) for _, values in rows.items())
        return rows.items() if has_columns else [(name, [cell]) for name, cell in rows.items()]
    if isinstance(rows, list | tuple) and all(isinstance(row, Mapping) for row in rows):
        names = dict.fromkeys(name for row in rows for name in row)
        return [(name, [row.get(name) for row in rows]) for name in names]
    raise DataError(
        "The rows must be a frame of pandas, Polars, DuckDB or Arrow, or a list of dicts, with "
        f"named columns, not {type(rows).__name__}."
    )


def _as_array(name: str, values: Any) -> pa.Array:
    try:
        array = _typed(values)
        array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    except UnicodeError:
        raise DataError(
            f"Column '{name}' has text with a lone surrogate, such as half of an emoji. Mend it, "
            "for example with .str.encode('utf-8', 'replace').str.decode('utf-8')."
        ) from None
    except (pa.ArrowCapacityError, pa.ArrowInvalid):
        raise DataError(
            f"Column '{name}' has over 2 GiB of text, which is the limit for rows in memory. "
            "Shorten its cells, leave it out, or pass the rows as a Parquet file."
        ) from None
    return array


def _typed(values: Any) -> pa.Array | pa.ChunkedArray:
    """Convert a column.

    Values of several types, such as a word among numbers, become text. So do intervals.
    """
    if (maps := as_map(values)) is not None:
        return maps
    kind = getattr(values, "dtype", None)
    kind = kind.categories.dtype if isinstance(kind, pd.CategoricalDtype) else kind
    if not isinstance(kind, pd.IntervalDtype | pd.PeriodDtype):
        with suppress(pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
            return pa.array(values, from_pandas=True)
    cells = pd.Series(values, dtype=object)
    return pa.array(cells.astype(str).where(cells.notna()), pa.string(), from_pandas=True)
