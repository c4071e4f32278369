import io

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_svmlight_file

from sparkcm.files.libsvm import parse
from sparkcm.table.label_sets import as_sets

ROWS = st.tuples(st.sets(st.integers(0, 999), max_size=3), st.sets(st.integers(0, 99), max_size=3))


@given(st.lists(ROWS, max_size=5), st.sampled_from(["\n", "\r\n", " # 1,2\n"]))
def test_libsvm_sets_read_as_in_scikit_learn(rows, end):
    lines = (
        " ".join(
            [",".join(map(str, sorted(labels))), *(f"{at}:1e-{at}" for at in sorted(features))]
        )
        for labels, features in rows
    )
    text = end.join(lines).encode()
    sets, features = parse(text, sets=True)
    matrix, expected = load_svmlight_file(io.BytesIO(text), zero_based=True, multilabel=True)
    assert sets.to_pylist() == list(map(list, expected))
    np.testing.assert_array_equal(features.offsets, matrix.indptr)
    np.testing.assert_array_equal(features.values, matrix.data)


@pytest.mark.parametrize("line", [b"1,,2 3:1", b"1, 2 3:1", b"a,b 3:1", b"1.5 3:1", b"\xff 3:1"])
def test_a_bad_set_is_found_and_explained(line):
    bad = parse(b"1,2 1:1\n 2:1\n" + line, sets=True)
    assert (bad.position, "not whole numbers" in bad.fault) == (2, True)


@pytest.mark.parametrize(
    ("cell", "labels"),
    [
        ("a, b c ,", ["a", "b c"]),
        ("", []),
        (None, []),
        ("[]", []),
        ("[1, 5]", ["1", "5"]),
        ("[1 5]", ["1", "5"]),
        ("['a' 'b c']", ["a", "b c"]),
        ('["a, b","it\'s"]', ["a, b", "it's"]),
        ("[a, b]", ["a", "b"]),
        ("[draft] news,[old]", ["[draft] news", "[old]"]),
    ],
)
def test_text_holds_a_set_as_people_and_programs_write_it(cell, labels):
    assert as_sets(pa.array([cell], pa.string()), "tags").to_pylist() == [labels]
