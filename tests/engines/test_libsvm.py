import bz2
import gzip
import lzma

import numpy as np
import pyarrow as pa
import pytest
from pyspark.ml.linalg import Vectors
from sklearn.datasets import load_svmlight_file

from sparkcm import SparkcmError
from sparkcm.engines.reading import read_table
from sparkcm.files import libsvm
from sparkcm.files.formats import ReadOptions
from sparkcm.files.libsvm import VECTOR_SIZE
from sparkcm.files.lines import libsvm_lines
from tests.frames import arrow_vectors, ml_vectors, whole

COMPRESSORS = {"": bytes, ".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress}


def written(path, text):
    path.write_bytes(COMPRESSORS.get(path.suffix, bytes)(text))
    return str(path)


def read(engine, path):
    table = whole(read_table(engine, str(path), ReadOptions("libsvm")).rows)
    return list(zip(table["label"].to_pylist(), ml_vectors(table["features"]), strict=True))


def test_every_compression_gives_the_same_rows_in_the_order_of_the_files(engine, tmp_path):
    text = b"\xef\xbb\xbf%d qid:1 2000000000:2\t0:1 # caf\xe9\r\n\r\n-1\r\n"
    for number, suffix in enumerate(COMPRESSORS):
        written(tmp_path / f"part {number}{suffix}", text % number + b"\n" * 100 * number)
    written(tmp_path / "empty", b"")
    full = Vectors.sparse(VECTOR_SIZE, {0: 1, 2_000_000_000: 2})
    empty = Vectors.sparse(VECTOR_SIZE, {})
    expected = [row for number in range(4) for row in [(number, full), (-1, empty)]]
    assert read(engine, tmp_path) == expected


def test_a_folder_of_many_files_loses_no_row(engine, tmp_path):
    for number, name in enumerate([*(f"{number}.gz" for number in range(39)), "39.xz"]):
        written(tmp_path / name, b"%d 1:1" % number)
    assert sorted(label for label, _ in read(engine, tmp_path)) == list(range(40))


@pytest.mark.parametrize("reader", ["sources._SMALL_BYTES", "byte_ranges._FEWEST_BYTES"])
def test_a_file_in_many_splits_reads_as_in_scikit_learn(spark, engine, data, monkeypatch, reader):
    path = str(data / "formats" / "sample_libsvm_data.txt")
    monkeypatch.setattr(f"sparkcm.engines.spark.{reader}", 10_000)
    spark.conf.set("spark.sql.files.maxPartitionBytes", "30000")
    try:
        labels, vectors = zip(*read(engine, path), strict=True)
    finally:
        spark.conf.unset("spark.sql.files.maxPartitionBytes")
    matrix, expected = load_svmlight_file(path, zero_based=True)
    assert list(labels) == expected.tolist()
    assert (np.concatenate([each.indices for each in vectors]) == matrix.indices).all()
    assert (np.concatenate([each.values for each in vectors]) == matrix.data).all()


@pytest.mark.parametrize("name", ["my rows.svm", "my rows.xz"])
def test_a_bad_line_is_reported_with_its_file_and_text(engine, tmp_path, name):
    with pytest.raises(SparkcmError, match=f"{name}'? has a line that is not LIBSVM, '0 3:1 3:2'"):
        read(engine, written(tmp_path / name, b"1 1:1\n0 3:1 3:2\n"))


def test_a_cut_xz_file_is_reported(engine, tmp_path):
    (tmp_path / "cut.xz").write_bytes(lzma.compress(b"1 1:1\n" * 100)[:-20])
    with pytest.raises(SparkcmError, match=r"cut\.xz' is cut short"):
        read(engine, tmp_path / "cut.xz")


def lines_of(labels, vectors):
    batch = pa.record_batch({"label": labels, "features": arrow_vectors(vectors)})
    return libsvm_lines(batch)[0][0].as_py().splitlines()


def test_sparse_dense_and_empty_vectors_are_written_as_lines():
    vectors = Vectors.sparse(9, {1: 0.1, 8: -2}), Vectors.dense(3, 0, 1e-30), Vectors.sparse(9, {})
    assert lines_of([1, -1, 0.5], vectors) == ["1 1:0.1 8:-2", "-1 0:3 2:1e-30", "0.5"]


def test_an_executor_without_numba_is_told_to_install_it(monkeypatch):
    monkeypatch.setattr(libsvm, "find_spec", lambda name: None)
    with pytest.raises(SparkcmError, match="pip install numba"):
        libsvm.parse_chunks(["rows"], pa.record_batch({"file": [0], "chunk": [b"1 2:3"]}))
