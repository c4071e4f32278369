"""XXH64 of Arrow strings, equal to Spark's `xxhash64`."""

import numpy as np
import pyarrow as pa

from sparkcm.core.runtime.hashing import Hashes, hashed_bytes


def hashed_texts(texts: pa.Array) -> Hashes:
    """Hash strings without nulls, from Spark's seed. Those of one length are hashed together."""
    hashes = np.empty(len(texts), np.uint64)
    if not len(texts):
        return hashes
    _, bounds, data = texts.buffers()
    offsets = np.frombuffer(bounds, np.int32)[texts.offset : texts.offset + len(texts) + 1]
    content, lengths = np.frombuffer(data or b"", np.uint8), np.diff(offsets)
    order = np.argsort(lengths, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(lengths[order])) + 1):
        hashes[rows] = hashed_bytes(content[offsets[rows, None] + np.arange(lengths[rows[0]])])
    return hashes
