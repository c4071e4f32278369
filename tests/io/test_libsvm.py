import bz2
import gzip
import lzma

import numpy as np
import pytest
from pyspark.errors import PythonException
from pyspark.ml.linalg import Vectors
from sklearn.datasets import load_svmlight_file

from sparkcm.io.libsvm import LABELLED_VECTORS, libsvm_lines, read_libsvm
from sparkcm.io.libsvm_text import VECTOR_SIZE

COMPRESSORS = {"": bytes, ".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress}


def written(path, text):
    path.write_bytes(COMPRESSORS.get(path.suffix, bytes)(text))
    return str(path)


def test_every_compression_gives_the_same_rows_in_the_order_of_the_files(spark, tmp_path):
    text = b"\xef\xbb\xbf%d qid:1 2000000000:2\t0:1 # caf\xe9\r\n\r\n-1\r\n"
    paths = [
        written(tmp_path / f"part {number}{suffix}", text % number + b"\n" * 100 * number)
        for number, suffix in enumerate(COMPRESSORS)
    ]
    paths.append(written(tmp_path / "empty", b""))
    full = Vectors.sparse(VECTOR_SIZE, {0: 1, 2_000_000_000: 2})
    empty = Vectors.sparse(VECTOR_SIZE, {})
    expected = [row for number in range(4) for row in [(number, full), (-1, empty)]]
    assert [tuple(row) for row in read_libsvm(spark, paths).collect()] == expected


def test_a_folder_of_many_files_loses_no_row(spark, tmp_path):
    names = [*(f"{number}.gz" for number in range(39)), "39.xz"]
    paths = [written(tmp_path / name, b"%d 1:1" % i) for i, name in enumerate(names)]
    assert sorted(row.label for row in read_libsvm(spark, paths).collect()) == list(range(40))


def test_a_file_in_many_splits_reads_as_in_scikit_learn(spark, data):
    path = str(data / "formats" / "sample_libsvm_data.txt")
    spark.conf.set("spark.sql.files.maxPartitionBytes", "30000")
    try:
        rows = read_libsvm(spark, [path]).collect()
    finally:
        spark.conf.unset("spark.sql.files.maxPartitionBytes")
    matrix, labels = load_svmlight_file(path, zero_based=True)
    assert [row.label for row in rows] == labels.tolist()
    assert (np.concatenate([row.features.indices for row in rows]) == matrix.indices).all()
    assert (np.concatenate([row.features.values for row in rows]) == matrix.data).all()


@pytest.mark.parametrize("name", ["my rows.svm", "my rows.xz"])
def test_a_bad_line_is_reported_with_its_file_and_text(spark, tmp_path, name):
    path = written(tmp_path / name, b"1 1:1\n0 3:1 3:2\n")
    with pytest.raises(PythonException) as raised:
        read_libsvm(spark, [path]).collect()
    assert f"DataError: {path} has a line that is not LIBSVM, '0 3:1 3:2'" in str(raised.value)


def test_a_cut_xz_file_is_reported(spark, tmp_path):
    path = tmp_path / "cut.xz"
    path.write_bytes(lzma.compress(b"1 1:1\n" * 100)[:-20])
    with pytest.raises(PythonException, match=r"FileError: .*cut\.xz is not a whole xz file"):
        read_libsvm(spark, [str(path)]).collect()


def test_sparse_dense_and_empty_vectors_are_written_as_lines(spark):
    rows = [
        (1.0, Vectors.sparse(9, {1: 0.1, 8: -2})),
        (-1.0, Vectors.dense(3, 0, 1e-30)),
        (0.5, Vectors.sparse(9, {})),
    ]
    lines = libsvm_lines(spark.createDataFrame(rows, LABELLED_VECTORS)).collect()
    assert [line.value for line in lines] == ["1 1:0.1 8:-2", "-1 0:3 2:1e-30", "0.5"]


def test_a_null_is_not_written_as_an_empty_row(spark):
    with pytest.raises(PythonException, match="'features' has nulls"):
        libsvm_lines(spark.createDataFrame([(1.0, None)], LABELLED_VECTORS)).collect()
