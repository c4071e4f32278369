"""LIBSVM lines to arrays and back, a batch at a time.

A line is `label [qid:n] index:value … [# comment]`. NumPy finds where the numbers lie in the
batch's bytes, and Arrow converts them in place.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparkcm.core.errors import DataError
from sparkcm.core.shortening import clipped
from sparkcm.files.text import chunks_of
from sparkcm.table.sparse_rows import SparseRows

# Every vector has the largest size that Spark allows, so all files line up without being measured.
VECTOR_SIZE = 2**31 - 1
MAX_LINE = 64 << 20

_Number = TypeVar("_Number", np.int32, np.float64)

_NUMBER = r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)"
_NOT_DATA = [  # a byte that gives it away, its pattern, and what is left of it
    (b"#", rb"(?s)#.*", b""),
    (b"\xef", rb"^\xef\xbb\xbf", b""),
    (b"q", rb"^(\s*\S+)\s+qid:\S*", rb"\1"),
]


@dataclass(frozen=True)
class BadLine:
    """The first line of a batch that cannot be read: its place, its start, and what is wrong."""

    position: int
    text: str
    fault: str


def parse_chunks(names: Sequence[str], batch: pa.RecordBatch) -> pa.RecordBatch:
    """Columns `label` and `features`. Indices stay as written, in vectors of `VECTOR_SIZE`."""
    chunks = list(chunks_of(batch))
    lines = pa.array(
        b"\n".join(chunk for _, chunk in chunks).splitlines() or [b""], pa.large_binary()
    )
    if isinstance(parsed := parse(lines), BadLine):
        raise DataError(
            f"'{names[chunks[0][0]]}' has a line that is not LIBSVM, {parsed.text}: {parsed.fault}"
        )
    labels, rows = parsed
    return pa.record_batch({"label": labels, "features": rows.to_arrow(VECTOR_SIZE)})


def parse(lines: pa.Array) -> tuple[NDArray[np.float64], SparseRows] | BadLine:
    """The labels and rows of these lines, with indices as written, in ascending order."""
    lines = lines.cast(pa.large_binary())
    if (position := pc.index(pc.greater(pc.binary_length(lines), MAX_LINE), True).as_py()) >= 0:
        start = lines[position].as_buffer()[:200].to_pybytes().decode(errors="replace")
        fault = f"it is longer than the limit of {MAX_LINE >> 20} MiB. Check the file's line ends."
        return BadLine(position, _shown(start), fault)
    try:
        return _parse(lines)
    except ValueError:
        position = _first_bad(lines)
    words = [word.decode(errors="replace") for word in _words(lines.slice(position, 1))]
    return BadLine(position, _shown(" ".join(words)), _fault(words))


def unparse(labels: pa.Array, rows: SparseRows) -> pa.Array:
    """A line for each row, with the fewest digits that read back as the same numbers."""
    indices, values = pc.cast(rows.indices, pa.string()), pc.cast(rows.values, pa.string())
    pairs = pc.binary_join_element_wise(indices, values, ":")
    joined = pc.binary_join(
        pa.ListArray.from_arrays(pa.array(rows.offsets, pa.int32()), pairs), " "
    )
    return pc.ascii_rtrim(pc.binary_join_element_wise(labels.cast(pa.string()), joined, " "), " ")


def _parse(lines: pa.Array) -> tuple[NDArray[np.float64], SparseRows]:
    text, line_starts = _data(lines)
    blank = text <= ord(" ")
    edges = np.flatnonzero(blank[1:] != blank[:-1]) + 1
    starts, ends = edges[::2], edges[1::2]

    # A blank line shares its first word with the next line, so it falls out here.
    firsts = np.unique(starts.searchsorted(line_starts))
    label_words = firsts[:-1]
    labels = _numbers(text, starts[label_words], ends[label_words], np.float64)

    starts, ends = np.delete(starts, label_words), np.delete(ends, label_words)
    colons = np.flatnonzero(text == ord(":"))
    if len(colons) != len(starts) or not ((starts < colons) & (colons < ends)).all():
        raise ValueError("a word without exactly one colon")
    indices = _numbers(text, starts, colons, np.int32)
    if len(indices) and not 0 <= indices.min() <= indices.max() < VECTOR_SIZE:
        raise ValueError("an index out of range")
    values = _numbers(text, colons + 1, ends, np.float64)
    return labels, _ascending(SparseRows(firsts - np.arange(len(firsts)), indices, values))


def _data(lines: pa.Array) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """The lines' bytes without comments and the like, between spaces; and where each starts."""
    space, nothing = pa.scalar(b" ", lines.type), pa.scalar(b"", lines.type)
    raw = lines.buffers()[2].to_pybytes()
    for sign, pattern, rest in _NOT_DATA:
        if sign in raw:
            lines = pc.replace_substring_regex(lines, pattern, rest)
    _, offsets, data = pc.binary_join_element_wise(nothing, lines, nothing, space).buffers()
    line_starts = np.frombuffer(offsets, np.int64, len(lines) + 1)
    return np.frombuffer(data, np.uint8, line_starts[-1]), line_starts


def _numbers(
    text: NDArray[np.uint8], starts: NDArray[np.intp], ends: NDArray[np.intp], dtype: type[_Number]
) -> NDArray[_Number]:
    """The numbers written in these stretches of the text."""
    if not len(starts):
        return np.empty(0, dtype)
    offsets = np.empty(2 * len(starts), np.int64)
    offsets[::2], offsets[1::2] = starts, ends
    # Arrow refuses a plus sign, as in the label +1.
    signed = np.flatnonzero(text[starts] == ord("+"))
    offsets[2 * signed] += text[starts[signed] + 1] >= ord(".")
    # Strings in Arrow lie end to end, so the gaps between ours are strings too: null ones.
    every_other = np.full(len(offsets) // 8 + 1, 0b01010101, np.uint8)
    buffers = [pa.py_buffer(each) for each in (every_other, offsets, text)]
    strings = pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)
    numbers = strings.cast(pa.from_numpy_dtype(dtype))
    return np.frombuffer(numbers.buffers()[1], dtype, len(numbers))[::2].copy()


def _ascending(rows: SparseRows) -> SparseRows:
    keys = rows.row_numbers() * VECTOR_SIZE + rows.indices
    if (keys[1:] > keys[:-1]).all():
        return rows
    order = np.argsort(keys)
    if not np.diff(keys[order]).all():
        raise ValueError("a repeated index")
    return SparseRows(rows.offsets, rows.indices[order], rows.values[order])


def _first_bad(lines: pa.Array) -> int:
    """Bisect, so that the parser itself stays the only judge of a line."""
    low, high = 0, len(lines)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            _parse(lines[low:middle])
            low = middle
        except ValueError:
            high = middle
    return low


def _words(line: pa.Array) -> list[bytes]:
    return re.findall(rb"[^\x00- ]+", _data(line)[0].tobytes())


def _fault(words: list[str]) -> str:
    """What is wrong with a line that the parser refused, and the way out."""
    label, *pairs = words
    if ":" in label:
        return f"it starts with {_shown(label)}, not with a label. Give every row a label."
    if _matches(f"{_NUMBER}(,{_NUMBER})+", label):
        return (
            f"{_shown(label)} is several labels. Give each row one: multi-label is not supported."
        )
    if not _matches(_NUMBER, label):
        return f"the label {_shown(label)} is not a number. Number the classes."
    seen = set()
    for pair in pairs:
        if not _matches(rf"[+-]?\d+:{_NUMBER}", pair):
            return f"{_shown(pair)} is not index:value, as in 7:0.5. Fix or remove the line."
        index = float(pair.partition(":")[0])
        if not 0 <= index < VECTOR_SIZE:
            return (
                f"the index of {_shown(pair)} is not within 0 to {VECTOR_SIZE - 1:,}. "
                "Renumber the features."
            )
        if index in seen:
            return f"{_shown(pair)} repeats the index {index:.0f}. Give each feature one value."
        seen.add(index)
    return "it is not a label followed by index:value pairs. Fix or remove the line."


def _matches(pattern: str, word: str) -> bool:
    return re.fullmatch(pattern, word, re.ASCII | re.IGNORECASE) is not None


def _shown(text: str) -> str:
    return repr(clipped(text))
