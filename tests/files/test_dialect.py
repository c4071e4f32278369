import csv
import io
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sparkcm
from sparkcm.core.errors import SparkcmError
from sparkcm.files.dialect import decimal_mark, sniff
from sparkcm.files.text import decode


def sample(text, delimiter=None, header=True, whole=True):
    return sniff(text, whole, "data.csv", delimiter, header)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("a;b\n1,5;2,5\n3,5;4,5\n", ("a", "b")),
        ("a,b\nx|y,1\nz|w,2\n", ("a", "b")),
        ("sep=|\na|b\n1|2\n", ("a", "b")),
        ("Sales, by region\n\na,b,c\n1,2,3\n4,5,6\n", ("a", "b", "c")),
        ("Sales,,\nRows:,,\na,b,c\n1,2,3\n4,5,6\n", ("a", "b", "c")),
        ("Before,,After\na,b,c\n1,2,3\n4,5,6\n", ("a", "b", "c")),
        (",a\n0,5\n1,6\n", ("_c0", "a")),
        ("a,,c\nx,y,z\nu,v,w\n", ("a", "_c1", "c")),
        ("a,b,\n1,2,\n3,4,\n", ("a", "b")),
        ("a,b\n1,2,\n3,4,\n", ("a", "b")),
        ("a,b,\n1,2\n3,4\n", ("a", "b")),
        ("0,1,label\n0.5,0.25,1\n0.1,0.2,0\n", ("0", "1", "label")),
        ("a,A,a\n1,2,3\n", ("a", "A_2", "a_3")),
        ("name\nOslo\nRome\n", ("name",)),
    ],
)
def test_the_header_is_found(text, names):
    assert sample(text).dialect.names == names


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" \n\n", "is empty"),
        ("1,2,x\n3,4,x\n5,6,y\n", "--no-header"),
        ("a,b\n1,2\n3\n4,5\n", "Line 3 of 'data.csv' has 1 cell, not 2"),
        ("a,b\n1,2\n3,4,5\n", "Line 3 of 'data.csv' has 3 cells, not 2"),
        ("a,b\nr1,1,2\nr2,3,4\n", "Line 2 of 'data.csv' has 3 cells, not 2"),
        ('a,b\n1,"x\n2,y\n', "Line 2 .* quote"),
        ("a,b\nkg,m\n1,2\n3,4\n5,6\n", "second header line: kg, m"),
        ("a,b\n,$\nx,2\ny,4\nz,6\n", "second header line"),
        ("a,b,c\n$,,-\n1,x,2\n3,y,4\n5,z,6\n", "second header line"),
    ],
)
def test_a_file_that_would_be_misread_is_refused(text, message):
    with pytest.raises(SparkcmError, match=message):
        sample(text)


def test_a_first_row_of_words_that_its_columns_repeat_is_no_second_header(tmp_path):
    rows = [
        f"{doors},{seats},{n % 2}"
        for n in range(9)
        for doors in ("5more", 2, 3, 4)
        for seats in ("more", 2, 4)
    ]
    (tmp_path / "cars.csv").write_text("\n".join(["doors,seats,label", *rows]))
    report = sparkcm.train(tmp_path / "cars.csv", "accuracy", test_fraction=0).report.to_dict()
    assert report["tuning"]["rows"] == len(rows)


def test_a_totals_row_is_skipped_but_a_category_named_total_is_not():
    assert len(sample("k,v,label\na,1,x\nb,2,y\nTotal,3,\n").rows) == 2
    assert len(sample("k,v,label\na,1,x\nb,2,y\nTotal,3,x\n").rows) == 3


def test_a_sample_may_end_within_a_quoted_cell():
    assert sample('a,b\n1,x\n2,"y\nz', whole=False).rows == [("1", "x")]


@pytest.mark.parametrize(
    ("text", "mark"),
    [
        ("a;b\n1.234;0,5\n", ","),
        ("a;b\n1,234;0.5\n", "."),
        ('a,b\n"1,234",x\n', "."),
        ('a,b\n"1,5",x\n', ","),
        ("a,b\n1.234,192.168.100.200\n", "."),
    ],
)
def test_the_decimal_mark_is_the_one_that_the_numbers_prove(text, mark):
    assert decimal_mark([sample(text)], "data.csv") == mark


@pytest.mark.parametrize("text", ["a;b\n1.234;x\n", "a\tb\n1,234\tx\n", "a;b\n0,5;0.5\n"])
def test_a_doubtful_decimal_mark_is_asked_for(text):
    with pytest.raises(SparkcmError, match="--decimal"):
        decimal_mark([sample(text)], "data.csv")


@given(
    st.lists(st.tuples(st.integers(), st.text('ab ,;|\t"\n')), min_size=3),
    st.sampled_from(",;|\t"),
)
def test_what_the_csv_module_writes_is_read_back(rows, delimiter):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([("n", "text"), *rows])
    assert sample(text.getvalue()).rows == [(str(n), cell.strip()) for n, cell in rows]


@settings(max_examples=500)
@given(st.binary() | st.text('1a.,;\t" \\\r\n').map(str.encode), st.booleans(), st.booleans())
def test_any_bytes_give_a_dialect_or_an_error_of_ours(head, whole, header):
    with suppress(SparkcmError):
        text, _ = decode(head, whole, None, "data.csv")
        decimal_mark([sample(text, header=header, whole=whole)], "data.csv")


@pytest.mark.parametrize("title", ["Sales of May\n", "Sales of May,,\n\n", "Sales\nBy shop\n"])
def test_a_title_is_skipped_where_there_is_no_header(title):
    text = title + "1,2,x\n3,4,x\n5,6,y\n"
    found = sample(text, header=False)
    assert (len(found.rows), found.notices[0].code) == (3, "skipped_lines")


def test_a_first_row_with_gaps_is_no_title():
    assert len(sample("red,,\nblue,4,x\nred,6,y\n", header=False).rows) == 3
