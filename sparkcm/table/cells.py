"""What a cell means, as text, as a number or as true and false. Nothing here raises."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparkcm.core.arrays import Flags, Floats

# Only where numbers, booleans or dates are expected: among words, "None" and "NA" are words.
MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n", "?", "-", ".")

SPACES = " \t\r\n\u00a0\ufeff\0"
PADDED_CODE = r"^\d+[.,]\d*[1-9]0+$"  # such as section 1.10
_LONGEST_CATEGORY = 200
_CELLS_A_CALL = 50_000
_ANSWERS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}


def is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def is_scalar(kind: pa.DataType) -> bool:
    """Tell whether a column of this type has cells that can be written as text."""
    return is_number(kind) or pa.types.is_temporal(kind) or kind in (pa.string(), pa.bool_())


def flags(values: pa.Array) -> Flags:
    """Convert booleans to NumPy, with false for null."""
    return values.fill_null(False).to_numpy(zero_copy_only=False)


def doubles(values: pa.Array) -> Floats:
    """Convert a column of typed numbers or booleans to doubles, with NaN for null."""
    if pa.types.is_decimal(values.type):  # Arrow's own cast may miss the nearest double
        values = values.cast(pa.string())
    if values.type != pa.float64():
        values = values.cast(pa.float64(), safe=False)
    return values.to_numpy(zero_copy_only=False)


def as_text(cells: pa.Array) -> pa.Array:
    """Cast to text as Spark does, in UTC. Saved categories and draws by id depend on this."""
    if not pa.types.is_floating(cells.type):
        return readable_text(cells)
    sizes = np.abs(doubles(cells))
    is_far = np.isfinite(sizes) & (sizes > 0) & ((sizes < 1e-3) | (sizes >= 1e7))
    far = cells.filter(is_far).dictionary_encode()
    spellings = [
        np.format_float_scientific(each, trim="0", exp_digits=1).upper().replace("+", "")
        for each in far.dictionary.to_numpy()
    ]
    scientific = pa.array(spellings, pa.string()).take(far.indices)
    return pc.replace_with_mask(readable_text(cells), is_far, scientific)


def readable_text(cells: pa.Array) -> pa.Array:
    """Cast as `as_text` does but quicker, leaving extreme numbers in Arrow's spelling."""
    if cells.type == pa.string():
        return cells
    if pa.types.is_timestamp(cells.type):
        text = cells.cast(pa.timestamp("us"), safe=False).cast(pa.string())
        return pc.ascii_rtrim(pc.ascii_rtrim(text, "0"), ".")
    text = cells.cast(pa.string())
    if not pa.types.is_floating(cells.type):
        return text
    is_whole = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))
    text = pc.if_else(is_whole, pc.binary_join_element_wise(text, ".0", ""), text)
    if np.isfinite(doubles(cells)).all():
        return text
    return pc.replace_substring(pc.replace_substring(text, "nan", "NaN"), "inf", "Infinity")


def trimmed(cells: pa.Array) -> pa.Array:
    """Return the text without the spaces around it; empty for null."""
    text = as_text(cells)
    return pc.utf8_trim(text.fill_null("") if text.null_count else text, SPACES)


def categories(cells: pa.Array) -> pa.Array:
    """Return the cells as categories. Long texts are cut, which bounds a vocabulary's size."""
    return pc.utf8_slice_codeunits(trimmed(cells), 0, _LONGEST_CATEGORY)


def folded(texts: pa.Array) -> pa.Array:
    """Return one spelling for texts that differ in case, width, an accent's encoding or a final
    stop.
    """
    plain = pc.utf8_lower(pc.utf8_normalize(texts, "NFKD"))
    plain = pc.utf8_rtrim(pc.replace_substring_regex(plain, r"(\d)\.0+$", r"\1"), ".")
    return pc.if_else(pc.equal(plain, ""), texts, plain)


def codes(cells: pa.Array, decimal: str, keeps_zeros: bool = False) -> pa.Array:
    """Return categories with one spelling for each number: 7, 7.0 and 007 are all 7.

    With `keeps_zeros`, section 1.10 stays apart from section 1.1.
    """
    distinct = (
        cells.dictionary_encode(null_encoding="encode") if cells.type == pa.string() else None
    )
    column = cells if distinct is None else distinct.dictionary
    values = numbers(column, decimal)
    is_exact = np.abs(values) < 2**53  # longer codes would lose digits
    whole = pa.array(np.where(is_exact, values, 0).astype(np.int64)).cast(pa.string())
    fraction = as_text(pa.array(values))
    if keeps_zeros and distinct is not None:
        written = pc.replace_substring(trimmed(column), decimal, ".")
        fraction = pc.if_else(pc.match_substring_regex(written, PADDED_CODE), written, fraction)
    spelt = pc.if_else(values == np.rint(values), whole, fraction)
    text = pc.if_else(is_missing(column), "", pc.if_else(is_exact, spelt, categories(column)))
    return text if distinct is None else text.take(distinct.indices)


def by_distinct(read: Callable[[pa.Array], NDArray[Any]], cells: pa.Array) -> NDArray[Any]:
    """Return what `read` gives for each cell, from reading each distinct one once."""
    distinct = cells.dictionary_encode(null_encoding="encode")
    return read(distinct.dictionary)[distinct.indices.to_numpy()]


def is_missing(cells: pa.Array) -> Flags:
    if is_number(cells.type):
        return np.isnan(doubles(cells))
    return flags(pc.is_in(pc.ascii_lower(trimmed(cells)), pa.array(MISSING)))


def number_pattern(decimal: str) -> str:
    """Return a pattern, for Python and Arrow alike, of numbers such as -1,234.5, 12% or €3.

    Accounts write a negative as (3) or 3.00-. Without its decimals, 3- may be a grade.
    """
    thousands = ("," if decimal == "." else ".") + " \u00a0\u202f'’"
    whole = f"[1-9][0-9]{{0,2}}(?:[{thousands}][0-9]{{3}})+|[0-9]+"
    digits = f"(?:{whole})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+"
    amount = f"(?:{digits})(?:[eE][-+]?[0-9]+|[ \u00a0\u202f]?[%$€£])?"
    signed = f"(?:[-+−]?[$€£]?|[$€£][-−]){amount}"
    return rf"^(?:{signed}|\([$€£]?{amount}\)|(?:{whole})[{decimal}][0-9]+-)$"


def numbers(cells: pa.Array, decimal: str, answers: bool = False) -> Floats:
    """Read numbers, with NaN for any other cell. With `answers`, true and yes are 1, and no 0."""
    if is_number(cells.type) or (answers and cells.type == pa.bool_()):
        return doubles(cells)
    if cells.type != pa.string():
        return np.full(len(cells), np.nan)
    # A cast that fails takes as long as one that works, so a few cells are tried first.
    if decimal == ".":
        with suppress(pa.ArrowInvalid):
            doubles(cells[:16])
            return doubles(cells)
    if len(cells) > 1_000 and len(pc.unique(cells[:200])) < 100:
        return by_distinct(lambda distinct: _spelt_numbers(distinct, decimal, answers), cells)
    return _spelt_numbers(cells, decimal, answers)


def _spelt_numbers(cells: pa.Array, decimal: str, answers: bool) -> Floats:
    values = np.full(len(cells), np.nan)
    plain = rf"^-?[0-9]+(?:[{decimal}][0-9]+)?(?:[eE][-+]?[0-9]+)?$"
    is_plain = flags(pc.match_substring_regex(cells, plain))
    values[is_plain] = doubles(pc.replace_substring(cells.filter(is_plain), ",", "."))
    others = cells.filter(~is_plain).fill_null("").dictionary_encode()
    written = _written_numbers(trimmed(others.dictionary), decimal, answers)
    values[~is_plain] = written[others.indices.to_numpy()]
    return values


def read_columns(
    read: Callable[[pa.Array], NDArray[Any]], columns: Sequence[pa.Array]
) -> list[NDArray[Any]]:
    """`read` takes each cell by itself. Calls to Arrow are dear, so short columns share one."""
    alike = defaultdict(list)
    for at, column in enumerate(columns):
        # Words are kept apart from numbers, which are read far more quickly without them.
        first = len(column) and column.type == pa.string() and column[0].as_py()
        alike[column.type, bool(first and first[-1].isalpha())].append(at)
    results: dict[int, NDArray[Any]] = {}
    for places in alike.values():
        rows = len(columns[places[0]])
        for start in range(0, len(places), step := max(_CELLS_A_CALL // max(rows, 1), 1)):
            chosen = places[start : start + step]
            parts = [columns[at] for at in chosen]
            joined = pa.concat_arrays(parts) if len(parts) > 1 else parts[0]
            results.update(zip(chosen, read(joined).reshape(len(chosen), rows), strict=True))
    return [results[at] for at in range(len(columns))]


def number_columns(columns: Sequence[pa.Array], decimal: str) -> list[Floats]:
    """Read columns as features take them, with true and yes as 1."""
    return read_columns(lambda column: numbers(column, decimal, answers=True), columns)


def booleans(cells: pa.Array) -> pa.Array:
    """Read booleans, with null where a cell is neither true nor false."""
    found = pc.index_in(pc.ascii_lower(trimmed(cells)), pa.array(["false", "true"]))
    return found.cast(pa.bool_())


def _written_numbers(texts: pa.Array, decimal: str, answers: bool) -> Floats:
    if (is_wide := flags(pc.match_substring_regex(texts, "[\uff01-\uff5e]"))).any():
        texts = pc.if_else(is_wide, pc.utf8_normalize(texts, "NFKD"), texts)  # full-width digits
    values, lower = np.full(len(texts), np.nan), pc.ascii_lower(texts)
    if (is_number := flags(pc.match_substring_regex(texts, number_pattern(decimal)))).any():
        bare = texts.filter(is_number)
        for pattern, replacement in (
            (r"^\((.*)\)$|^(.*)-$", r"-\1\2"),
            (f"[^-−0-9eE%{decimal}]", ""),
            ("−", "-"),
            (",", "."),
            ("%", "e-2"),
        ):
            bare = pc.replace_substring_regex(bare, pattern, replacement)
        values[is_number] = doubles(bare)
    words = {
        sign + word: float(sign + word) for sign in ("", "+", "-") for word in ("inf", "infinity")
    }
    if answers:
        words |= _ANSWERS
    found = pc.index_in(lower, pa.array(list(words))).fill_null(-1).to_numpy()
    return np.where(found >= 0, np.array(list(words.values()))[found], values)
