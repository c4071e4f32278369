"""Costs as users give them: a file with a row for each pair of classes, and single entries."""

import re
from collections.abc import Iterable, Mapping, Sequence
from math import isfinite
from typing import Any

from sparkcm.core.errors import DataError, OptionError
from sparkcm.core.inputs.amounts import Costs, parse_amount
from sparkcm.core.labels import MAX_CLASSES, as_label, find
from sparkcm.engines.reading import read_table
from sparkcm.files.formats import ReadOptions
from sparkcm.rows import Engine, collect
from sparkcm.table import cells
from sparkcm.table.columns import spelt_as_in

Entries = dict[str, dict[str, float | str]]


def read_costs(engine: Engine, path: str, decimal: str | None = None) -> Entries:
    table = read_table(engine, path, ReadOptions(usual_decimal=decimal))
    names = spelt_as_in(table.rows.schema.names, ("true", "predicted", "cost"), f"'{path}'")
    rows, mark = collect(table.rows.select(names), MAX_CLASSES**2), table.decimal or "."
    columns = [rows[name].combine_chunks() for name in names]
    labels, decisions, written = (cells.trimmed(each).to_pylist() for each in columns)
    numbers, blanks = cells.numbers(columns[2], mark).tolist(), cells.is_missing(columns[2])
    costs: Entries = {}
    for label, decision, text, number, is_blank in zip(
        labels, decisions, written, numbers, blanks, strict=True
    ):
        pair = f"true '{label}' and predicted '{decision}'"
        if is_blank:
            found = f", but {text!r}" if text else ""
            raise DataError(
                f"'{path}' has no cost for {pair}{found}. Fill it in, or remove the row."
            )
        if decision in costs.setdefault(label, {}):
            raise DataError(f"'{path}' has two rows for {pair}. Keep one.")
        # In a sum, a comma between digits can only be the decimal mark, unless three follow it.
        amount = (
            number
            if isfinite(number)
            else re.sub(r"(?<=\d),(?=\d)" if mark == "," else r"(?<=\d),(?=\d{1,2}\b)", ".", text)
        )
        try:
            parse_amount(amount, f"In '{path}', the cost for {pair}")
        except OptionError as error:
            raise DataError(str(error)) from None
        costs[label][decision] = amount
    return costs


def with_entries(costs: Costs, entries: Iterable[Sequence[str]]) -> Entries:
    """Add entries of a true class, a predicted class and an amount. They win over the file's."""
    added: Entries = {}
    for true, predicted, written in entries:
        if predicted in added.setdefault(true, {}):
            raise OptionError(f"--cost {true} {predicted} is given twice. Keep one.")
        amount = parse_amount(written, f"The amount of --cost {true} {predicted}")
        added[true][predicted] = written if amount.factors else amount.constant
    merged = {true: dict(row) for true, row in costs.items()}
    for true, row in added.items():
        own = merged.setdefault(_as_in(merged, true), {})
        own |= {_as_in(own, decided): amount for decided, amount in row.items()}
    return merged


def _as_in(entries: Mapping[Any, object], label: str) -> Any:
    """Return the key that means this label, such as 1 for "1"; or else the label."""
    at = find(label, list(map(as_label, entries)))
    return label if at is None else list(entries)[at]
