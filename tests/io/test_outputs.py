import csv
import time
from pathlib import Path

import pandas as pd
import pytest
from chispa import assert_df_equality
from py4j.protocol import Py4JJavaError
from pyspark.errors import PythonException

from sparkcm.core.errors import DataError, FileError, OptionError
from sparkcm.io import cells
from sparkcm.io.files import write_text
from sparkcm.io.outputs import check_target, staged_folder, write_table
from sparkcm.io.tables import read_table


@pytest.fixture
def rows(spark):
    return spark.range(0, 6, numPartitions=3)


@pytest.fixture
def failing(rows):
    refusal = cells.failure("'Row 5 is odd.'")
    return rows.selectExpr(f"IF(id < 5, id, {refusal}) AS id")


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def save_model(spark, path, text, overwrite=True):
    with staged_folder(spark, str(path), overwrite) as staged:
        write_text(spark, f"{staged}/rule.json", text)
        write_text(spark, f"{staged}/report.json", text)
        if text == "fail":
            raise KeyboardInterrupt


def test_a_csv_file_comes_back_as_it_was_typed(spark, tmp_path):
    typed = [
        ["id", "a,b"],
        ["00123", ' say "hi" '],
        ["1.50", "two\nlines"],
        ["NA", ""],
        ["é", "\\"],
    ]
    with (tmp_path / "in.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows(typed)
    write_table(read_table(spark, str(tmp_path / "in.csv")).frame, str(tmp_path / "out.csv"))
    assert (tmp_path / "out.csv").read_bytes() == (tmp_path / "in.csv").read_bytes()
    assert names(tmp_path) == ["in.csv", "out.csv"]


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "table:modes"])
def test_modes_refuse_extend_and_replace_and_a_failure_changes_nothing(
    spark, tmp_path, rows, failing, name
):
    target = name if name.startswith("table:") else str(tmp_path / name)

    def saved():
        ids = [int(row.id) for row in read_table(spark, target).frame.collect()]
        return sorted(ids) if target == name else ids

    write_table(rows, target)
    with pytest.raises(FileError, match="--mode overwrite"):
        write_table(rows, target)
    with pytest.raises(DataError, match="Cannot append"):
        write_table(rows.toDF("other"), target, "append")
    with pytest.raises(DataError, match="Row 5 is odd"):
        write_table(failing, target, "overwrite")
    write_table(spark.range(6, 8), target, "append")
    assert saved() == list(range(8))
    write_table(spark.range(2), target, "overwrite")
    assert saved() == [0, 1]
    assert names(tmp_path) == ([] if target == name else [name])
    with pytest.raises(FileError, match="input"):
        write_table(rows, target, "overwrite", sources=[target])


def test_a_task_that_outlives_its_failed_job_leaves_nothing(spark, tmp_path):
    begun, ended, folder = tmp_path / "begun", tmp_path / "ended", tmp_path / "out"

    def work(late):
        if late is None:
            while not begun.exists():
                time.sleep(0.01)
            time.sleep(0.2)  # Spark updates its count of tasks at most every 0.1 s
            raise ValueError("The other task is still at work.")
        begun.touch()
        time.sleep(1.5)
        late.mkdir(parents=True)
        ended.touch()

    def fail():
        with staged_folder(spark, str(folder / "model"), overwrite=False) as staged:
            late = Path(staged.removeprefix("file:"), "late")
            spark.sparkContext.parallelize([None, late], 2).foreach(work)

    with pytest.raises((Py4JJavaError, PythonException), match="still at work"):
        fail()
    assert ended.exists()
    assert names(folder) == []


def test_pandas_reads_a_parquet_output(rows, tmp_path):
    write_table(rows, str(tmp_path / "new" / "out.parquet"))
    assert pd.read_parquet(tmp_path / "new" / "out.parquet").id.tolist() == list(range(6))


def test_a_libsvm_file_is_read_back(spark, tmp_path):
    (tmp_path / "in.svm").write_text("1 1:0.5 7:2\n0 2:1\n")
    frame = read_table(spark, str(tmp_path / "in.svm")).frame
    write_table(frame, str(tmp_path / "out.libsvm"))
    written = read_table(spark, str(tmp_path / "out.libsvm")).frame
    assert_df_equality(*(each.selectExpr("label", "string(features)") for each in (written, frame)))


def test_a_name_must_tell_the_format(rows):
    with pytest.raises(OptionError, match=r"End it in \.csv"):
        write_table(rows, "out.xlsx")


def test_an_input_is_known_through_links_and_globs(rows, tmp_path):
    (tmp_path / "in.csv").write_text("id\n1\n")
    (tmp_path / "link.csv").symlink_to(tmp_path / "in.csv")
    with pytest.raises(FileError, match="would change the input"):
        write_table(rows, str(tmp_path / "link.csv"), "overwrite", [f"{tmp_path}/i*.csv"])


def test_a_folder_of_the_user_is_never_replaced(spark, rows, tmp_path):
    folder = tmp_path / "mine.parquet"
    folder.mkdir()
    (folder / "thesis.txt").touch()
    with pytest.raises(FileError, match="did not write it"):
        write_table(rows, str(folder), "overwrite")
    with pytest.raises(FileError, match="did not write it"):
        check_target(spark, str(folder), overwrite=True)


def test_a_model_folder_is_replaced_only_on_request_and_on_success(spark, tmp_path):
    model = tmp_path / "my model [1]"
    model.mkdir()
    save_model(spark, model, "first é", overwrite=False)
    with pytest.raises(FileError, match="--overwrite"):
        save_model(spark, model, "second", overwrite=False)
    with pytest.raises(KeyboardInterrupt):
        save_model(spark, model, "fail")
    assert (model / "rule.json").read_text(encoding="utf-8") == "first é"
    save_model(spark, model, "second")
    assert (model / "rule.json").read_text() == "second"
    assert (names(tmp_path), names(model)) == ([model.name], ["report.json", "rule.json"])
    with pytest.raises(FileError, match="would change the input"):
        check_target(spark, str(model), True, sources=[str(model / "rule.json")])


def test_an_append_that_was_cut_off_is_not_read_and_is_taken_out(
    spark, rows, tmp_path, monkeypatch
):
    target = str(tmp_path / "out.parquet")
    write_table(rows, target)
    with monkeypatch.context() as patch:
        patch.setattr("sparkcm.io.staging._close_journal", lambda _: None)
        write_table(rows, target, "append")
    with pytest.raises(FileError, match="was cut off"):
        read_table(spark, target)
    write_table(rows, target, "append")
    assert pd.read_parquet(target).id.tolist() == [*range(6), *range(6)]
