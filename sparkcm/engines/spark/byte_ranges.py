"""Large text files on the executors' own file system, which Python workers read for themselves.

Spark's reader hands text over line by line, which takes longer than to parse it.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import ceil
from pathlib import Path

from sparkcm.core.errors import FileError
from sparkcm.files.locations import compression_of
from sparkcm.files.text import TextFile

ByteRange = tuple[int, int, int]
"""The number of a file, a first byte and an end. It has the lines that begin within it."""

_FEWEST_BYTES, _MOST_BYTES, _BYTES_A_READ = 4 << 20, 128 << 20, 1 << 18


def byte_ranges_of(files: Sequence[TextFile], cores: int) -> list[ByteRange]:
    """Return a range for each task; or none, unless all the files can be read in this way."""
    if not all(map(_is_direct, files)):
        return []
    total = sum(file.size for file in files)
    size = max(total / cores / ceil(total / cores / _MOST_BYTES), _FEWEST_BYTES)
    ranges = []
    for number, file in enumerate(files):
        count = round(file.size / size) or 1
        bounds = (file.size * at // count for at in range(count + 1))
        ranges += [(number, start, end) for start, end in pairwise(bounds)]
    return ranges


def lines_between(path: str, start: int, end: int) -> Iterator[bytes]:
    """Yield the lines that begin in the range, in pieces that may end anywhere."""
    with Path(path).open("rb") as stream:
        if Path(path).stat().st_size < end:
            raise FileError(
                f"'{path}' is shorter on an executor than it was on the driver. Put it on a file "
                "system that they share, and run again once nothing is writing to it."
            )
        if start:
            stream.seek(start - 1)
            stream.readline()
        piece = b"\n"
        while piece and (left := end - stream.tell()) > 0:
            yield (piece := stream.read(min(left, _BYTES_A_READ)))
        if not piece.endswith(b"\n"):
            yield stream.readline()


def _is_direct(file: TextFile) -> bool:
    is_plain = file.uri.startswith("file:") and not compression_of(file.name)
    return is_plain and file.can_split and file.line_end == "\n" and file.size >= _FEWEST_BYTES
