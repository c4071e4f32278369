import csv
import time

import pandas as pd
import pyarrow as pa
import pytest

from sparkcm.core.errors import DataError, FileError, OptionError
from sparkcm.engines.local.engine import LocalEngine
from sparkcm.engines.reading import read_table
from sparkcm.engines.spark.engine import SparkEngine
from sparkcm.engines.writing import Output
from tests.frames import tuples


def numbers(engine, start=0, end=6, name="id"):
    batches = pa.table({name: range(start, end)}).to_batches(2)
    return engine.rows_of(pa.Table.from_batches(batches))


def write(rows, target, mode="error", inputs=()):
    Output(rows.engine, str(target), mode, inputs).write(rows)


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_a_csv_file_comes_back_as_it_was_typed(engine, tmp_path):
    typed = [
        ["id", "a,b"],
        ["00123", ' say "hi" '],
        ["1.50", "two\nlines"],
        ["NA", ""],
        ["é", "\\"],
    ]
    with (tmp_path / "in.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows(typed)
    write(read_table(engine, str(tmp_path / "in.csv")).rows, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes() == (tmp_path / "in.csv").read_bytes()
    assert names(tmp_path) == ["in.csv", "out.csv"]


def check_modes(engine, target):
    def saved():
        ids = [int(each) for (each,) in tuples(read_table(engine, target).rows)]
        return sorted(ids) if target.startswith("table:") else ids

    def refuse(batch):
        if 5 in batch[0].to_pylist():
            raise DataError("Row 5 is odd.")
        return batch

    write(rows := numbers(engine), target)
    with pytest.raises(FileError, match="--mode overwrite"):
        write(rows, target)
    with pytest.raises(DataError, match="Cannot append"):
        write(numbers(engine, name="other"), target, "append")
    with pytest.raises(DataError, match="Row 5 is odd"):
        write(rows.map(refuse), target, "overwrite")
    write(numbers(engine, 6, 10), target, "append")
    assert saved() == list(range(10))
    write(numbers(engine, 0, 2), target, "overwrite")
    assert saved() == [0, 1]
    with pytest.raises(FileError, match="input"):
        write(rows, target, "overwrite", [target])


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_modes_refuse_extend_and_replace_and_a_failure_changes_nothing(engine, tmp_path, name):
    check_modes(engine, str(tmp_path / name))
    assert names(tmp_path) == [name]


@pytest.mark.sessions("classic", "cluster")
def test_the_modes_work_on_a_table(spark):
    with SparkEngine(spark, 0) as engine:
        check_modes(engine, "table:modes")


@pytest.mark.sessions("classic", "cluster")
def test_a_task_that_outlives_its_failed_job_leaves_nothing(spark, tmp_path):
    begun, folder = tmp_path / "begun", tmp_path / "out"

    def work(batch):
        if 0 in batch[0].to_pylist():
            while not begun.exists():
                time.sleep(0.01)
            time.sleep(0.2)  # Spark updates its count of tasks at most every 0.1 s
            raise DataError("The other task is still at work.")
        if len(batch):
            begun.touch()
            time.sleep(1.5)
        return batch

    rows = SparkEngine(spark, 0).table_of(spark.range(2, numPartitions=2)).rows
    with pytest.raises(DataError, match="still at work"):
        write(rows.map(work), folder / "rows.parquet")
    assert not spark.sparkContext.statusTracker().getActiveStageIds()
    assert names(folder) == []


def test_pandas_reads_a_parquet_output(engine, tmp_path):
    write(numbers(engine), tmp_path / "new" / "out.parquet")
    assert pd.read_parquet(tmp_path / "new" / "out.parquet").id.tolist() == list(range(6))


def test_a_libsvm_file_is_written_as_it_was_and_spark_sees_its_vectors(spark, engine, tmp_path):
    (tmp_path / "in.svm").write_text(text := "1 1:0.5 7:2\n0 2:1\n")
    for name in ("out.libsvm", "out.parquet"):
        write(read_table(engine, str(tmp_path / "in.svm")).rows, tmp_path / name)
    assert (tmp_path / "out.libsvm").read_text() == text
    assert spark.read.parquet(str(tmp_path / "out.parquet")).first().features[7] == 2


def test_a_name_must_tell_the_format():
    with pytest.raises(OptionError, match=r"End it in \.csv"):
        write(numbers(LocalEngine()), "out.xlsx")


def test_an_input_is_known_through_links_and_globs(engine, tmp_path):
    (tmp_path / "in.csv").write_text("id\n1\n")
    (tmp_path / "link.csv").symlink_to(tmp_path / "in.csv")
    with pytest.raises(FileError, match="would change the input"):
        write(numbers(engine), tmp_path / "link.csv", "overwrite", [f"{tmp_path}/i*.csv"])


def test_a_folder_of_the_user_is_never_replaced(engine, tmp_path):
    (folder := tmp_path / "mine.parquet").mkdir()
    (folder / "thesis.txt").touch()
    with pytest.raises(FileError, match="did not write it"):
        write(numbers(engine), folder, "overwrite")


def test_spark_appends_a_large_output_in_several_parts_and_in_order(spark, tmp_path, monkeypatch):
    monkeypatch.setattr("sparkcm.engines.spark.rows._MOST_JOINED_BYTES", 0)
    engine, target = SparkEngine(spark, 0), tmp_path / "out.parquet"
    for start in (0, 9):
        write(engine.table_of(spark.range(start, start + 9, 1, 3)).rows, target, "append")
    assert len(list(target.glob("part-*"))) == 6
    assert pd.read_parquet(target).id.tolist() == list(range(18))


def test_a_folder_whose_append_is_unfinished_is_not_read(engine, tmp_path):
    write(numbers(engine), target := tmp_path / "out.parquet")
    (target / "_SPARKCM_APPENDING").write_text("part-00001.parquet")
    with pytest.raises(FileError, match="cut off"):
        read_table(engine, str(target))
