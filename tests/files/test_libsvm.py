import io

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_svmlight_file

from sparkcm.files.libsvm import BadLine, parse, unparse


def assert_read_as_by_scikit_learn(text, reference=None):
    labels, rows = parse(text)
    matrix, expected = load_svmlight_file(io.BytesIO(reference or text), zero_based=True)
    np.testing.assert_array_equal(labels, expected)
    np.testing.assert_array_equal(rows.offsets, matrix.indptr)
    np.testing.assert_array_equal(rows.indices, matrix.indices)
    np.testing.assert_array_equal(rows.values, matrix.data)


@pytest.mark.parametrize(
    "name",
    [
        "agaricus.txt.test",
        "full_featured.svm",
        "heart_scale",
        "sample_libsvm_data.txt",
        "sample_multiclass_classification_data.txt",
        "svmlight_classification.txt",
    ],
)
def test_published_samples_read_as_in_scikit_learn(data, name):
    assert_read_as_by_scikit_learn((data / "formats" / name).read_bytes())


@pytest.mark.parametrize(
    "text",
    [
        b"",
        b"# nothing but a comment\n\n  \n",
        b"1\n-1\n",
        b"+1 0:+.5 +7:1E-3\r\n\r\n\t-1\tqid:3\t2:5.\t\r\n2.5 qid:4",
        b"1 1:2#glued 3:4 \xff\n0 2147483646:1",
        b"1 1:nan 2:-inf 3:1e999 007:1",
    ],
)
def test_odd_but_legal_text_reads_as_in_scikit_learn(text):
    assert_read_as_by_scikit_learn(text)


def test_indices_are_sorted_and_a_byte_order_mark_is_skipped():
    assert_read_as_by_scikit_learn(b"\xef\xbb\xbf1 5:1 2:3\n0 9:4 1:2", b"1 2:3 5:1\n0 1:2 9:4")


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        (b"python 2:2.5", "the label 'python' is not a number"),
        (b"1,0 2:2.5", "'1,0' is several labels"),
        (b" 2:3.5 11:26", "starts with '2:3.5', not with a label"),
        (b"1 4:1 2:1 4:2", "'4:2' repeats the index 4"),
        (b"1 -3:1", "the index of '-3:1' is not within"),
        (b"1 2147483647:1", "the index of '2147483647:1' is not within"),
        (b"1 99999999999:1", "the index of '99999999999:1' is not within"),
        (b"1 2:3:4 5", "'2:3:4' is not index:value"),
        (b"1 2:", "'2:' is not index:value"),
        (b"1 2.5:1", "'2.5:1' is not index:value"),
        (b"1 2:+-1", "'2:+-1' is not index:value"),
        (b"1 2:\xff", "is not index:value"),
        (b"1 " + b" ".join(b"%d:1" % i for i in range(500)) + b" oops", "'oops' is not"),
    ],
    ids=lambda value: value[:20],
)
def test_the_first_bad_line_is_found_and_explained(line, fault):
    bad = parse(b"1 1:1\n\n" * 20 + line + b"\n1 1:1\nalso bad")
    assert bad.position == 40
    assert fault in bad.fault
    assert len(bad.text) < 70


PIECES = [*b"1 -1 +1 0 2:1 7:-.5 3:1e3 0:0 qid:1 : # , . + - e nan x \xff \t \r \n".split(b" ")]


@settings(max_examples=500)
@given(st.lists(st.tuples(st.sampled_from(PIECES), st.sampled_from([b"", b" ", b" "])), max_size=8))
def test_any_text_is_refused_or_read_and_never_against_scikit_learn(pieces):
    text = b"".join(piece + gap for piece, gap in pieces)
    result = parse(text)
    try:
        load_svmlight_file(io.BytesIO(text.replace(b"\r", b"\n")), zero_based=True)
    except (ValueError, IndexError):
        # We read more than it does: indices in any order.
        assert isinstance(result, BadLine) or text.count(b":") > 1
    else:
        assert_read_as_by_scikit_learn(text, text.replace(b"\r", b"\n"))


NUMBERS = st.from_regex(
    r"[-+]?(1|[0-9]{1,18}(\.[0-9]{0,18})?|\.[0-9]{1,18})([eE]-?[0-9]{1,3})?", fullmatch=True
)
ROWS = st.tuples(NUMBERS, st.dictionaries(st.integers(0, 2**31 - 2), NUMBERS, max_size=4))


@settings(max_examples=200)
@given(
    st.lists(ROWS, max_size=3),
    st.sampled_from([" ", "\t", "  "]),
    st.sampled_from(["\n", "\r\n", " #:\n"]),
)
def test_numbers_in_any_spelling_have_the_bits_that_scikit_learn_gives(rows, gap, end):
    lines = ([label, *(f"{i}:{x}" for i, x in sorted(pairs.items()))] for label, pairs in rows)
    assert_read_as_by_scikit_learn(end.join(map(gap.join, lines)).encode())


@given(st.lists(st.floats(allow_nan=False), min_size=1, max_size=5))
def test_written_numbers_read_back_exactly(numbers):
    labels, rows = parse("\n".join(f"{each!r} 3:{each!r}" for each in numbers).encode())
    labels, rows = parse("\n".join(unparse(pa.array(labels), rows).to_pylist()).encode())
    assert labels.tolist() == rows.values.tolist() == numbers


def test_a_line_past_the_limit_is_refused():
    refused = parse(b"1 2:3\n1" + b" 2:3" * 2**24)
    assert (refused.position, "64 MiB" in refused.fault) == (1, True)
