import bz2
import gzip

import pandas as pd
import pytest

from sparkcm.core.errors import DataError, FileError, OptionError, SparkcmError
from sparkcm.engines.reading import read_table
from sparkcm.engines.spark.engine import SparkEngine
from sparkcm.engines.spark.failures import explain_failure
from sparkcm.files.formats import ReadOptions
from tests.frames import tuples, whole

CLEAN = 'id,city,x\n007,Zürich €,1.50\n008,"Paris, ""FR""",\n'
ROWS = [("007", "Zürich €", "1.50"), ("008", 'Paris, "FR"', None)]
LONG = b"n,text\n" + b"".join(b"%d,some words to fill the line\n" % n for n in range(20_000))


@pytest.fixture
def read(engine, tmp_path):
    def read(content, name="data.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(engine, str(tmp_path / name), ReadOptions(**options))

    return read


def assert_rows(table, rows, names):
    assert (table.rows.schema.names, tuples(table.rows)) == (names.split(), rows)


FORMS = {
    "clean.csv": CLEAN,
    "data [1] {a}.CSV.gz": gzip.compress(CLEAN.encode()),
    "bom.csv": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf16.csv": CLEAN.encode("utf-16"),
    "windows.csv": CLEAN.encode("cp1252"),
    "mac.csv": CLEAN.replace("\n", "\r"),
    "titled.csv": "Cities,,\n\n" + CLEAN + ",,\n  \n",
    "trailing.csv": CLEAN.replace("\n", ",\n"),
    "padded.csv": 'id; city; x\n007; Zürich €; 1.50\n008; "Paris, ""FR"""; \n',
    "tabs.txt": 'id\tcity\tx\n007\tZürich €\t1.50\n008\t"Paris, ""FR"""\t\n',
    "pipes.txt": 'sep=|\nid|city|x\n007|Zürich €|1.50\n008|"Paris, ""FR"""|\n',
    "counted.csv": "Rows:,,2\n" + CLEAN,
    "data.csv.bz2": bz2.compress(CLEAN.encode()),
    "spark.csv": CLEAN.replace('""FR""', '\\"FR\\"'),
    "lines.txt": '{"id":"007","city":"Zürich €","x":1.50}\n{"id":"008","city":"Paris, \\"FR\\""}\n',
}
FORMS["array.json"] = f"[{','.join(FORMS['lines.txt'].splitlines())}]"


@pytest.mark.quick_cases(7)
@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_cells_as_they_were_typed(read, name):
    assert_rows(read(FORMS[name], name), ROWS, "id city x")


@pytest.mark.parametrize("start", [b"n,text\n1,a\n", LONG], ids=["short", "long"])
def test_a_row_that_begins_like_a_comment_is_a_row(read, start):
    assert tuples(read(start + b"#N/A,b\n").rows)[-1] == ("#N/A", "b")


def test_cells_may_hold_line_breaks_amid_mixed_line_ends(read):
    table = read('\ufeff1,"a\nb",x\n2,c,y\r\n3,d,\r\n', header=False)
    assert_rows(table, [("1", "a\nb", "x"), ("2", "c", "y"), ("3", "d", None)], "_c0 _c1 _c2")


def test_a_line_break_far_down_the_file_stays_in_its_cell(read):
    assert tuples(read(LONG + b'5,"a\nb"\n').rows)[-1] == ("5", "a\nb")


def test_a_row_that_equals_a_header_of_numbers_is_kept(read):
    assert len(whole(read("0,1,2\n5,4,3\n0,1,2\n").rows)) == 2


def test_names_are_never_taken_for_sql(read):
    assert whole(read("a.b,`c`,it's,ragged,${x}\n1,2,3,4,5\n").rows).to_pylist()[0] == {
        "a.b": "1",
        "`c`": "2",
        "it's": "3",
        "ragged": "4",
        "${x}": "5",
    }


def test_a_folder_is_read_in_the_order_of_its_names_and_by_its_columns_names(engine, tmp_path):
    for folder, text in {"k=09": "a,b\n1,2\n", "k=10 %2F+": "B;A\n4;3\n6;5\n"}.items():
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "part.csv").write_text(text)
    (tmp_path / "_SUCCESS").touch()
    rows = [("1", "2", "09"), ("3", "4", "10 /+"), ("5", "6", "10 /+")]
    assert_rows(read_table(engine, str(tmp_path)), rows, "a b k")
    assert_rows(read_table(engine, f"{tmp_path}/*/*.csv"), [row[:2] for row in rows], "a b")
    (tmp_path / "other.csv").write_text("a,c\n1,2\n")
    with pytest.raises(DataError, match="different columns: only one has b, c"):
        read_table(engine, str(tmp_path))


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("format", ["parquet", "orc"])
def test_partitioned_folders_keep_their_types_and_keys(spark, engine, tmp_path, format):
    frame = spark.sql("SELECT * FROM VALUES (0.5D, 1), (1.5D, 2) AS t(x, k)")
    frame.write.partitionBy("k").save(str(tmp_path / "d"), format)
    table = read_table(engine, str(tmp_path / "d"))
    assert table.format == format
    assert_rows(table, [(0.5, 1), (1.5, 2)], "x k")


def test_libsvm_is_known_by_its_content(read):
    table = read("# comment\n+1 1:0.5 3:2\n-1 2:1\n", "heart [1]")
    assert whole(table.rows)["label"].to_pylist() == [1, -1]


FAULTS = {
    "empty.csv": (b"", "empty.csv' is empty"),
    "header.csv": (b"a,b\n", "header but no rows"),
    "words.csv": (b"low,small,bad\nlow,big,good\nhigh,small,bad\n", "no header"),
    "wide.csv": ((b"a," * 20_000 + b"a\n") * 2, "20,001 columns; the limit is 20,000"),
    "cell.csv": (b"a,b\n1," + b"x" * 2**20 + b"x\n", "a cell of over 1,048,576 characters"),
    "line.csv": (b"x" * 2**24 + b"x", "a line of over 16 MiB"),
    "book.ods": (b"PK\x03\x04...", "save the sheet as .xlsx or CSV"),
    "weka.txt": (b"% Iris\n\n@RELATION iris\n@attribute a real\n@data\n1\n", "ARFF file. Convert"),
    "zipped.csv": (gzip.compress(LONG), "End its name in .gz"),
    "_hidden.csv": (LONG, "rename"),
    "short.csv.gz": (gzip.compress(LONG)[:500], "short.csv.gz.*cut short"),
    "cut.csv.gz": (gzip.compress(LONG)[:-500], "cut.csv.gz' is cut short"),
    "cut.parquet": (pd.DataFrame({"a": [1]}).to_parquet()[:-20], "cut.parquet' is cut short"),
    "few.csv": (LONG + b"5\n", r"row '5' of '.*few.csv' does not have 2 cells"),
    "many.csv": (LONG + b"5,a,b\n", r"row '5,a,b' of '.*many.csv' does not have 2 cells"),
    "open.csv": (LONG + b'5,"a\n6,b\n7,"c"\n', "open.csv' has a quote"),
    "unclosed.csv": (LONG + b'5,"a\n6,b\n7,c\n', "unclosed.csv.* has a quote"),
    "latin.csv": (LONG + b"5,caf\xe9\n", "latin.csv' is not UTF-8"),
    "bad.jsonl": (b'{"a": 1}\n{"a": \n', "bad.jsonl' has a line that is not a JSON object"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_named_wherever_it_lies(read, name):
    content, message = FAULTS[name]
    with pytest.raises(SparkcmError, match=message):
        whole(read(content, name).rows)


def test_a_file_that_proves_no_decimal_mark_takes_the_training_files(read):
    assert read("a\tb\n1.234\t2.500\n", usual_decimal=",").decimal == ","
    assert read("a;b\n1.234;2.500\n", usual_decimal=".").decimal == "."
    assert read("a;b\n1.234;2.5\n", usual_decimal=",").decimal == "."


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
def test_a_path_may_climb_even_out_of_a_link(engine, tmp_path, monkeypatch, name):
    (tmp_path / "real" / "inner").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "real" / "inner")
    for folder, word in ((tmp_path / "real", "right"), (tmp_path, "wrong")):
        (folder / "rows.csv").write_text(f"word\n{word}\n")
        pd.DataFrame({"word": [word]}).to_parquet(folder / "rows.parquet")
    monkeypatch.chdir(tmp_path / "real")
    assert tuples(read_table(engine, f"../link/../{name}").rows) == [("right",)]


def test_a_missing_source_is_named(engine, spark, tmp_path):
    with pytest.raises(FileError, match=r"no file or folder '/.*/nothing"):
        read_table(engine, str(tmp_path / "nothing"))
    with pytest.raises(FileError, match="no table 'nothing'"):
        read_table(SparkEngine(spark, 0), "table:nothing")


@pytest.mark.parametrize("options", [{"format": "xls"}, {"decimal": ";"}, {"delimiter": "ab"}])
def test_a_malformed_option_is_refused(options):
    with pytest.raises(OptionError):
        ReadOptions(**options)


def test_an_error_of_ours_in_a_python_worker_comes_back_as_itself(spark):
    def refuse(batches):
        raise DataError("Line 3 is odd.\nFix it.")
        yield from batches

    with pytest.raises(Exception, match="Line 3") as caught:
        spark.range(1, numPartitions=1).mapInArrow(refuse, "id long").collect()
    assert repr(explain_failure(caught.value)) == repr(DataError("Line 3 is odd.\nFix it."))
    assert explain_failure(ValueError("a bug")) is None


@pytest.mark.parametrize("reader", ["sources._SMALL_BYTES", "byte_ranges._FEWEST_BYTES"])
def test_a_large_file_is_split_between_tasks_and_chunks_and_loses_no_row(
    read, spark, monkeypatch, reader
):
    monkeypatch.setattr(f"sparkcm.engines.spark.{reader}", 10_000)
    monkeypatch.setattr("sparkcm.engines.reading._WORTH_SPLITTING", 0)
    monkeypatch.setattr("sparkcm.files.csv.CHUNK_BYTES", 40_000)
    spark.conf.set("spark.sql.files.maxPartitionBytes", "200000")
    try:
        assert [int(n) for n, _ in tuples(read(LONG).rows)] == list(range(20_000))
    finally:
        spark.conf.unset("spark.sql.files.maxPartitionBytes")
