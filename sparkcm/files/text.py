"""A text file as chunks of whole records. An engine supplies the bytes, and a kernel parses."""

import codecs
import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, AnyStr

import numpy as np
import pyarrow as pa

from sparkcm.core.errors import DataError, FileError, OptionError
from sparkcm.files.locations import Location, compression_of, decompressed, reporting

CHUNKS = pa.schema({"file": pa.int32(), "chunk": pa.large_binary()})
CHUNK_BYTES, _LARGEST_CHUNK = 2 << 20, 16 << 20
SPARKS_CODECS = ("gz", "bz2")
RAW_SEPARATOR = "\n"  # at which Spark cuts the bytes of a file whose lines it cannot tell
_USUAL_LINE, LONGEST_LINE = 64 << 10, 64 << 20

Cut = Callable[[IO[bytes]], Iterator[bytes | pa.Buffer]]

_ENCODINGS = ("utf_8", "utf_16", "utf_32", "utf_16_le", "utf_16_be", "cp1252")


@dataclass(frozen=True)
class TextFile:
    uri: str
    size: int
    cut: Cut
    line_end: str | None  # None if Spark cannot take it line by line, as in UTF-16 or xz
    can_split: bool  # may several tasks each take some of its lines?

    @staticmethod
    def of(
        file: Location, cut: Cut, line_end: str | None = "\n", can_split: bool = True
    ) -> "TextFile":
        has_codec = compression_of(file.name) in (None, *SPARKS_CODECS)
        return TextFile(file.uri, file.size(), cut, line_end if has_codec else None, can_split)

    @property
    def name(self) -> str:
        return self.uri.removeprefix("file:")

    def chunks(self, number: int, stream: IO[bytes], is_raw: bool) -> Iterator[pa.RecordBatch]:
        """Return a batch of `CHUNKS` for each. A raw stream is yet to be decompressed."""
        with reporting(self.name, "read"):
            for chunk in self.cut(decompressed(stream, self.name) if is_raw else stream):
                yield as_batch(number, chunk)


def as_batch(file: int, chunk: bytes | pa.Buffer) -> pa.RecordBatch:
    buffers = [None, pa.py_buffer(np.array([0, len(chunk)])), pa.py_buffer(chunk)]
    return pa.record_batch([[file], pa.Array.from_buffers(pa.large_binary(), 1, buffers)], CHUNKS)


class JoinedStream(io.RawIOBase):
    """Pieces of bytes, to be read like a file."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._rest = pieces, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        while not self._rest:
            if (piece := next(self._pieces, None)) is None:
                return 0
            self._rest = memoryview(piece)
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


def whole_lines(stream: IO[bytes]) -> Iterator[pa.Buffer]:
    """Yield chunks of whole lines. They grow, so a short file has several and a long one few.

    They come from Arrow's pool, since fresh memory takes longer to touch than the bytes to read.
    """
    size = CHUNK_BYTES
    while True:
        chunk = pa.allocate_buffer(size + _USUAL_LINE, resizable=True)
        if not (filled := stream.readinto(memoryview(chunk).cast("B")[:size])):  # type: ignore[attr-defined]
            return
        rest = rest_of_line(stream, getattr(stream, "name", "the input"))
        chunk.resize(filled + len(rest))
        memoryview(chunk).cast("B")[filled:] = rest
        yield chunk
        size = min(size + size // 8, _LARGEST_CHUNK)


def rest_of_line(stream: IO[AnyStr], name: str) -> AnyStr:
    """Read to the end of the line. One that is too long is refused before it is all read."""
    if len(line := stream.readline(LONGEST_LINE)) == LONGEST_LINE:
        raise DataError(
            f"'{name}' has a line of over {LONGEST_LINE >> 20} MiB, which is the limit. Shorten "
            "its longest cell, or remove it."
        )
    return line


def chunks_of(batch: pa.RecordBatch) -> Iterator[tuple[int, bytes]]:
    return zip(batch["file"].to_pylist(), batch["chunk"].to_pylist(), strict=True)


def stacked(tables: list[pa.Table], schema: pa.Schema) -> pa.RecordBatch:
    table = pa.concat_tables(tables) if tables else schema.empty_table()
    columns = [each.chunk(0) if each.num_chunks == 1 else each.combine_chunks() for each in table]
    return pa.RecordBatch.from_arrays(columns, schema.names)


def decode(head: bytes, whole: bool, encoding: str | None, file: str) -> tuple[str, str]:
    """Return the text of a file's first bytes, and the name of their encoding."""
    name = encoding or _likely_encoding(
        head if whole else re.sub(rb"[\x80-\xff]{1,4}\Z", b"", head)
    )
    try:
        "".encode(name)  # refuses codecs that are not for text, such as base64
        text = codecs.getincrementaldecoder(name)().decode(head, final=whole)
    except LookupError:
        raise OptionError(f"There is no encoding '{name}'. Try utf-8 or cp1252.") from None
    except UnicodeError:
        text = "\x01"
    if len(re.findall(r"[\x01-\x08\x0e-\x19]", text)) > len(text) / 100:
        raise FileError(
            f"'{file}' is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}. "
            "Pass its --encoding, or save it as CSV or Parquet."
        )
    return text.removeprefix("\ufeff"), codecs.lookup(name).name.removesuffix("-sig")


def _likely_encoding(head: bytes) -> str:
    from charset_normalizer import from_bytes

    # The wide encodings are candidates only if there are zero bytes, as every line end has there.
    is_wide = head.count(0) > len(head) / 20 or head.startswith((b"\xff\xfe", b"\xfe\xff"))
    head = head[: len(head) // 4 * 4] if is_wide else head
    candidates = list(_ENCODINGS) if is_wide else ["utf_8", "cp1252"]
    matches = from_bytes(head, cp_isolation=candidates, threshold=9, preemptive_behaviour=False)
    if is_wide and (best := matches.best()):
        return best.encoding
    found = {name for match in matches for name in match.could_be_from_charset}
    return "cp1252" if found == {"cp1252"} else "utf_8"
