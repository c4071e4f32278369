"""LIBSVM lines to arrays and back, a batch at a time.

A line is `label [qid:n] index:value … [# comment]`. A compiled loop reads the indices and the short
decimals, and Arrow converts any other number in place. With `sets`, the label is any number of
whole numbers with commas between them.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparkcm.core.arrays import Floats, Ints, read_only
from sparkcm.core.errors import DataError, SetupError, SeveralLabelsError
from sparkcm.core.inputs.sparse_rows import SparseRows, ones
from sparkcm.core.wording import clipped
from sparkcm.files.text import stacked
from sparkcm.table.vectors import VECTOR, lists, offsets_of, sparse_vectors

# Every vector has the largest size that Spark allows, so all files line up without being measured.
VECTOR_SIZE = 2**31 - 1
MAX_LINE = 64 << 20

_COLUMNS = pa.schema({"label": pa.float64(), "features": VECTOR})
_WITH_SETS = _COLUMNS.set(0, pa.field("label", pa.list_(pa.int64())))
_SET = r"[+-]?\d{1,15}(\.0*)?(,[+-]?\d{1,15}(\.0*)?)*"
_NUMBER = r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)"
_NOT_DATA = rb"#.*|^\xef\xbb\xbf"

Labels: TypeAlias = NDArray[np.float64] | pa.ListArray


@dataclass(frozen=True)
class BadLine:
    """The first line of a batch that cannot be read: its place, its start, and what is wrong."""

    position: int
    text: str
    fault: str
    is_set: bool = False  # it has several labels or none, where one was expected


def parse_chunks(names: Sequence[str], batch: pa.RecordBatch, sets: bool = False) -> pa.RecordBatch:
    """Return columns `label` and `features`.

    Indices stay as written, in vectors of `VECTOR_SIZE`.
    """
    columns = _WITH_SETS if sets else _COLUMNS
    if not len(batch):
        return pa.RecordBatch.from_pylist([], columns)
    if find_spec("numba") is None:
        raise SetupError("Reading LIBSVM needs Numba on every executor: pip install numba.")
    parts = []
    for number, chunk in zip(batch["file"].to_pylist(), batch["chunk"], strict=True):
        if isinstance(parsed := parse(memoryview(chunk.as_buffer()), sets), BadLine):
            raise (SeveralLabelsError if parsed.is_set else DataError)(
                f"'{names[number]}' has a line that is not LIBSVM, {parsed.text}: {parsed.fault}"
            )
        parts.append(pa.table([parsed[0], sparse_vectors(parsed[1], VECTOR_SIZE)], schema=columns))
    return stacked(parts, columns)


def parse(text: bytes | memoryview, sets: bool = False) -> tuple[Labels, SparseRows] | BadLine:
    """Return the labels and rows of these lines, with indices as written, in ascending order."""
    for position, line in enumerate(bytes(text).splitlines() if len(text) > MAX_LINE else ()):
        if len(line) > MAX_LINE:
            limit = f"it is longer than the limit of {MAX_LINE >> 20} MiB."
            start = _shown(line[:200].decode(errors="replace"))
            return BadLine(position, start, f"{limit} Check the file's line ends.")
    try:
        return _parse(text, sets)
    except ValueError:
        position = _first_bad(lines := bytes(text).splitlines(), sets)
    words = [word.decode(errors="replace") for word in _words(lines[position])]
    is_set = not sets and not isinstance(parse(lines[position], sets=True), BadLine)
    return BadLine(position, _shown(" ".join(words)), _fault(words, sets), is_set)


def unparse(labels: pa.Array, rows: SparseRows) -> pa.Array:
    """Return a line for each row, with the fewest digits that read back as the same numbers."""
    indices, values = pc.cast(rows.indices, pa.string()), pc.cast(rows.values, pa.string())
    pairs = pc.binary_join_element_wise(indices, values, ":")
    joined = pc.binary_join(
        pa.ListArray.from_arrays(pa.array(rows.offsets, pa.int32()), pairs), " "
    )
    return pc.ascii_rtrim(pc.binary_join_element_wise(labels.cast(pa.string()), joined, " "), " ")


def _parse(data: bytes | memoryview, sets: bool) -> tuple[Labels, SparseRows]:
    from sparkcm.files.libsvm_kernel import most_rows_and_entries, scan

    ended = data if bytes(data[-1:]) == b"\n" else bytes(data) + b"\n"
    text = read_only(np.frombuffer(ended, np.uint8), "u1")
    lines, colons = most_rows_and_entries(text)
    labels, offsets = np.empty(lines), np.zeros(lines + 1, np.int32)
    indices, values = np.empty(colons, np.int32), np.empty(colons)
    left = np.empty((lines + colons, 3), np.int64)
    rows, others, are_ones, ascend = scan(text, labels, offsets, indices, values, left, sets)
    if rows < 0:
        raise ValueError("a word without an index")
    left, found = left[:others], None
    if sets:
        is_label = left[:, 2] < 0
        left, found = left[~is_label], _sets(text, *left[is_label, :2].T)
    if len(left):
        starts, ends, places = left.T
        numbers, is_label = _numbers(text, starts, ends), places < 0
        labels[~places[is_label]], values[places[~is_label]] = numbers[is_label], numbers[~is_label]
    entries = offsets[rows]
    stored = ones(entries) if are_ones else values[:entries]
    parsed = SparseRows(offsets[: rows + 1], indices[:entries], stored)
    return labels[:rows] if found is None else found, parsed if ascend else _ascending(parsed)


def _sets(text: NDArray[np.uint8], starts: Ints, ends: Ints) -> pa.ListArray:
    """Return the lists of whole numbers written in these stretches of the text, which may
    be empty.
    """
    offsets = np.r_[0, np.cumsum(ends - starts)]
    letters = text[np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], ends - starts)]
    buffers = [None, *map(pa.py_buffer, (offsets, letters))]
    words = pa.Array.from_buffers(pa.large_binary(), len(starts), buffers).cast(pa.string())
    if not pc.all(pc.match_substring_regex(words, f"^({_SET})?$"), min_count=0).as_py():
        raise ValueError("labels that are not whole numbers")
    parts = pc.split_pattern(pc.if_else(ends > starts, words, None), ",")
    numbers = pc.ascii_ltrim(parts.flatten(), "+").cast(pa.float64())
    return lists(offsets_of(parts), numbers.cast(pa.int64()))


def _numbers(text: NDArray[np.uint8], starts: Ints, ends: Ints) -> Floats:
    """Return the numbers written in these stretches of the text."""
    offsets = np.empty(2 * len(starts), np.int64)
    offsets[::2], offsets[1::2] = starts, ends
    # Arrow refuses a plus sign, as in the label +1.
    signed = np.flatnonzero(text[starts] == ord("+"))
    offsets[2 * signed] += text[starts[signed] + 1] >= ord(".")
    # Strings in Arrow lie end to end, so the gaps between ours are strings too: null ones.
    every_other = np.full(len(offsets) // 8 + 1, 0b01010101, np.uint8)
    buffers = [pa.py_buffer(each) for each in (every_other, offsets, text)]
    strings = pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)
    numbers = strings.cast(pa.float64())
    return np.frombuffer(numbers.buffers()[1], np.float64, len(numbers))[::2]


def _ascending(rows: SparseRows) -> SparseRows:
    keys = rows.row_numbers() * VECTOR_SIZE + rows.indices
    order = np.argsort(keys)
    if not np.diff(keys[order]).all():
        raise ValueError("a repeated index")
    return SparseRows(rows.offsets, rows.indices[order], rows.values[order])


def _first_bad(lines: list[bytes], sets: bool) -> int:
    """Bisect, so that the parser itself stays the only judge of a line."""
    low, high = 0, len(lines)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            _parse(b"\n".join(lines[low:middle]), sets)
            low = middle
        except ValueError:
            high = middle
    return low


def _words(line: bytes) -> list[bytes]:
    label, *pairs = re.findall(rb"[^\x00- ]+", re.sub(_NOT_DATA, b"", line))
    return [label, *pairs[bool(pairs) and pairs[0].startswith(b"qid:") :]]


def _fault(words: list[str], sets: bool) -> str:
    """Return what is wrong with a line that the parser refused, and the way out."""
    label, *pairs = words
    if sets:
        if ":" in label:
            pairs = words[label.startswith("qid:") :]
        elif not _matches(_SET, label):
            return f"the labels {_shown(label)} are not whole numbers between commas, as in 1,5."
    elif ":" in label:
        return f"it starts with {_shown(label)}, not with a label. Give every row a label."
    elif _matches(f"{_NUMBER}(,{_NUMBER})+", label):
        return (
            f"{_shown(label)} is several labels. Give each row one, or use a metric for several, "
            "such as micro_f1 or macro_f1."
        )
    elif not _matches(_NUMBER, label):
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
